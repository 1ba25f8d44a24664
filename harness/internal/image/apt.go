package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// Debian 12 has Linux 6.12 only in its security suite, which a root from debootstrap lacks.
const debianSuite, securitySuite = "bookworm", "bookworm-security"

// apt runs apt-get or apt-cache in dir. Where this machine lacks the security suite, it
// uses package lists in our cache that have it, which takes no root and changes no setting.
func apt(ctx context.Context, dir, program string, arguments ...string) ([]byte, error) {
	mirror := mirrorOf(ctx, debianSuite)
	if mirror == "" || mirrorOf(ctx, securitySuite) != "" {
		return output(ctx, dir, append([]string{program}, arguments...)...)
	}
	state, err := CacheDir("apt")
	if err != nil {
		return nil, err
	}
	lock := flock.New(state + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return nil, err
	}
	defer lock.Close()
	options, err := updateOwnLists(ctx, state, mirror)
	if err != nil {
		// This machine's lists may still have what is wanted.
		out, ownErr := output(ctx, dir, append([]string{program}, arguments...)...)
		if ownErr != nil {
			return nil, errors.Join(ownErr, err)
		}
		return out, nil
	}
	return output(ctx, dir, slices.Concat([]string{program}, options, arguments)...)
}

// mirrorOf is empty if apt has no list of the suite.
func mirrorOf(ctx context.Context, suite string) string {
	mirrors, _ := output(ctx, "", "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Codename: "+suite)
	first, _, _ := strings.Cut(string(mirrors), "\n")
	return strings.TrimSuffix(first, "/")
}

// updateOwnLists returns the options that have apt use them.
func updateOwnLists(ctx context.Context, state, mirror string) (options []string, err error) {
	sources := filepath.Join(state, "sources.list")
	text := fmt.Sprintf("deb %s %s main\ndeb %[1]s-security %[3]s main\n", mirror, debianSuite, securitySuite)
	if err := errors.Join(os.MkdirAll(filepath.Join(state, "lists/partial"), 0o755), os.WriteFile(sources, []byte(text), 0o600)); err != nil {
		return nil, err
	}
	options = []string{"-o", "Dir::Etc::SourceList=" + sources, "-o", "Dir::Etc::SourceParts=-",
		"-o", "Dir::State::Lists=" + filepath.Join(state, "lists"), "-o", "Dir::Cache=" + state, "-o", "Acquire::Languages=none"}
	_, err = output(ctx, "", slices.Concat([]string{"apt-get"}, options, []string{"update", "--error-on=any"})...)
	return options, err
}

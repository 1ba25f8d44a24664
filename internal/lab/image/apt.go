package image

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Debian 12 has Linux 6.12 only in its security suite, which a root from debootstrap lacks.
const debianSuite, securitySuite = "bookworm", "bookworm-security"

// apt runs apt-get or apt-cache in dir. Where this machine lacks the security suite, it
// uses package lists in our cache that have it, which takes no root and changes no setting.
func apt(ctx context.Context, dir, program string, arguments ...string) ([]byte, error) {
	run := func(options ...string) ([]byte, error) {
		return output(ctx, dir, slices.Concat([]string{program}, options, arguments)...)
	}
	mirror := mirrorOf(ctx, debianSuite)
	if mirror == "" || mirrorOf(ctx, securitySuite) != "" {
		return run()
	}
	state, err := CacheDir("apt")
	if err != nil {
		return nil, err
	}
	lock, err := lockDir(ctx, state)
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	options, stale := updateOwnLists(ctx, state, mirror)
	if stale == nil {
		return run(options...)
	}
	// This machine's lists may still have what is wanted.
	out, err := run()
	if err != nil {
		err = errors.Join(err, stale)
	}
	return out, err
}

// mirrorOf is empty if apt has no list of the suite.
func mirrorOf(ctx context.Context, suite string) string {
	mirrors, _ := output(ctx, "", "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian",
		"Codename: "+suite)
	first, _, _ := strings.Cut(string(mirrors), "\n")
	return strings.TrimSuffix(first, "/")
}

// updateOwnLists returns the options that have apt use them.
func updateOwnLists(ctx context.Context, state, mirror string) (options []string, err error) {
	sources := filepath.Join(state, "sources.list")
	text := fmt.Sprintf("deb %s %s main\ndeb %[1]s-security %[3]s main\n", mirror, debianSuite, securitySuite)
	if err := errors.Join(os.MkdirAll(filepath.Join(state, "lists/partial"), 0o755),
		os.WriteFile(sources, []byte(text), 0o600)); err != nil {
		return nil, err
	}
	options = []string{"-o", "Dir::Etc::SourceList=" + sources, "-o", "Dir::Etc::SourceParts=-",
		"-o", "Dir::State::Lists=" + filepath.Join(state, "lists"), "-o", "Dir::Cache=" + state,
		"-o", "Acquire::Languages=none"}
	_, err = output(ctx, "", slices.Concat([]string{"apt-get"}, options, []string{"update", "--error-on=any"})...)
	return options, err
}

// unpackPackages returns the folder in work that has the files of them all.
func unpackPackages(ctx context.Context, work string, names ...string) (root string, err error) {
	if _, err := apt(ctx, work, "apt-get", append([]string{"download"}, names...)...); err != nil {
		return "", fmt.Errorf("%w\nif the package lists are old, run: sudo apt-get update", err)
	}
	root = filepath.Join(work, "root")
	files, err := fs.Glob(os.DirFS(work), "*.deb")
	for _, file := range files {
		if _, err := output(ctx, work, "dpkg-deb", "--extract", file, root); err != nil {
			return "", err
		}
	}
	return root, err
}

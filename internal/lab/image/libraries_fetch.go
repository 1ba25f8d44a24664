package image

import (
	"context"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/debian"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

var rdmaCoreName = regexp.MustCompile(`^debian:(\d+(?:\.\d+)?|` + debian.Latest + `)$`)

// rdmaCoreSeries is empty unless the name means one of Debian's.
func rdmaCoreSeries(name string) string {
	if match := rdmaCoreName.FindStringSubmatch(name); match != nil {
		return match[1]
	}
	return ""
}

// IsNamedRDMACore reports whether --rdma-core gives a name, and no folder.
func IsNamedRDMACore(name string) bool { return rdmaCoreSeries(name) != "" }

// FetchRDMACore is [FindRDMACore] for all that --rdma-core takes: it downloads Debian's, and builds a source tree.
// The caller must [RDMACore.Unlock] it.
func FetchRDMACore(ctx context.Context, name, provider string, with kbuild.Instruments,
	progress io.Writer) (*RDMACore, error) {
	switch {
	case kbuild.IsRDMACoreTree(name):
		return buildRDMACore(ctx, name, provider, with, progress)
	case IsNamedRDMACore(name):
		return fetchDebianRDMACore(ctx, rdmaCoreSeries(name), provider, progress)
	}
	return FindRDMACore(ctx, name, provider)
}

func buildRDMACore(ctx context.Context, tree, provider string, with kbuild.Instruments,
	progress io.Writer) (core *RDMACore, err error) {
	dir, err := buildDirOfTree(tree)
	if err != nil {
		return nil, err
	}
	if err := kbuild.CheckRDMACoreTools(ctx); err != nil {
		return nil, err
	}
	job, err := dir.Enter(ctx, progress)
	if err != nil {
		return nil, err
	}
	commit := commitOf(ctx, tree)
	if err = job.Mirror(ctx, tree); err == nil {
		_, _ = fmt.Fprintf(progress, "Building rdma-core in %s\n", dir.RDMACore(with))
		err = job.BuildRDMACore(ctx, with)
	}
	if err == nil {
		core, err = FindRDMACore(ctx, dir.RDMACore(with), provider)
	}
	if err == nil {
		core.SourceDir, err = filepath.Abs(tree)
	}
	if err == nil && with.ASan {
		err = core.findSanitizer(ctx)
	}
	if err != nil {
		job.Close()
		return nil, err
	}
	core.job, core.Commit = job, commit
	return core, nil
}

func fetchDebianRDMACore(ctx context.Context, series, provider string, progress io.Writer) (*RDMACore, error) {
	cache, err := CacheDir("rdma-core")
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(cache, "debian-"+series)
	err = MakeOnce(ctx, dir, func(work string) (string, error) {
		made := filepath.Join(work, "made")
		return made, unpackRDMACore(ctx, series, made, func(p *debian.Package) {
			_, _ = fmt.Fprintf(progress, "Fetching Debian's rdma-core %s into %s\n", p.Version, dir)
		})
	})
	if err != nil {
		return nil, fmt.Errorf("rdma-core debian:%s: %w", series, err)
	}
	core, err := FindRDMACore(ctx, filepath.Join(dir, "root"), provider)
	if err != nil {
		return nil, err
	}
	// One C library serves the guest, and a newer one runs what was built for an older.
	glibc := firstMatch(dir, glibcPrefix+"*")
	own, err := tool.Output(ctx, "", "getconf", "GNU_LIBC_VERSION")
	if err != nil {
		return nil, err
	}
	theirs, err := version.NewVersion(strings.TrimPrefix(filepath.Base(glibc), glibcPrefix))
	if err != nil {
		return nil, fmt.Errorf("%w; remove %s to fetch it again", err, dir)
	}
	ours, err := version.NewVersion(strings.TrimSpace(strings.TrimPrefix(string(own), "glibc")))
	if err == nil && theirs.GreaterThan(ours) {
		core.glibc = glibc
	}
	return core, err
}

const glibcPrefix = "glibc-"

// unpackRDMACore makes two roots in dir: one of the libraries with their tools, and one of glibc alone.
func unpackRDMACore(ctx context.Context, series, dir string, found func(*debian.Package)) error {
	library, err := findInArchive(ctx, "rdma-core", regexp.MustCompile(`^libibverbs1$`), series)
	if err != nil {
		return err
	}
	found(library)
	packages, err := library.Release.Resolve(
		library.Exactly()+", libc6, ibverbs-providers, ibverbs-utils, rdmacm-utils, perftest",
		regexp.MustCompile(`^(lib|zlib)`).MatchString)
	if err != nil {
		return err
	}
	glibc := packages[1]
	// This machine's own support of gcc and of character sets goes with its programs.
	packages = slices.DeleteFunc(packages, func(p *debian.Package) bool {
		return p == glibc || p.Name == "libgcc-s1" || strings.HasPrefix(p.Name, "libc-")
	})
	if err := debian.Unpack(ctx, filepath.Join(dir, glibcPrefix+glibc.Series()), glibc); err != nil {
		return err
	}
	return debian.Unpack(ctx, filepath.Join(dir, "root"), packages...)
}

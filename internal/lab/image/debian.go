package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/debian"
)

func debianDir(series string) (string, error) {
	kernels, err := CacheDir("kernels")
	return filepath.Join(kernels, "debian-"+series), err
}

const depmod = "/sbin/depmod" // It is not on a user's PATH.

// findInArchive is [debian.Archive.Find], in the archive that the environment names.
func findInArchive(ctx context.Context, what string, names *regexp.Regexp, series string) (*debian.Package, error) {
	if err := CanUnpack(); err != nil {
		return nil, err
	}
	archive, err := debian.Open()
	if err != nil {
		return nil, err
	}
	return archive.Find(ctx, what, names, series)
}

var (
	// kernelPackage leaves out flavours such as cloud and rt.
	kernelPackage = regexp.MustCompile(`^linux-image-\d[^-]*(-(rc)?\d+)?-amd64$`)
	kernelPart    = regexp.MustCompile(`^linux-(image|binary|modules|base)-\d`)
)

// fetchDebian unpacks Debian's newest kernel of a series, without root, unless the name means one that is here.
func fetchDebian(ctx context.Context, want Want, progress io.Writer) (*Kernel, error) {
	if kernel, err := LocateKernel(want); !errors.Is(err, ErrNotFetched) {
		return kernel, err
	}
	series := seriesOf(want.Name)
	dir, _ := debianDir(series) // It has just been looked in.
	err := MakeOnce(ctx, dir, func(work string) (string, error) {
		found, err := findInArchive(ctx, "Linux", kernelPackage, series)
		if err != nil {
			return "", err
		}
		// Newer kernels come in several packages, and a metapackage leads to those of older ones.
		parts, err := found.Release.Resolve(found.Exactly(), kernelPart.MatchString)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(progress, "Fetching Debian's Linux %s into %s\n", found.Version, dir)
		root := filepath.Join(work, "root")
		if err := debian.Unpack(ctx, root, parts...); err != nil {
			return "", err
		}
		kernel, err := findKernel(root, "*")
		if err == nil {
			_, err = tool.Output(ctx, work, depmod, "--basedir", root, kernel.Release)
		}
		return root, err
	})
	if err != nil {
		return nil, err
	}
	return LocateKernel(want)
}

// fetchDebianSource unpacks the source of Debian's newest kernel of a series as dir.
func fetchDebianSource(ctx context.Context, series, dir string, progress io.Writer) error {
	return MakeOnce(ctx, dir, func(work string) (string, error) {
		source, err := findInArchive(ctx, "source of Linux", regexp.MustCompile(`^linux-source-\d`), series)
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(progress, "Fetching the source of Debian's Linux %s into %s\n", source.Version, dir)
		root := filepath.Join(work, "root")
		if err := debian.Unpack(ctx, root, source); err != nil {
			return "", err
		}
		return extractSource(ctx, root, work)
	})
}

// extractSource takes the kernel's tree, or only some folders of it, from the package in root, and puts it in work.
func extractSource(ctx context.Context, root, work string, folders ...string) (tree string, err error) {
	archive := firstMatch(root, "usr/src/linux-source-*.tar.*")
	name, _, _ := strings.Cut(filepath.Base(archive), ".tar.")
	argv := []string{"tar", "--extract", "--no-same-owner", "--file", archive}
	for _, folder := range folders {
		argv = append(argv, name+"/"+folder)
	}
	_, err = tool.Output(ctx, work, argv...)
	return filepath.Join(work, name), err
}

package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"regexp"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
)

func debianDir(series string) (string, error) {
	kernels, err := CacheDir("kernels")
	return filepath.Join(kernels, "debian-"+series), err
}

const depmod = "/sbin/depmod" // It is not on a user's PATH.

// fetchDebian unpacks Debian's newest kernel of a series, without root, unless the name means one that is here.
func fetchDebian(ctx context.Context, name string, progress io.Writer) (*Kernel, error) {
	if kernel, err := LocateKernel(name); !errors.Is(err, ErrNotFetched) {
		return kernel, err
	}
	dir, _ := debianDir(debianSeries[name]) // It has just been looked in.
	err := makeOnce(ctx, dir, func(work string) (string, error) {
		if _, err := CanFetch(ctx, name); err != nil {
			return "", err
		}
		release, err := debianRelease(ctx, debianSeries[name])
		if err != nil {
			return "", err
		}
		_, _ = fmt.Fprintf(progress, "Fetching Debian's Linux %s into %s\n", release, dir)
		root, err := unpackPackages(ctx, work, "linux-image-"+release)
		if err != nil {
			return "", err
		}
		kernel, err := findKernel(root, release)
		if err != nil {
			return "", err
		}
		// depmod wants the folder that holds lib/modules.
		_, err = output(ctx, work, depmod, "--basedir", filepath.Join(kernel.moduleDir, "../../.."), release)
		return root, err
	})
	if err != nil {
		return nil, err
	}
	return LocateKernel(name)
}

// fetchDebianSource unpacks the source of the stock kernel as dir.
func fetchDebianSource(ctx context.Context, dir string, progress io.Writer) error {
	name := "linux-source-" + debianSeries[Stock]
	return makeOnce(ctx, dir, func(work string) (string, error) {
		_, _ = fmt.Fprintf(progress, "Fetching Debian's %s into %s\n", name, dir)
		root, err := unpackPackages(ctx, work, name)
		if err != nil {
			return "", fmt.Errorf("%w\nwhere apt has no %s, give --kernel a source tree", err, name)
		}
		_, err = output(ctx, work, "tar", "--extract", "--file", firstMatch(root, "usr/src/"+name+".tar.*"))
		return filepath.Join(work, name), err
	})
}

// debianRelease asks the metapackages which kernel of the series is current.
func debianRelease(ctx context.Context, series string) (string, error) {
	dependency := regexp.MustCompile(`Depends: linux-image-(` + regexp.QuoteMeta(series) + `\.\S+-amd64)`)
	listing, err := apt(ctx, "", "apt-cache", "depends", "linux-image-"+series+"-amd64", "linux-image-amd64")
	if match := dependency.FindSubmatch(listing); match != nil {
		return string(match[1]), nil
	}
	advice := fmt.Sprintf("apt knows no Linux %s for amd64; on Debian 12 run `sudo apt-get update` with %s among its "+
		"sources, and elsewhere use --kernel host", series, securitySuite)
	if err != nil {
		advice += ": " + err.Error()
	}
	return "", fix.By("sudo apt-get update", errors.New(advice))
}

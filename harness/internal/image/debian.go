package image

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"time"

	"github.com/gofrs/flock"
)

func debianDir(series string) (string, error) {
	kernels, err := CacheDir("kernels")
	return filepath.Join(kernels, "debian-"+series), err
}

const depmod = "/sbin/depmod" // It is not on a user's PATH.

// CanFetch returns the release that [FetchKernel] would download for a name.
func CanFetch(ctx context.Context, name string) (release string, err error) {
	if _, err := exec.LookPath(depmod); err != nil {
		return "", fmt.Errorf("%w (Debian: kmod)", err)
	}
	return debianRelease(ctx, debianSeries[name])
}

// fetchDebian unpacks Debian's newest kernel of a series, without root. The
// folder appears whole or not at all, and runs that race share one download.
func fetchDebian(ctx context.Context, name string, progress io.Writer) error {
	dir, err := debianDir(debianSeries[name])
	if err != nil {
		return err
	}
	lock := flock.New(dir + ".lock")
	if _, err := lock.TryLockContext(ctx, 100*time.Millisecond); err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return nil
	}

	release, err := CanFetch(ctx, name)
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(progress, "Fetching Debian's Linux %s into %s\n", release, dir)
	work := dir + ".partial"
	if err := os.RemoveAll(work); err != nil {
		return err
	}
	if err := os.Mkdir(work, 0o755); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	if _, err := output(ctx, work, "apt-get", "download", "linux-image-"+release); err != nil {
		return fmt.Errorf("%w\nif the package lists are old, run: sudo apt-get update", err)
	}
	root := filepath.Join(work, "root")
	if _, err := output(ctx, work, "dpkg-deb", "--extract", firstMatch(work, "*.deb"), root); err != nil {
		return err
	}
	kernel, err := findKernel(root, release)
	if err != nil {
		return err
	}
	// depmod wants the folder that holds lib/modules.
	if _, err := output(ctx, work, depmod, "--basedir", filepath.Join(kernel.moduleDir, "../../.."), release); err != nil {
		return err
	}
	return os.Rename(root, dir)
}

// debianRelease asks the metapackages which kernel of the series is current.
func debianRelease(ctx context.Context, series string) (string, error) {
	dependency := regexp.MustCompile(`Depends: linux-image-(` + regexp.QuoteMeta(series) + `\.\S+-amd64)`)
	listing, err := output(ctx, "", "apt-cache", "depends", "linux-image-"+series+"-amd64", "linux-image-amd64")
	if match := dependency.FindSubmatch(listing); match != nil {
		return string(match[1]), nil
	}
	advice := fmt.Sprintf("apt knows no Linux %s for amd64; on Debian 12 run `sudo apt-get update`, and elsewhere use --kernel host", series)
	if err != nil {
		return "", fmt.Errorf("%s: %w", advice, err)
	}
	return "", errors.New(advice)
}

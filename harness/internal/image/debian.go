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

	"github.com/rdmacheck/rdmacheck/harness/internal/kbuild"
)

func debianDir(series string) (string, error) {
	kernels, err := CacheDir("kernels")
	return filepath.Join(kernels, "debian-"+series), err
}

const depmod = "/sbin/depmod" // It is not on a user's PATH.

// CanFetch says what [FetchKernel] would do for a name.
func CanFetch(ctx context.Context, name string) (plan string, err error) {
	if _, err := exec.LookPath(depmod); err != nil {
		return "", fmt.Errorf("%w (Debian: kmod)", err)
	}
	if IsBuiltHere(name) {
		return "build it", kbuild.CheckTools(ctx)
	}
	release, err := debianRelease(ctx, debianSeries[name])
	return "download Linux " + release, err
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

	if _, err := CanFetch(ctx, name); err != nil {
		return err
	}
	release, err := debianRelease(ctx, debianSeries[name])
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(progress, "Fetching Debian's Linux %s into %s\n", release, dir)
	work := dir + ".partial"
	defer os.RemoveAll(work)
	root, err := unpackPackage(ctx, work, "linux-image-"+release)
	if err != nil {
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

// fetchDebianSource unpacks the source of the stock kernel as dir, whole or not at all.
func fetchDebianSource(ctx context.Context, dir string, progress io.Writer) error {
	name := "linux-source-" + debianSeries[Stock]
	_, _ = fmt.Fprintf(progress, "Fetching Debian's %s into %s\n", name, dir)
	work := dir + ".partial"
	defer os.RemoveAll(work)
	root, err := unpackPackage(ctx, work, name)
	if err != nil {
		return fmt.Errorf("%w\nwhere apt has no %s, give --kernel a source tree", err, name)
	}
	if _, err := output(ctx, work, "tar", "--extract", "--file", firstMatch(root, "usr/src/"+name+".tar.*")); err != nil {
		return err
	}
	return os.Rename(filepath.Join(work, name), dir)
}

// unpackPackage empties work, and returns the folder in it that has the package's files.
func unpackPackage(ctx context.Context, work, name string) (root string, err error) {
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o755)); err != nil {
		return "", err
	}
	if _, err := output(ctx, work, "apt-get", "download", name); err != nil {
		return "", fmt.Errorf("%w\nif the package lists are old, run: sudo apt-get update", err)
	}
	root = filepath.Join(work, "root")
	_, err = output(ctx, work, "dpkg-deb", "--extract", firstMatch(work, "*.deb"), root)
	return root, err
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

// Package borrowed has programs of Debian's that tests and benchmarks run from the cache, whatever this machine has.
package borrowed

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"

	"github.com/rdmacheck/rdmacheck/internal/lab/debian"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

// SSHD returns the path of one that is a single program. To install it would start a daemon that listens.
func SSHD(ctx context.Context) (string, error) {
	root, err := borrow(ctx, "openssh-server", "9.2", func(string) error { return nil })
	return filepath.Join(root, "usr/sbin/sshd"), err
}

// NewestQEMU returns the path of sid's, which is alone in its folder.
func NewestQEMU(ctx context.Context) (string, error) {
	// It would look for its firmware and modules under /usr.
	const start = `#!/bin/sh
usr=${0%/*}/../usr
export QEMU_MODULE_DIR="$usr/lib/x86_64-linux-gnu/qemu"
exec "$usr/bin/${0##*/}" -L "$usr/share/qemu" -L "$usr/share/seabios" "$@"
`
	root, err := borrow(ctx, "qemu-system-x86", debian.Latest, func(root string) error {
		if err := os.Mkdir(filepath.Join(root, "path"), 0o755); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(root, "path/qemu-system-x86_64"), []byte(start), 0o755)
	})
	return filepath.Join(root, "path/qemu-system-x86_64"), err
}

// borrow unpacks a package with its libraries, once.
func borrow(ctx context.Context, name, series string, finish func(root string) error) (string, error) {
	tools, err := image.CacheDir("tools")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(tools, name+"-"+series)
	return dir, image.MakeOnce(ctx, dir, func(work string) (string, error) {
		archive, err := debian.Open()
		if err != nil {
			return "", err
		}
		found, err := archive.Find(ctx, name, regexp.MustCompile("^"+name+"$"), series)
		if err != nil {
			return "", err
		}
		wanted := regexp.MustCompile(`^(lib|zlib|qemu-system-|seabios)`)
		needless := regexp.MustCompile(`^libpam-(modules|runtime)`)
		packages, err := found.Release.Resolve(found.Exactly(), func(name string) bool {
			return wanted.MatchString(name) && !needless.MatchString(name)
		})
		if err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		root := filepath.Join(work, "root")
		if err := debian.Unpack(ctx, root, packages...); err != nil {
			return "", err
		}
		if err := debian.Relocate(root); err != nil {
			return "", err
		}
		return root, finish(root)
	})
}

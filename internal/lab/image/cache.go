package image

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

// CacheDir returns a folder of rdmacheck's cache, which is outside any checkout.
func CacheDir(name string) (string, error) {
	base, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(base, "rdmacheck", name)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return dir, err
	}
	// A compiler notes where its files are by this path.
	return filepath.EvalSymlinks(dir)
}

// MakeOnce has dir appear whole or not at all, and runs that race share the work.
// fill is given an empty folder, and returns the one in it that is to become dir.
func MakeOnce(ctx context.Context, dir string, fill func(work string) (string, error)) error {
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	lock, err := lockDir(ctx, dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if _, err := os.Stat(dir); err == nil {
		return nil
	}
	work := workFolder(dir)
	if err := errors.Join(os.RemoveAll(work), os.Mkdir(work, 0o755)); err != nil {
		return err
	}
	defer os.RemoveAll(work)
	made, err := fill(work)
	if err != nil {
		return err
	}
	return os.Rename(made, dir)
}

// workFolder is where [MakeOnce] has dir made.
func workFolder(dir string) string { return dir + ".partial" }

// lockDir waits until no other run has the folder, which need not exist. The caller closes the lock.
func lockDir(ctx context.Context, dir string) (*flock.Flock, error) {
	lock := flock.New(dir + ".lock")
	_, err := lock.TryLockContext(ctx, 100*time.Millisecond)
	return lock, err
}

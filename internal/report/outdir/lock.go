package outdir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/gofrs/flock"
)

// The kernel ends a lock with its process, so the file alone keeps nobody out. That of a replay adds the replay's name.
const lockFile = ".rdmacheck-lock"

func lockPath(dir string) string { return filepath.Join(dir, lockFile) }

func (f *Folder) lock(path string) error {
	lock := flock.New(path, flock.SetFlag(os.O_CREATE|os.O_RDWR), flock.SetPermissions(0o666))
	if _, err := lock.TryLock(); err != nil {
		return fmt.Errorf("%s cannot be written: %w", filepath.Dir(path), err)
	}
	// Its last holder may have removed the file after we opened it.
	held, _ := lock.Stat()
	if named, _ := os.Stat(path); !lock.Locked() || !os.SameFile(held, named) {
		lock.Close()
		return fmt.Errorf("%s is in use by another rdmacheck; wait for that, or choose another folder",
			filepath.Dir(path))
	}
	f.locks[path] = lock
	return nil
}

// lockAll takes a folder's lock, and removes what dead commands left there half done.
func (f *Folder) lockAll(dir string) error {
	if err := f.lock(lockPath(dir)); err != nil {
		return err
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		switch path := filepath.Join(dir, entry.Name()); {
		case strings.HasPrefix(entry.Name(), lockFile+"-"):
			if err := f.lock(path); err != nil {
				return err
			}
			f.unlock(path, true)
		case strings.HasPrefix(entry.Name(), draftPrefix):
			os.Remove(path)
		}
	}
	return err
}

func (f *Folder) unlock(path string, remove bool) {
	if remove {
		os.Remove(path)
	}
	f.locks[path].Close()
	delete(f.locks, path)
}

// Release lets the next command in. A lock's file stays only if it has a label.
func (f *Folder) Release() {
	for path := range f.locks {
		info, err := os.Stat(path)
		f.unlock(path, err == nil && info.Size() == 0)
	}
}

// A label, in the lock's file, says whose files a folder has.
type label struct {
	name string
	// part is the folder's own name, if it is one plugin's in the --out above it.
	part string
}

func (l label) write(dir string) error {
	// The lock is on this very file, which a rename would replace.
	return os.WriteFile(lockPath(dir), []byte(l.name+" "+l.part+"\n"), 0o666)
}

var labelForm = regexp.MustCompile(`^([0-9-]+) (.*)\n$`)

// labelOf has no name for a folder that was copied without its hidden files, or is from before there were labels.
func labelOf(dir string) label {
	words := labelForm.FindStringSubmatch(string(head(lockPath(dir))))
	if words == nil {
		return label{}
	}
	return label{words[1], words[2]}
}

// probe fails where a report could not be written.
func probe(dir string) error {
	file := File{Path: filepath.Join(dir, "probe"), Data: []byte("probe")}
	if err := file.writeDraft(); err != nil {
		return fmt.Errorf("%s cannot be written: %w", dir, errors.Unwrap(err))
	}
	return os.Remove(file.draft())
}

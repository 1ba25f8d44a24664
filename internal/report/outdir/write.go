package outdir

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path/filepath"
)

// A File is the whole content for a path in a claimed folder.
type File struct {
	Path string
	Data []byte
}

const draftPrefix = ".rdmacheck-draft-"

var digestSeed = maphash.MakeSeed()

// Write puts all the files in place or, if one does not fit, none. It skips those that are unchanged.
func (f *Folder) Write(files ...File) error {
	type change struct {
		draft, path string
		digest      uint64
	}
	var changes []change
	defer func() {
		for _, c := range changes {
			os.Remove(c.draft)
		}
	}()
	for _, file := range files {
		digest := maphash.Bytes(digestSeed, file.Data)
		switch last, ours := f.written[file.Path]; {
		case !exists(file.Path):
		case !ours:
			return fmt.Errorf("%s was put there by another program, and is left as it is", file.Path)
		case last == digest:
			continue
		}
		path, err := draft(file)
		if err != nil {
			return err
		}
		changes = append(changes, change{path, file.Path, digest})
	}
	for ; len(changes) > 0; changes = changes[1:] {
		c := changes[0]
		if err := os.Rename(c.draft, c.path); err != nil {
			return err
		}
		f.written[c.path] = c.digest
	}
	return nil
}

// draft writes a file beside its place, and gives that path. Its error names the place.
func draft(file File) (string, error) {
	dir := filepath.Dir(file.Path)
	// A night's run outlives a user's rm -r.
	_ = os.MkdirAll(dir, 0o755)
	path := filepath.Join(dir, fmt.Sprint(draftPrefix, os.Getpid(), "-", filepath.Base(file.Path)))
	written, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = written.Write(file.Data)
		err = cmp.Or(err, written.Sync(), written.Close())
		if err != nil {
			os.Remove(path)
		}
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		cause.Path = file.Path
	}
	return path, err
}

// Prune removes the files in dir that this command wrote and no longer needs.
func (f *Folder) Prune(dir string, needs func(name string) bool) {
	for path := range f.written {
		if filepath.Dir(path) == filepath.Clean(dir) && !needs(filepath.Base(path)) {
			os.Remove(path)
			delete(f.written, path)
		}
	}
}

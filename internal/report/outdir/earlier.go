package outdir

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// earlier is hidden from a shell's *, and its reports lie too deep for report html and merge to come upon.
const earlier = ".earlier"

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// freshName is the time in UTC, made unique in dir.
func freshName(dir string) string {
	now := time.Now().UTC().Format("20060102-150405")
	name := now
	for n := 2; name == labelOf(dir).name || exists(filepath.Join(dir, earlier, name)); n++ {
		name = fmt.Sprint(now, "-", n)
	}
	return name
}

// moveRun moves aside all that the last command left in a folder, which is locked.
func (f *Folder) moveRun(found contents) error {
	names := found.ours
	for _, part := range found.parts {
		if err := f.lockAll(part.dir); err != nil {
			return err
		}
		for _, name := range part.ours {
			names = append(names, filepath.Join(filepath.Base(part.dir), name))
		}
	}
	if err := f.move(found.dir, labelOf(found.dir).name, names); err != nil {
		return err
	}
	for _, part := range found.parts {
		f.unlock(lockPath(part.dir), true)
		// It stays if a user has files in it.
		os.Remove(part.dir)
	}
	return nil
}

// move keeps the files' layout, and so the page's links. One that was cut short goes on under the same name.
func (f *Folder) move(dir, name string, files []string) error {
	if len(files) == 0 {
		return nil
	}
	if name == "" || slices.ContainsFunc(files, func(file string) bool {
		return exists(filepath.Join(dir, earlier, name, file))
	}) {
		name = freshName(dir)
	}
	aside := filepath.Join(dir, earlier, name)
	for _, file := range files {
		from, to := filepath.Join(dir, file), filepath.Join(aside, file)
		err := os.MkdirAll(filepath.Dir(to), 0o755)
		if err == nil {
			err = os.Rename(from, to)
		}
		if err != nil {
			return fmt.Errorf("%s cannot be written: %w", dir, err)
		}
		if filepath.Base(file) == "repro.c" {
			// It stays if a user has files in it.
			os.Remove(filepath.Dir(from))
		}
	}
	_, _ = fmt.Fprintf(f.progress, "The earlier files of %s are now in %s\n", dir, aside)
	return nil
}

// Find gives where a file is now that the command with that [Folder.Name] wrote to path. With no name, that is path.
func Find(path, name string) (string, error) {
	if name == "" {
		return path, nil
	}
	dir, file := filepath.Split(path)
	for _, moved := range []string{filepath.Join(dir, earlier, name, file),
		filepath.Join(dir, "..", earlier, name, filepath.Base(dir), file)} {
		if exists(moved) {
			return moved, nil
		}
	}
	if current := labelOf(dir).name; current != "" && current != name {
		return "", fmt.Errorf("%s is not of the run %s, and that run's is not in %s", path, name,
			filepath.Join(dir, earlier))
	}
	return path, nil
}

package agent

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// A journal is a folder with a file for each change that would outlive the agent. The file is
// written before the change is made, so that another process can undo all that a killed agent did.
type journal struct {
	dir string
	// lock is held while anyone is in charge of the journal. A guest's has none.
	lock    *os.File
	entries atomic.Int64
}

// A scope says how long a change lasts.
type scope string

const (
	forRun     scope = "run"
	forFixture scope = "fixture"
	forTrace   scope = "trace"
	anyScope   scope = "*"
)

// takeJournal fails if someone is in charge of it.
func takeJournal(dir string) (*journal, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return &journal{dir: dir, lock: lock}, nil
}

// change notes the undo, and only then makes the change.
func (j *journal) change(s scope, u undo, do func() error) error {
	if err := j.note(s, u); err != nil {
		return err
	}
	return do()
}

func (j *journal) note(s scope, u undo) error {
	text, err := json.Marshal(u)
	if err != nil {
		return err
	}
	return os.WriteFile(fmt.Sprintf("%s/%09d.%s", j.dir, j.entries.Add(1), s), text, 0o600)
}

// keep has a setting of the kernel's restored when the run ends. It must read as it is written.
func (j *journal) keep(path string) error {
	old, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return j.note(forRun, undo{restore, path, string(old)})
}

// set leaves a setting that has the value already to whoever gave it that.
func (j *journal) set(path, value string) error {
	if readAttribute(path) == value {
		return nil
	}
	if err := j.keep(path); err != nil {
		return err
	}
	return write(path, value+"\n")
}

func (j *journal) mkdir(s scope, dir string) error {
	return j.change(s, undo{Step: remove, Of: dir}, func() error { return os.Mkdir(dir, 0o755) })
}

func (j *journal) symlink(s scope, to, link string) error {
	return j.change(s, undo{Step: remove, Of: link}, func() error { return os.Symlink(to, link) })
}

// mountUnlessPresent leaves alone what a real machine has mounted, which an entry shows.
func (j *journal) mountUnlessPresent(fileSystem, dir, entry string) error {
	if unix.Access(filepath.Join(dir, entry), unix.F_OK) == nil {
		return nil
	}
	return j.change(forRun, undo{Step: unmount, Of: dir}, func() error { return mount(fileSystem, dir, "") })
}

// undo takes the newest change first, and goes on after a failure.
func (j *journal) undo(ctx context.Context, s scope) error {
	files, err := fs.Glob(os.DirFS(j.dir), "*."+string(s))
	errs := []error{err}
	for _, name := range slices.Backward(files) {
		var u undo
		file := filepath.Join(j.dir, name)
		// If the entry was cut short, its change was never made.
		if json.Unmarshal([]byte(readAttribute(file)), &u) == nil {
			if err := u.run(ctx); errors.Is(err, errStillNeeded) {
				continue
			} else if err != nil && !errors.Is(err, fs.ErrNotExist) {
				errs = append(errs, fmt.Errorf("%s %s: %w", u.Step, u.Of, err))
			}
		}
		_ = os.Remove(file) // It may have gone with its folder.
	}
	return errors.Join(errs...)
}

// close undoes everything. What another run still needs stays in the journal, for that run to find.
func (j *journal) close(ctx context.Context) error {
	err := j.undo(ctx, anyScope)
	_ = os.Remove(j.dir)
	return errors.Join(err, unix.Flock(int(j.lock.Fd()), unix.LOCK_UN), j.lock.Close())
}

// closeAbandoned closes each journal whose path has the prefix, and of which nobody is in charge.
func closeAbandoned(ctx context.Context, prefix string) error {
	// One with no entry may be about to be taken by its maker.
	dirs, err := filepath.Glob(prefix + "*/*")
	for i, entry := range dirs {
		dirs[i] = filepath.Dir(entry)
	}
	for _, dir := range slices.Compact(dirs) {
		if j, taken := takeJournal(dir); taken == nil {
			err = errors.Join(err, j.close(ctx))
		}
	}
	return err
}

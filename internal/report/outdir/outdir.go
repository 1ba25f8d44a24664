// Package outdir keeps the folder that --out names. One command has it at a time, what an earlier
// one left is moved aside, and a file that is not ours is never touched.
package outdir

import (
	"cmp"
	"errors"
	"fmt"
	"hash/maphash"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A Folder is one command's --out.
type Folder struct {
	// Path is as the user gave it.
	Path string
	// Name is set by the claim. A later command moves this one's files to a folder of that name.
	Name string
	// Covers says that the command writes coverage. Any other leaves another tool's files of those names alone.
	Covers bool

	progress io.Writer
	locks    map[string]*flock.Flock
	// written has a digest of each file that this command wrote.
	written map[string]uint64
}

// New claims nothing yet. What is moved aside is said to progress.
func New(path string, progress io.Writer) *Folder {
	return &Folder{Path: path, progress: progress, locks: map[string]*flock.Flock{}, written: map[string]uint64{}}
}

// Clear claims the folder if it is there, so that a command which gets no further leaves no earlier
// answer to be taken for its own, and makes no folder. It refuses if a report among the inputs would move.
func (f *Folder) Clear(inputs ...string) error {
	if info, _ := os.Stat(f.Path); info == nil {
		return nil
	}
	return f.claim(f.Path, "", inputs)
}

// Claim makes the folder ready for reports, and with it each folder in it that one of them goes to.
func (f *Folder) Claim(dirs []string, inputs ...string) error {
	err := f.claim(f.Path, "", inputs)
	for _, dir := range dirs {
		if err == nil {
			err = f.claim(dir, filepath.Base(dir), inputs)
		}
	}
	return err
}

func (f *Folder) claim(dir, part string, inputs []string) error {
	if f.locks[lockPath(dir)] != nil {
		return nil
	}
	found, err := f.enter(dir, func(name string) bool {
		return ofARun.MatchString(name) && (f.Covers || name != Coverage && name != LCOV)
	})
	if err != nil {
		return err
	}
	if input := found.source(inputs); input != "" {
		return fmt.Errorf("the new report would replace %s; choose another folder", input)
	}
	if err := f.moveRun(found); err != nil {
		return err
	}
	if part == "" {
		f.Name = freshName(dir)
	}
	return errors.Join(probe(dir), label{f.Name, part}.write(dir))
}

// ClaimPage makes the folder ready for a page and a summary of the inputs. The reports in it stay if one is an input.
func (f *Folder) ClaimPage(inputs []string) error {
	found, err := f.enter(f.Path, isPage)
	switch {
	case err != nil:
	case found.source(inputs) == "":
		err = f.moveRun(found)
	default:
		err = f.move(f.Path, "", lists.Keep(found.ours, isPage))
	}
	if err != nil {
		return err
	}
	return probe(f.Path)
}

// ClaimBeside makes the folder ready for what replay makes of a file, under names that start with stem.
// That is no report, so the command that has the folder may go on, and the input stays.
func (f *Folder) ClaimBeside(input, stem string, shrunk, reproducer bool) error {
	if !shrunk && !reproducer {
		return nil
	}
	if err := os.MkdirAll(f.Path, 0o755); err != nil {
		return err
	}
	if err := f.lock(lockPath(f.Path) + "-" + stem); err != nil {
		return err
	}
	found := contents{dir: f.Path}
	if name := stem + ShrunkEnding; shrunk && !sameFile(input, filepath.Join(f.Path, name)) {
		found.add(name)
	}
	if reproducer {
		found.add(stem + ReproducerEnding)
	}
	if err := found.refuseForeign(func(string) bool { return true }); err != nil {
		return err
	}
	if err := f.move(f.Path, "", found.ours); err != nil {
		return err
	}
	return probe(f.Path)
}

// enter locks a folder and lists it. writes says which names the command may need.
func (f *Folder) enter(dir string, writes func(name string) bool) (found contents, err error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return found, err
	}
	if err := f.lockAll(dir); err != nil {
		return found, err
	}
	if found, err = list(dir, false); err != nil {
		return found, err
	}
	return found, found.refuseForeign(writes)
}

// A File is the whole content for a path in a claimed folder.
type File struct {
	Path string
	Data []byte
}

const draftPrefix = ".rdmacheck-draft-"

// draft is where the file is written before it takes its place.
func (f File) draft() string {
	return filepath.Join(filepath.Dir(f.Path), fmt.Sprint(draftPrefix, os.Getpid(), "-", filepath.Base(f.Path)))
}

var digestSeed = maphash.MakeSeed()

// Write puts all the files in place or, if one does not fit, none. It skips those that are unchanged.
func (f *Folder) Write(files ...File) error {
	var changed []File
	for _, file := range files {
		switch last, ours := f.written[file.Path]; {
		case !exists(file.Path):
		case !ours:
			return fmt.Errorf("%s was put there by another program, and is left as it is", file.Path)
		case last == maphash.Bytes(digestSeed, file.Data):
			continue
		}
		if err := file.writeDraft(); err != nil {
			return err
		}
		defer os.Remove(file.draft())
		changed = append(changed, file)
	}
	for _, file := range changed {
		if err := os.Rename(file.draft(), file.Path); err != nil {
			return err
		}
		f.written[file.Path] = maphash.Bytes(digestSeed, file.Data)
	}
	return nil
}

// writeDraft names the file's own path in its error.
func (f File) writeDraft() error {
	// A night's run outlives a user's rm -r.
	_ = os.MkdirAll(filepath.Dir(f.Path), 0o755)
	written, err := os.OpenFile(f.draft(), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err == nil {
		_, err = written.Write(f.Data)
		err = cmp.Or(err, written.Sync(), written.Close())
		if err != nil {
			os.Remove(f.draft())
		}
	}
	if cause, ok := errors.AsType[*fs.PathError](err); ok {
		cause.Path = f.Path
	}
	return err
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

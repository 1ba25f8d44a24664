package kbuild

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/google/renameio/v2"
)

// A fileState changes whenever its file does. It has the inode's change time, because
// a file that is restored from a backup gets its old modification time back.
type fileState struct {
	Size, Changed int64
	Mode          fs.FileMode
}

// fileStates are keyed by the path within the tree.
type fileStates map[string]fileState

// Mirror makes the build folder's source equal to a tree. A file is written only if its
// contents differ, so that make rebuilds just what an edit or a checkout has changed.
func (j *Job) Mirror(ctx context.Context, tree string) (err error) {
	if _, err := os.Stat(j.path("mirrored")); err != nil {
		_, _ = fmt.Fprintf(j.progress, "Copying %s into %s\n", tree, j.Dir)
	}
	j.files, err = mirror(ctx, tree, j.Source(), j.path("mirrored"), ".")
	return err
}

// mirror makes a copy equal to some folders of a tree. The file at record says what it was last made from.
func mirror(ctx context.Context, tree, mirrored, record string, folders ...string) (fileStates, error) {
	now, before := fileStates{}, loadStates(record)
	for _, folder := range folders {
		if err := now.gather(ctx, tree, folder); err != nil {
			return nil, err
		}
	}
	differing := now.differences(before)
	if len(differing) == 0 {
		return now, nil
	}
	// Until the end nothing is known of the files that change, should we be interrupted.
	for _, name := range differing {
		before[name] = fileState{}
	}
	if err := before.save(record); err != nil {
		return nil, err
	}
	for _, name := range differing {
		if _, stays := now[name]; !stays {
			_ = os.Remove(filepath.Join(mirrored, name)) // An interrupted run may have done so.
		}
	}
	for _, name := range differing {
		if state, stays := now[name]; stays {
			if err := errors.Join(context.Cause(ctx),
				update(filepath.Join(mirrored, name), filepath.Join(tree, name), state.Mode)); err != nil {
				return nil, err
			}
		}
	}
	return now, now.save(record)
}

// differences names the files that have changed, come or gone, in order.
func (s fileStates) differences(before fileStates) (names []string) {
	for name := range before {
		if _, stays := s[name]; !stays {
			names = append(names, name)
		}
	}
	for name, state := range s {
		if before[name] != state {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

// loadStates gives none for a record that cannot be read.
func loadStates(record string) fileStates {
	states := fileStates{}
	if saved, err := os.ReadFile(record); err != nil || gob.NewDecoder(bytes.NewReader(saved)).Decode(&states) != nil {
		return fileStates{}
	}
	return states
}

func (s fileStates) save(record string) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(s); err != nil {
		return err
	}
	return renameio.WriteFile(record, encoded.Bytes(), 0o644)
}

// unrecorded matches the products of a build for which Kbuild keeps no record.
var unrecorded = regexp.MustCompile(`^(include/config|(arch/[^/]+/)?include/generated|vmlinux[^/]*|` +
	`.*\.mod\.c|System\.map|Module\.symvers|modules\.[^/]+|tools/objtool/(objtool|fixdep|libsubcmd))$`)

// gather leaves out hidden files, and whatever was built in the tree or in a folder of it.
func (s fileStates) gather(ctx context.Context, tree, dir string) error {
	entries, err := os.ReadDir(filepath.Join(tree, dir))
	if err := errors.Join(err, context.Cause(ctx)); err != nil {
		return err
	}
	has := func(name string) bool {
		_, found := slices.BinarySearchFunc(entries, name, func(e fs.DirEntry, name string) int {
			return strings.Compare(e.Name(), name)
		})
		return found
	}
	if isOutput := dir != "." && (has(".config") && has("source") || has("CMakeCache.txt")); isOutput {
		return nil
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case strings.HasPrefix(entry.Name(), "."), has(recordOf(entry.Name())), unrecorded.MatchString(name):
		case entry.IsDir():
			if err := s.gather(ctx, tree, name); err != nil {
				return err
			}
		case entry.Type().IsRegular(), entry.Type() == fs.ModeSymlink:
			info, err := entry.Info()
			if err != nil {
				return err
			}
			s[name] = fileState{info.Size(), info.Sys().(*syscall.Stat_t).Ctim.Nano(), info.Mode()}
		}
	}
	return nil
}

// options changes with any Kconfig file of the source.
func (s fileStates) options() string {
	var lines []string
	for name, seen := range s {
		if strings.HasPrefix(path.Base(name), "Kconfig") {
			lines = append(lines, fmt.Sprint(name, seen))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func update(mirrored, original string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(mirrored), 0o755); err != nil {
		return err
	}
	if mode.Type() == fs.ModeSymlink {
		target, err := os.Readlink(original)
		if err != nil {
			return err
		}
		return errors.Join(os.RemoveAll(mirrored), os.Symlink(target, mirrored))
	}
	contents, err := os.ReadFile(original)
	if err != nil {
		return err
	}
	if info, err := os.Lstat(mirrored); err == nil && info.Mode().IsRegular() {
		if old, err := os.ReadFile(mirrored); err == nil && bytes.Equal(old, contents) {
			return os.Chmod(mirrored, mode|0o600)
		}
	}
	// What was a link here must not be written through.
	return errors.Join(os.RemoveAll(mirrored), os.WriteFile(mirrored, contents, mode|0o600))
}

package kbuild

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io/fs"
	"maps"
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
func (j *Job) Mirror(ctx context.Context, tree string) error {
	now := fileStates{}
	if err := now.gather(ctx, tree, "."); err != nil {
		return err
	}
	var before fileStates
	if saved, err := os.ReadFile(j.path("mirrored")); err != nil ||
		gob.NewDecoder(bytes.NewReader(saved)).Decode(&before) != nil {
		_, _ = fmt.Fprintf(j.progress, "Copying %s into %s\n", tree, j.Dir)
	}
	j.options = now.options()
	if maps.Equal(before, now) {
		return nil
	}

	// Until the end nothing is known of the files that change, should we be interrupted.
	unsure := fileStates{}
	maps.Copy(unsure, before)
	var changed, removed []string
	for name := range before {
		if _, stays := now[name]; !stays {
			removed, unsure[name] = append(removed, name), fileState{}
		}
	}
	for name, seen := range now {
		if before[name] != seen {
			changed, unsure[name] = append(changed, name), fileState{}
		}
	}
	if err := j.remember(unsure); err != nil {
		return err
	}
	for _, name := range removed {
		_ = os.Remove(filepath.Join(j.Source(), name)) // An interrupted run may have done so.
	}
	slices.Sort(changed)
	for _, name := range changed {
		if err := errors.Join(context.Cause(ctx),
			update(filepath.Join(j.Source(), name), filepath.Join(tree, name), now[name].Mode)); err != nil {
			return err
		}
	}
	return j.remember(now)
}

func (j *Job) remember(files fileStates) error {
	var encoded bytes.Buffer
	if err := gob.NewEncoder(&encoded).Encode(files); err != nil {
		return err
	}
	return renameio.WriteFile(j.path("mirrored"), encoded.Bytes(), 0o644)
}

// unrecorded matches the products of a build for which Kbuild keeps no record.
var unrecorded = regexp.MustCompile(`^(include/config|(arch/[^/]+/)?include/generated|vmlinux[^/]*|` +
	`System\.map|Module\.symvers|modules\.[^/]+|tools/objtool/(objtool|fixdep|libsubcmd))$`)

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

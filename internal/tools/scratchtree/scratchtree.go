// Package scratchtree gives tests and benchmarks a kernel tree that they may edit.
package scratchtree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// Edited is the one file of the tree that changes.
const Edited = "drivers/infiniband/sw/rxe/rxe_verbs.c"

// A Tree is a copy of the debug kernel's folder, objects and all. It stays in the
// cache under one name, so that rdmacheck builds it from nothing only once.
type Tree struct{ Dir, original string }

// DebugSource is where `--kernel debug` is built.
func DebugSource() (string, error) {
	cache, err := os.UserCacheDir()
	return filepath.Join(cache, "rdmacheck/builds/debug/linux"), err
}

// Open returns the tree with no edit. The debug kernel must have been built.
func Open(ctx context.Context) (Tree, error) {
	source, err := DebugSource()
	if err != nil {
		return Tree{}, err
	}
	tree := Tree{filepath.Join(source, "../../../scratch-tree"), source}
	if _, err := os.Stat(tree.Dir); err != nil {
		partial := tree.Dir + ".partial"
		cp := exec.CommandContext(ctx, "cp", "--archive", "--no-target-directory", source, partial)
		if output, err := cp.CombinedOutput(); err != nil {
			return tree, fmt.Errorf("copy the debug kernel: %w\n%s", err, output)
		}
		if err := os.Rename(partial, tree.Dir); err != nil {
			return tree, err
		}
	}
	return tree, tree.Append("")
}

// Append makes [Edited] the original, and then the text.
func (t Tree) Append(text string) error {
	original, err := os.ReadFile(filepath.Join(t.original, Edited))
	return errors.Join(err, os.WriteFile(filepath.Join(t.Dir, Edited), append(original, text...), 0o644))
}

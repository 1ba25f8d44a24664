// Package scratchtree gives tests and benchmarks a tree of the kernel or of rdma-core that they may edit.
package scratchtree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

// Edited is a file of the kernel's that is quick to compile.
const Edited = "drivers/infiniband/sw/rxe/rxe_verbs.c"

// A Tree is a git checkout. It stays in the cache under one name, so that rdmacheck builds it from
// nothing only once.
type Tree struct{ Dir string }

// DebugSource is where `--kernel debug` is built.
func DebugSource() (string, error) {
	builds, err := image.CacheDir("builds")
	return filepath.Join(builds, "debug/linux"), err
}

// Open returns a copy of the debug kernel's folder, objects and all, with no edit. That kernel must have been built.
func Open(ctx context.Context) (Tree, error) {
	return open(ctx, "linux", func(dir string) error {
		source, err := DebugSource()
		if err == nil {
			_, err = tool.Output(ctx, "", "cp", "--archive", "--no-target-directory", source, dir)
		}
		ignored, unread := os.ReadFile(dir + "/.gitignore")
		// Debian has git ignore all of it.
		upstream, _, _ := strings.Cut(string(ignored), "\n/*\n")
		err = errors.Join(err, unread, os.WriteFile(dir+"/.gitignore", []byte(upstream), 0o644))
		const git = "git -c user.name=test -c user.email=test@example.org -c gc.auto=0 -c core.compression=1 "
		for _, command := range []string{"init", "add --all", "commit --message=Import"} {
			if err == nil {
				_, err = tool.Output(ctx, dir, strings.Fields(git+command)...)
			}
		}
		return err
	})
}

// OpenRDMACore returns a release of it, with no edit. RDMACHECK_RDMA_CORE_GIT may name another place to clone from.
func OpenRDMACore(ctx context.Context) (Tree, error) {
	return open(ctx, "rdma-core", func(dir string) error {
		origin := cmp.Or(os.Getenv("RDMACHECK_RDMA_CORE_GIT"), "https://github.com/linux-rdma/rdma-core")
		_, err := tool.Output(ctx, "", "git", "clone", "--depth=1", "--branch=v56.0", "--", origin, dir)
		return err
	})
}

func open(ctx context.Context, name string, fill func(dir string) error) (Tree, error) {
	cache, err := image.CacheDir("scratch")
	if err != nil {
		return Tree{}, err
	}
	tree := Tree{filepath.Join(cache, name)}
	if err := image.MakeOnce(ctx, tree.Dir, func(work string) (string, error) {
		return work + "/tree", fill(work + "/tree")
	}); err != nil {
		return tree, err
	}
	return tree, tree.Restore(ctx)
}

// Restore takes all edits back.
func (t Tree) Restore(ctx context.Context) error {
	_, err := tool.Output(ctx, t.Dir, "git", "reset", "--hard")
	return err
}

// An Edit replaces what a pattern matches in a file, as [regexp.Regexp.ReplaceAllString] does.
type Edit struct{ File, Pattern, Replacement string }

// Appending is the edit that adds a text to [Edited].
func Appending(text string) Edit { return Edit{Edited, `\z`, text} }

// Starting is the edit that puts statements after the declarations of a function.
func Starting(file, function, statements string) Edit {
	return Edit{file, `(?s)(\b` + function + `\([^;{]*\)\n\{\n.*?;\n\n)`, "${1}" + statements}
}

// Apply makes edits in a folder.
func (t Tree) Apply(edits ...Edit) error {
	for _, edit := range edits {
		path, pattern := filepath.Join(t.Dir, edit.File), regexp.MustCompile(edit.Pattern)
		text, err := os.ReadFile(path)
		if err != nil || !pattern.Match(text) {
			return errors.Join(fmt.Errorf("%s has no %s", path, edit.Pattern), err)
		}
		if err := os.WriteFile(path, pattern.ReplaceAll(text, []byte(edit.Replacement)), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// ThreeLines is a patch to a driver, of which arming an SRQ runs the first and the last line. Each number gives
// another.
func ThreeLines(plugin string, number int) Edit {
	place := map[string][3]string{
		"rxe":  {"sw/rxe/rxe_verbs.c", "rxe_modify_srq", "attr"},
		"hns":  {"hw/hns/hns_roce_hw_v2.c", "hns_roce_v2_modify_srq", "srq_attr"},
		"mlx5": {"hw/mlx5/srq.c", "mlx5_ib_modify_srq", "attr"},
	}[plugin]
	return Starting("drivers/infiniband/"+place[0], place[1],
		fmt.Sprintf("\tif (%s->max_sge == 0x7ace%04x)\n\t\treturn -EDOM;\n\tmight_sleep();\n", place[2], number))
}

package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

// isBuiltHere reports whether a name means a kernel that we build with the debug configuration.
func isBuiltHere(name string) bool {
	return IsNamed(name) && strings.HasPrefix(name, Debug) || !IsNamed(name) && kbuild.IsTree(name)
}

func buildDirFor(name string) (kbuild.Dir, error) {
	if !IsNamed(name) {
		return buildDirOfTree(name)
	}
	builds, err := CacheDir("builds")
	return kbuild.Dir(filepath.Join(builds, strings.TrimSuffix(Debug+"-"+seriesOf(name), "-"+stockSeries))), err
}

// buildDirOfTree gives each tree one build folder, by whatever path it is reached.
func buildDirOfTree(tree string) (kbuild.Dir, error) {
	builds, err := CacheDir("builds")
	if err == nil {
		tree, err = filepath.Abs(tree)
	}
	if err == nil {
		tree, err = filepath.EvalSymlinks(tree)
	}
	return kbuild.Dir(filepath.Join(builds, fmt.Sprintf("tree-%.6x", sha256.Sum256([]byte(tree))))), err
}

// commitOf is empty unless git knows the tree. It ends in -dirty if a file that git tracks has changed.
func commitOf(ctx context.Context, tree string) string {
	git := func(arguments ...string) ([]byte, error) {
		// A tree may lie inside another repository, and git must write nothing.
		return tool.Output(ctx, tree, append([]string{"git", "--git-dir=.git", "--no-optional-locks"}, arguments...)...)
	}
	head, err := git("rev-parse", "HEAD")
	if err != nil {
		return ""
	}
	commit := strings.TrimSpace(string(head))
	if changes, err := git("status", "--porcelain", "--untracked-files=no"); err != nil || len(changes) > 0 {
		commit += "-dirty"
	}
	return commit
}

// locateBuilt returns the last build, which for a tree may be out of date.
func locateBuilt(name string) (*Kernel, error) {
	dir, err := buildDirFor(name)
	if err != nil {
		return nil, err
	}
	moduleDir := firstMatch(dir.Root(), "lib/modules/*")
	if !dir.Built() || moduleDir == "" {
		return nil, ErrNotFetched
	}
	return &Kernel{Release: filepath.Base(moduleDir), Image: dir.Image(), BuildDir: dir.Source(),
		moduleDir: moduleDir}, nil
}

func buildKernel(ctx context.Context, name string, progress io.Writer) (*Kernel, error) {
	buildDir, err := buildDirFor(name)
	if err != nil {
		return nil, err
	}
	job, err := buildDir.Enter(ctx, progress)
	if err != nil {
		return nil, err
	}
	var commit string
	if !IsNamed(name) {
		commit = commitOf(ctx, name)
	}
	kernel, err := locateBuilt(name)
	if !IsNamed(name) || err != nil {
		if err = build(ctx, job, name, progress); err == nil {
			kernel, err = locateBuilt(name)
		}
	}
	if err != nil {
		job.Close()
		return nil, err
	}
	kernel.job, kernel.Commit = job, commit
	return kernel, nil
}

func build(ctx context.Context, job *kbuild.Job, name string, progress io.Writer) error {
	err := kbuild.CheckTools(ctx)
	if err != nil {
		return err
	}
	if !IsNamed(name) {
		err = job.Mirror(ctx, name)
	} else {
		err = fetchDebianSource(ctx, seriesOf(name), job.Source(), progress)
	}
	if err != nil {
		return err
	}
	_, _ = fmt.Fprintf(progress, "Building the kernel in %s\n", job.Source())
	if _, err := os.Stat(job.Image()); err != nil {
		_, _ = fmt.Fprintln(progress,
			"A first build compiles about 1,700 files. It can be interrupted, and will then resume.")
	}
	return job.Build(ctx)
}

// Snapshot returns a copy of the kernel's image that no later build can change. The caller closes it.
func (k *Kernel) Snapshot() (*os.File, error) {
	original, err := os.Open(k.Image)
	if err != nil || k.BuildDir == "" {
		return original, err
	}
	defer original.Close()
	snapshot, err := namelessFile()
	if err == nil {
		_, err = io.Copy(snapshot, original)
	}
	return snapshot, err
}

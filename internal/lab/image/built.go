package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

// isBuiltHere reports whether a name means a kernel that we build with the debug configuration.
func isBuiltHere(name string) bool {
	return name == Debug || debianSeries[name] == "" && name != host && kbuild.IsTree(name)
}

// buildDirFor gives each tree one build folder, by whatever path it is reached.
func buildDirFor(name string) (kbuild.Dir, error) {
	builds, err := CacheDir("builds")
	if err != nil || name == Debug {
		return kbuild.Dir(filepath.Join(builds, Debug)), err
	}
	tree, err := filepath.Abs(name)
	if err == nil {
		tree, err = filepath.EvalSymlinks(tree)
	}
	return kbuild.Dir(filepath.Join(builds, fmt.Sprintf("tree-%.6x", sha256.Sum256([]byte(tree))))), err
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
	kernel, err := locateBuilt(name)
	if name != Debug || err != nil {
		if err = build(ctx, job, name, progress); err == nil {
			kernel, err = locateBuilt(name)
		}
	}
	if err != nil {
		job.Close()
		return nil, err
	}
	kernel.job = job
	return kernel, nil
}

func build(ctx context.Context, job *kbuild.Job, name string, progress io.Writer) error {
	_, err := CanFetch(ctx, name)
	if err != nil {
		return err
	}
	if name != Debug {
		err = job.Mirror(ctx, name)
	} else {
		err = fetchDebianSource(ctx, job.Source(), progress)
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

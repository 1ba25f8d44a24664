package image

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
)

// IsBuiltHere reports whether a name means a kernel that we build with the debug configuration.
func IsBuiltHere(name string) bool {
	return IsNamed(name) && strings.HasPrefix(name, Debug) || !IsNamed(name) && kbuild.IsTree(name)
}

func buildDirFor(name string, with kbuild.Instruments) (dir kbuild.Dir, err error) {
	if IsNamed(name) {
		var builds string
		builds, err = CacheDir("builds")
		dir = kbuild.Dir(filepath.Join(builds, strings.TrimSuffix(Debug+"-"+seriesOf(name), "-"+stockSeries)))
	} else {
		dir, err = buildDirOfTree(name)
	}
	if with.KCSAN {
		dir += "-kcsan"
	}
	return dir, err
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
	head, err := tool.Git(ctx, tree, "rev-parse", "HEAD")
	if err != nil {
		return ""
	}
	commit := strings.TrimSpace(string(head))
	changes, err := tool.Git(ctx, tree, "status", "--porcelain", "--untracked-files=no")
	if err != nil || len(changes) > 0 {
		commit += "-dirty"
	}
	return commit
}

// locateBuilt returns the last build, which for a tree may be out of date.
func locateBuilt(name string, with kbuild.Instruments) (*Kernel, error) {
	dir, err := buildDirFor(name, with)
	if err != nil {
		return nil, err
	}
	moduleDir := firstMatch(dir.Root(), "lib/modules/*")
	if !dir.Built(with) || moduleDir == "" {
		return nil, ErrNotFetched
	}
	kernel := &Kernel{Release: filepath.Base(moduleDir), Image: dir.Image(), BuildDir: dir.Source(),
		SourceDir: dir.Source(), moduleDir: moduleDir}
	if !IsNamed(name) {
		kernel.SourceDir, err = filepath.Abs(name)
	}
	return kernel, err
}

func buildKernel(ctx context.Context, want Want, progress io.Writer) (*Kernel, error) {
	buildDir, err := buildDirFor(want.Name, want.Instruments)
	if err != nil {
		return nil, err
	}
	job, err := buildDir.Enter(ctx, progress)
	if err != nil {
		return nil, err
	}
	var commit string
	if !IsNamed(want.Name) {
		commit = commitOf(ctx, want.Name)
	}
	kernel, err := build(ctx, job, want, progress)
	if err != nil {
		job.Close()
		return nil, err
	}
	kernel.job, kernel.Commit = job, commit
	return kernel, nil
}

func build(ctx context.Context, job *kbuild.Job, want Want, progress io.Writer) (*Kernel, error) {
	last, unbuilt := locateBuilt(want.Name, want.Instruments)
	if unbuilt == nil && IsNamed(want.Name) {
		return last, nil
	}
	err := kbuild.CheckTools(ctx)
	if err != nil {
		return nil, err
	}
	if !IsNamed(want.Name) {
		err = job.Mirror(ctx, want.Name)
	} else {
		err = fetchDebianSource(ctx, seriesOf(want.Name), job.Source(), progress)
	}
	if err != nil {
		return nil, err
	}
	// What is covered is built apart, so an edit of it is compiled only once.
	if unbuilt == nil && want.Cover {
		if folders, err := last.coveredFolders(want.Driver); err == nil && job.BuiltBut(want.Instruments, folders) {
			return last, nil
		}
	}
	_, _ = fmt.Fprintf(progress, "Building the kernel in %s\n", job.Source())
	if _, err := os.Stat(job.Image()); err != nil {
		_, _ = fmt.Fprintln(progress,
			"A first build compiles about 1,700 files. It can be interrupted, and will then resume.")
	}
	if err := job.Build(ctx, want.Instruments); err != nil {
		return nil, err
	}
	return locateBuilt(want.Name, want.Instruments)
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

// Symbol finds one in a kernel that we have built and not yet unlocked.
func (k *Kernel) Symbol(name string) (elf.Symbol, error) {
	if k.symbols == nil {
		vmlinux, err := elf.Open(filepath.Join(k.BuildDir, "vmlinux"))
		if err != nil {
			return elf.Symbol{}, err
		}
		defer func() { _ = vmlinux.Close() }()
		if k.symbols, err = vmlinux.Symbols(); err != nil {
			return elf.Symbol{}, err
		}
	}
	named := lists.Keep(k.symbols, func(s elf.Symbol) bool { return s.Name == name })
	if len(named) != 1 {
		return elf.Symbol{}, fmt.Errorf("kernel %s has %d symbols called %s, and rdmacheck goes by one", k.Release,
			len(named), name)
	}
	return named[0], nil
}

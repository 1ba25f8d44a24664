package image

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/verbs/kernel/module"
)

// BuildInjector returns the modules that fail calls and stall lookups, for a kernel that we have built and not yet
// unlocked.
func (k *Kernel) BuildInjector(ctx context.Context) ([]*Module, error) {
	if k.job == nil {
		return nil, fmt.Errorf("kernel %s was not built here, and so cannot have rdmacheck's module", k.Release)
	}
	path, err := k.job.BuildOurs(ctx, kbuild.InjectorName, kbuild.Injector)
	if err != nil {
		return nil, err
	}
	return ReadModules(ctx, []string{path, filepath.Join(filepath.Dir(path), kbuild.StallerName+".ko")})
}

// BuildVerbs returns the module for --stack kernel. It is compiled once for each kernel.
func (k *Kernel) BuildVerbs(ctx context.Context, progress io.Writer) ([]*Module, error) {
	var path string
	var err error
	if k.job != nil {
		path, err = k.job.BuildOurs(ctx, module.Name, module.Source)
	} else {
		path, err = k.compileVerbs(ctx, progress)
	}
	if err != nil {
		return nil, fmt.Errorf("the module for --stack kernel: %w", err)
	}
	return ReadModules(ctx, []string{path})
}

func (k *Kernel) compileVerbs(ctx context.Context, progress io.Writer) (string, error) {
	headers, err := k.FindHeaders(ctx, progress)
	if err != nil {
		return "", err
	}
	symbols, err := os.ReadFile(filepath.Join(headers.Own, "Module.symvers"))
	if err != nil {
		return "", fmt.Errorf("it needs the headers of Linux %s: %w", k.Release, err)
	}
	cache, err := CacheDir("modules")
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, module.BuildName(k.Release, symbols))
	return filepath.Join(dir, module.Name+".ko"), MakeOnce(ctx, dir, func(work string) (string, error) {
		_, _ = fmt.Fprintf(progress, "Compiling %s for Linux %s, into %s\n", module.Name, k.Release, dir)
		if err := os.CopyFS(work, module.Source); err != nil {
			return "", err
		}
		return work, headers.MakeModules(ctx, work, nil)
	})
}

// FindHeaders keeps those of Debian's kernels, since each release of ours compiles against them anew.
func (k *Kernel) FindHeaders(ctx context.Context, progress io.Writer) (kbuild.Headers, error) {
	if !k.FromDebian() {
		build := filepath.Join(k.moduleDir, "build")
		return kbuild.Headers{Own: build, Common: build}, nil
	}
	root := filepath.Join(k.debianDir, "headers")
	err := MakeOnce(ctx, root, func(work string) (string, error) {
		_, _ = fmt.Fprintf(progress, "Downloading the headers and the compiler of Linux %s into %s\n", k.Release, root)
		return work, k.unpackHeaders(ctx, work, false)
	})
	return k.headersIn(root), err
}

func (k *Kernel) headersIn(root string) kbuild.Headers {
	return kbuild.Headers{Own: filepath.Join(root, "usr/src/linux-headers-"+k.Release),
		Common: firstMatch(root, "usr/src/linux-headers-*-common"), Tools: filepath.Join(root, "usr/bin")}
}

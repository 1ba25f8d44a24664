package image

import (
	"context"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// BuildCovered builds the RDMA core and a driver so that they count their lines, in a kernel that we have built
// and not yet unlocked. It gives the modules to swap in, and the name of each object's, by its path without ".o".
func (k *Kernel) BuildCovered(ctx context.Context, driver []*wire.Module,
	progress io.Writer) (modules []*Module, owners map[string]string, err error) {
	folders, err := k.coveredFolders(driver)
	if err != nil {
		return nil, nil, err
	}
	_, _ = fmt.Fprintf(progress, "Building %s for coverage\n", strings.Join(folders, ", "))
	built, err := k.job.BuildCovered(ctx, folders)
	if err != nil {
		return nil, nil, err
	}
	owners = map[string]string{}
	for _, covered := range built {
		module, err := readModule(ctx, covered.Stripped)
		if err != nil {
			return nil, nil, fmt.Errorf("%s: %w", covered.Path, err)
		}
		module.unstripped, modules = covered.Path, append(modules, module)
		for _, object := range covered.Objects {
			owners[strings.TrimSuffix(object, ".o")] = module.Name
		}
	}
	return modules, owners, nil
}

// Copies are the folders in which we have compiled the kernel's source, if we have.
func (k *Kernel) Copies() []string {
	if k.job == nil {
		return k.supplemented
	}
	return []string{k.BuildDir, k.job.CoverDir()}
}

// coveredFolders are those of the RDMA core and of a driver's own modules, in a kernel that we have built.
func (k *Kernel) coveredFolders(driver []*wire.Module) (folders []string, err error) {
	index, err := k.readModuleIndex()
	if err != nil {
		return nil, err
	}
	for _, module := range append([]*wire.Module{{Name: "ib_core"}}, driver...) {
		if module.GetOptional() {
			continue
		}
		files := index[ModuleName(module.GetName())]
		if len(files) == 0 {
			return nil, fmt.Errorf("kernel %s has no module %s to cover", k.Release, module.GetName())
		}
		folders = lists.Union(folders, path.Dir(strings.TrimPrefix(files[len(files)-1], "kernel/")))
	}
	slices.Sort(folders)
	return folders, nil
}

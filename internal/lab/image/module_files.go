package image

import "path/filepath"

// A ModuleFile is a module that can be loaded.
type ModuleFile struct {
	// Path may be that of a compressed file. It is below [Kernel.ModuleDir] unless the module is swapped.
	Path    string
	Swapped bool
	// Needs names the modules to load before it, in order.
	Needs []string
}

// ModuleFiles gives all of the kernel's by name, with those that are swapped in.
func (k *Kernel) ModuleFiles() (map[string]ModuleFile, error) {
	index, err := k.readModuleIndex()
	modules := map[string]ModuleFile{}
	for name, files := range index {
		if len(files) == 0 {
			continue
		}
		module := ModuleFile{Path: filepath.Join(k.moduleDir, files[len(files)-1])}
		if swapped := k.swapped[name]; swapped != nil {
			module = ModuleFile{Path: swapped.plain, Swapped: true}
		}
		for _, file := range files[:len(files)-1] {
			module.Needs = append(module.Needs, ModuleName(file))
		}
		modules[name] = module
	}
	return modules, err
}

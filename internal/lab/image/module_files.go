package image

import (
	"cmp"
	"os"
	"path/filepath"
	"strings"
)

// A ModuleFile is a module that can be loaded.
type ModuleFile struct {
	// Path may be that of a compressed file. It is below [Kernel.ModuleDir] unless the module is swapped.
	Path    string
	Swapped bool
	// Debug is the file that has its debug information, if any has.
	Debug string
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
		file := files[len(files)-1]
		module := ModuleFile{Path: filepath.Join(k.moduleDir, file)}
		module.Debug = k.debugFile(file, module.Path)
		if swapped := k.swapped[name]; swapped != nil {
			module = ModuleFile{Path: swapped.plain, Swapped: true, Debug: cmp.Or(swapped.unstripped, swapped.plain)}
		}
		for _, file := range files[:len(files)-1] {
			module.Needs = append(module.Needs, ModuleName(file))
		}
		modules[name] = module
	}
	return modules, err
}

// debugDir is where a distribution's packages of debug information go.
const debugDir = "/usr/lib/debug"

func (k *Kernel) debugFile(file, installed string) string {
	if k.BuildDir != "" {
		return filepath.Join(k.BuildDir, strings.TrimPrefix(file, "kernel/"))
	}
	stem, _, _ := strings.Cut(filepath.Join(debugDir, "lib/modules", k.Release, file), ".ko")
	return cmp.Or(firstFile(stem+".ko", stem+".ko.debug"), installed)
}

// Vmlinux is empty unless the kernel's build, or a package of debug information, has left one.
func (k *Kernel) Vmlinux() string {
	if k.BuildDir != "" {
		return firstFile(filepath.Join(k.BuildDir, "vmlinux"))
	}
	return firstFile(filepath.Join(k.moduleDir, "build/vmlinux"), debugDir+"/boot/vmlinux-"+k.Release,
		filepath.Join(debugDir, "lib/modules", k.Release, "vmlinux"))
}

func firstFile(paths ...string) string {
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			return path
		}
	}
	return ""
}

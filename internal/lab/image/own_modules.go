package image

import (
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
)

// A Module is a kernel module that was built apart from its kernel, by the user or by us.
type Module struct {
	Name string
	// Path is as the user gave it.
	Path string
	// SHA256 is that of the module when it is not compressed.
	SHA256 string

	plain, release string
	// unstripped is set if plain lacks its debug information.
	unstripped string
	depends    []string
}

// ReadModules reads what each module says of itself.
func ReadModules(ctx context.Context, paths []string) (modules []*Module, err error) {
	for _, path := range paths {
		module, err := readModule(ctx, path)
		if err != nil {
			return nil, fmt.Errorf("%s is no kernel module: %w", path, err)
		}
		if i := slices.IndexFunc(modules, func(other *Module) bool { return other.Name == module.Name }); i >= 0 {
			return nil, fmt.Errorf("%s and %s are both %s", modules[i].Path, path, module.Name)
		}
		modules = append(modules, module)
	}
	return modules, nil
}

func readModule(ctx context.Context, path string) (*Module, error) {
	plain, err := decompressed(ctx, path)
	if err != nil {
		return nil, err
	}
	file, err := elf.Open(plain)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	var text []byte
	if section := file.Section(".modinfo"); section != nil {
		if text, err = section.Data(); err != nil {
			return nil, err
		}
	}
	info := map[string]string{}
	for entry := range strings.SplitSeq(string(text), "\x00") {
		key, value, _ := strings.Cut(entry, "=")
		info[key] = value
	}
	release, _, _ := strings.Cut(info["vermagic"], " ")
	if info["name"] == "" || release == "" {
		return nil, errors.New("it has no name and vermagic in a .modinfo section")
	}
	depends := strings.FieldsFunc(info["depends"], func(r rune) bool { return r == ',' })
	contents, err := os.ReadFile(plain)
	return &Module{Name: ModuleName(info["name"]), Path: path, SHA256: fmt.Sprintf("%x", sha256.Sum256(contents)),
		plain: plain, release: release, depends: depends}, err
}

// Swap puts modules in place of the kernel's own, or beside them. Of two with one name, the later counts.
func (k *Kernel) Swap(modules []*Module) error {
	k.swapped = map[string]*Module{}
	for _, module := range modules {
		if module.release != k.Release {
			advice := ""
			if k.BuildDir != "" {
				advice = "; build it with: make -C " + k.BuildDir + " M=$PWD"
			}
			return fmt.Errorf("%s is built for Linux %s, and the guest boots %s%s", module.Path, module.release,
				k.Release, advice)
		}
		k.swapped[module.Name] = module
	}
	_, err := k.readModuleIndex()
	return err
}

// applySwaps redoes every module's list, since a user's build may need more than the kernel's.
func (k *Kernel) applySwaps(index moduleIndex) error {
	if len(k.swapped) == 0 {
		return nil
	}
	original := maps.Clone(index)
	for name, module := range k.swapped {
		if files, has := index[name]; has && len(files) == 0 {
			return fmt.Errorf("%s cannot replace %s, which is built into kernel %s", module.Path, name, k.Release)
		}
		original[name] = append(slices.Clone(module.depends), name)
	}
	for _, module := range k.swapped {
		for _, needed := range module.depends {
			if _, has := original[ModuleName(needed)]; !has {
				return fmt.Errorf("%s needs the module %s, which kernel %s lacks; give it with --module too",
					module.Path, needed, k.Release)
			}
		}
	}
	for name := range original {
		index[name] = original.loadOrder(name, map[string]bool{})
	}
	return nil
}

func (index moduleIndex) loadOrder(name string, seen map[string]bool) (files []string) {
	own := index[name]
	if seen[name] || len(own) == 0 {
		return nil
	}
	seen[name] = true
	for _, needed := range own[:len(own)-1] {
		files = append(files, index.loadOrder(ModuleName(needed), seen)...)
	}
	return append(files, own[len(own)-1])
}

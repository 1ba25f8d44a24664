package image

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
)

// moduleIndex gives, for each module, the files to load in order. A module that
// is built in has none.
type moduleIndex map[string][]string

func (k *Kernel) readModuleIndex() (moduleIndex, error) {
	index := moduleIndex{}
	builtin, err := os.ReadFile(filepath.Join(k.moduleDir, "modules.builtin"))
	if err != nil {
		return nil, err
	}
	for path := range strings.FieldsSeq(string(builtin)) {
		index[ModuleName(path)] = nil
	}
	dependencies, err := os.ReadFile(filepath.Join(k.moduleDir, "modules.dep"))
	if err != nil {
		return nil, fmt.Errorf("%w (depmod writes it)", err)
	}
	for line := range strings.Lines(string(dependencies)) {
		if path, needs, ok := strings.Cut(line, ":"); ok {
			files := strings.Fields(needs)
			slices.Reverse(files)
			index[ModuleName(path)] = append(files, path)
		}
	}
	return index, k.applySwaps(index)
}

// ModuleName gives the kernel's own name for a module or its file.
func ModuleName(path string) string {
	name, _, _ := strings.Cut(filepath.Base(path), ".ko")
	return strings.ReplaceAll(name, "-", "_")
}

var decompressors = map[string]string{".xz": "xz", ".zst": "zstd", ".gz": "gzip"}

// plainModule returns the path of an uncompressed copy. Not every kernel can
// decompress a module, and an emulated CPU is slow at it.
func (k *Kernel) plainModule(ctx context.Context, file string) (string, error) {
	if swapped := k.swapped[ModuleName(file)]; swapped != nil {
		return swapped.plain, nil
	}
	return decompressed(ctx, filepath.Join(k.moduleDir, file))
}

func decompressed(ctx context.Context, path string) (string, error) {
	decompressor := decompressors[filepath.Ext(path)]
	if decompressor == "" {
		return path, nil
	}
	packed, err := os.ReadFile(path)
	if err != nil {
		return "", err
	}
	dir, err := CacheDir("modules")
	if err != nil {
		return "", err
	}
	plain := filepath.Join(dir, fmt.Sprintf("%x.ko", sha256.Sum256(packed)))
	if _, err := os.Stat(plain); err == nil {
		return plain, nil
	}
	module, err := tool.Output(ctx, "", decompressor, "--decompress", "--stdout", "--", path)
	if err != nil {
		return "", err
	}
	return plain, renameio.WriteFile(plain, module, 0o644)
}

package srcline

import (
	"debug/elf"
	"slices"
	"strings"
)

// Compare takes the usual build of a module, and the one that counts its lines. Counters make a function larger,
// so about one in eight then has a frame that it otherwise lacks. A build that cannot be read changes no name.
func (t *Table) Compare(usual, counting string) {
	kept := functionsOf(usual)
	for function := range functionsOf(counting) {
		if inlined, seen := t.inlined[function]; len(kept) > 0 {
			t.inlined[function] = !kept[function] && (inlined || !seen)
		}
	}
}

func functionsOf(path string) map[string]bool {
	file, err := elf.Open(path)
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	symbols, _ := file.Symbols()
	functions := map[string]bool{}
	for _, symbol := range symbols {
		if name, _, _ := strings.Cut(symbol.Name, "."); elf.ST_TYPE(symbol.Info) == elf.STT_FUNC {
			functions[name] = true
		}
	}
	return functions
}

// UsualName is what a function on a stack, innermost first, would be called without coverage.
// Known lists go by that name.
func (t *Table) UsualName(function string, stack []string) string {
	if from := slices.Index(stack, function); t != nil && from >= 0 {
		for _, caller := range stack[from:] {
			if inlined, isCounted := t.inlined[caller]; !isCounted {
				break
			} else if !inlined {
				return caller
			}
		}
	}
	return function
}

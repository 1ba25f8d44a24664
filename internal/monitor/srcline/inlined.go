package srcline

import (
	"debug/elf"
	"slices"
	"strings"
)

// Inlined has the functions of the modules that count their lines, and says of each whether the usual build has
// inlined it. Counters make a function larger, so about one in eight then has a frame that it otherwise lacks.
type Inlined map[string]bool

// Compare takes the two builds of a module. One that cannot be read leaves its functions their own names.
func (i Inlined) Compare(usual, counting string) {
	kept := functionsOf(usual)
	for function := range functionsOf(counting) {
		if inlined, seen := i[function]; len(kept) > 0 {
			i[function] = !kept[function] && (inlined || !seen)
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
			if inlined, isCounted := t.Inlined[caller]; !isCounted {
				break
			} else if !inlined {
				return caller
			}
		}
	}
	return function
}

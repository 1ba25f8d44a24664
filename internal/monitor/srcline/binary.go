package srcline

import (
	"context"
	"debug/elf"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/tool"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A binary is read when a frame first names it.
type binary struct {
	file *os.File
	// symbols is nil until then, and elf stays nil if the file is no binary.
	symbols map[string][]elf.Symbol
	elf     *elf.File
}

func (b *binary) read() {
	b.symbols = map[string][]elf.Symbol{}
	file, err := elf.NewFile(b.file)
	if err != nil {
		return
	}
	b.elf = file
	list := file.Symbols
	if file.Type == elf.ET_DYN {
		list = file.DynamicSymbols // A frame of a library has no other.
	}
	symbols, _ := list()
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && int(s.Section) < len(file.Sections) &&
			(!s.HasVersion || !s.VersionIndex.IsHidden()) {
			b.symbols[s.Name] = append(b.symbols[s.Name], s)
		}
	}
}

// locate gives the address of a frame's instruction. In a module, each section has addresses of its own.
func (b *binary) locate(f frame) (section string, address uint64, ok bool) {
	if b == nil {
		return "", 0, false
	} else if b.symbols == nil {
		b.read()
	}
	address = f.offset
	if !f.exact && address > 0 {
		address--
	}
	if f.symbol == "" {
		return "", address, true
	}
	named := b.symbols[f.symbol]
	if len(named) > 1 {
		// Static functions may share a name. The kernel's size includes the padding before the next one.
		const mostPadding = 64
		named = lists.Keep(named, func(s elf.Symbol) bool {
			return address < s.Size && (f.size == 0 || f.size-s.Size < mostPadding)
		})
	}
	if len(named) != 1 {
		return "", 0, false
	}
	if b.elf.Type == elf.ET_REL {
		section = b.elf.Sections[named[0].Section].Name
	}
	return section, named[0].Value + address, true
}

var place = regexp.MustCompile(`^ ?(?:\(inlined by\) |(0x\w+): )(?:(\S+) at (.*):(\d+))?`)

// lines has those of each address. There are none without debug information, or without addr2line.
func (b *binary) lines(ctx context.Context, section string, addresses []string) (all [][]report.SourceLine) {
	argv := []string{"addr2line", "--addresses", "--functions", "--inlines", "--pretty-print",
		fmt.Sprintf("--exe=/proc/%d/fd/%d", os.Getpid(), b.file.Fd())}
	if section != "" {
		argv = append(argv, "--section="+section)
	}
	output, _ := tool.Output(ctx, "", append(argv, addresses...)...)
	for text := range strings.Lines(string(output)) {
		match := place.FindStringSubmatch(text)
		if match == nil {
			continue
		}
		if match[1] != "" && len(all) < len(addresses) {
			all = append(all, nil)
		}
		if line, _ := strconv.Atoi(match[4]); line > 0 && len(all) > 0 {
			all[len(all)-1] = append(all[len(all)-1], report.SourceLine{Function: match[2], File: match[3], Line: line})
		}
	}
	return all
}

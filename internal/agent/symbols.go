package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// kmemleak keeps a stack as addresses, and names them only when it is read. A module that was
// reloaded meanwhile may lie elsewhere, and the names are then those of innocent functions.

// A layout has the address at which each module's code starts.
type layout map[string]uint64

// A pastLayout held until a reload.
type pastLayout struct {
	layout
	untilTicks int64
}

func readLayout() (layout, error) {
	modules, err := os.ReadFile("/proc/modules")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil // The kernel was built without modules.
	}
	return parseLayout(string(modules)), err
}

func parseLayout(modules string) layout {
	starts := layout{}
	for line := range strings.Lines(modules) {
		const addressField = 5
		if fields := strings.Fields(line); len(fields) > addressField {
			starts[fields[0]], _ = strconv.ParseUint(fields[addressField], 0, 64)
		}
	}
	return starts
}

// moduleAt is empty for an address below all modules.
func (l layout) moduleAt(address uint64) (found string) {
	for module, start := range l {
		if start <= address && start > l[found] {
			found = module
		}
	}
	return found
}

type symbol struct {
	address      uint64
	name, module string
	isCode       bool
}

// symbols are those of the modules, by address.
type symbols []symbol

func parseSymbols(kallsyms string) (table symbols) {
	for line := range strings.Lines(kallsyms) {
		if fields := strings.Fields(line); len(fields) == 4 {
			address, _ := strconv.ParseUint(fields[0], 16, 64)
			isCode := strings.EqualFold(fields[1], "t")
			table = append(table, symbol{address, fields[2], strings.Trim(fields[3], "[]"), isCode})
		}
	}
	slices.SortFunc(table, func(a, b symbol) int { return cmp.Compare(a.address, b.address) })
	return table
}

// moduleSymbols reads the table once for each load of the driver.
func (a *agent) moduleSymbols() (symbols, error) {
	if a.symbols != nil {
		return a.symbols, nil
	}
	kallsyms, err := os.ReadFile("/proc/kallsyms")
	if err == nil {
		a.symbols = parseSymbols(string(kallsyms))
	}
	return a.symbols, err
}

// above is the index of the first symbol past an address.
func (table symbols) above(address uint64) int {
	i, _ := slices.BinarySearchFunc(table, address+1, func(s symbol, address uint64) int {
		return cmp.Compare(s.address, address)
	})
	return i
}

func (table symbols) size(s symbol) uint64 {
	return table[min(table.above(s.address), len(table)-1)].address - s.address
}

// A frame has a name, or is a bare address where nothing is loaded now.
var frame = regexp.MustCompile(`(?m)(\S+)\+(0x\w+)/(0x\w+) \[(\w+)\]$| (0x\w{16})$`)

// addressOf undoes the kernel's naming of a frame. It is 0 for a name that the table lacks.
func (table symbols) addressOf(text string) (address uint64) {
	match := frame.FindStringSubmatch(text)
	number := func(i int) uint64 {
		value, _ := strconv.ParseUint(match[i], 0, 64)
		return value
	}
	for _, s := range table {
		// Static functions may share a name, and their sizes then tell them apart.
		if s.name == match[1] && s.module == match[4] && (address == 0 || table.size(s) == number(3)) {
			address = s.address + number(2)
		}
	}
	return cmp.Or(address, number(5))
}

// rename gives a report's frames the names that their addresses had under an earlier layout.
func (table symbols) rename(report string, then, now layout) string {
	return frame.ReplaceAllStringFunc(report, func(text string) string {
		address := table.addressOf(text)
		module := then.moduleAt(address)
		address += now[module] - then[module]
		i := table.above(address) - 1
		if now[module] == then[module] || i < 0 || table[i].module != module {
			return text
		}
		indent := text[:len(text)-len(strings.TrimLeft(text, " "))]
		return fmt.Sprintf("%s%s+%#x/%#x [%s]", indent, table[i].name, address-table[i].address,
			table.size(table[i]), module)
	})
}

// renameFrames fixes the objects that were allocated before a reload which moved a module.
func (a *agent) renameFrames(objects []*agentpb.Unreferenced) error {
	now, err := readLayout()
	if err != nil {
		return err
	}
	a.symbols = nil // A fixture may have loaded modules since.
	for _, object := range objects {
		i := slices.IndexFunc(a.layouts, func(past pastLayout) bool { return object.GetTicks() <= past.untilTicks })
		if i < 0 || maps.Equal(a.layouts[i].layout, now) {
			continue
		}
		table, err := a.moduleSymbols()
		if err != nil {
			return err
		}
		object.Report = table.rename(object.GetReport(), a.layouts[i].layout, now)
	}
	return nil
}

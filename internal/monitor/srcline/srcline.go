// Package srcline gives the frames of a stack their source lines, with binutils' addr2line.
package srcline

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Kernel is the name of vmlinux among the binaries.
const Kernel = ""

// A Table has the binaries of one guest. It is nil where there are none, and then knows no line.
type Table struct {
	ctx      context.Context
	binaries map[string]*binary
	// libraries are the names of those that are no part of the kernel.
	libraries []string
	// copies are the folders that stand for the top of a tree.
	copies []string
	// mutex is for known and the binaries, since guests may run side by side.
	mutex sync.Mutex
	known map[frame][]report.SourceLine
	// inlined has the functions of the modules that count their lines. It says which the usual build has inlined.
	inlined map[string]bool
}

// New returns an empty one.
func New(ctx context.Context, copies ...string) *Table {
	return &Table{ctx: context.WithoutCancel(ctx), binaries: map[string]*binary{}, copies: copies,
		known: map[frame][]report.SourceLine{}, inlined: map[string]bool{}}
}

// Add holds on to a module, or the kernel, so that a later build does not change it. A missing one has no lines.
func (t *Table) Add(name, path string) {
	if file, err := os.Open(path); err == nil {
		t.binaries[name] = &binary{file: file}
	}
}

// AddLibrary is Add for a shared library.
func (t *Table) AddLibrary(path string) {
	name := LibraryName(path)
	t.Add(name, path)
	t.libraries = append(t.libraries, name)
}

// LibraryName is the same for each name of a library's file, such as libmlx5.so.1 and libmlx5-rdmav34.so.
func LibraryName(path string) string {
	name := filepath.Base(path)
	return name[:strings.IndexAny(name+".", "-.")]
}

// Close lets go of the binaries.
func (t *Table) Close() {
	if t == nil {
		return
	}
	for _, b := range t.binaries {
		_ = b.file.Close()
	}
}

// A frame has a symbol, or else an offset in its binary.
type frame struct {
	binary, symbol string
	offset, size   uint64
	// exact is set for an instruction that has trapped. Any other address is the one after a call.
	exact bool
}

var (
	// framePattern matches "queue_init+0x1a3/0x2b0 [acme]", with or without size and module, and "libacme.so+0x1a3".
	framePattern = regexp.MustCompile(`([A-Za-z_][\w.-]*)\+(0x[0-9a-f]+)(?:/(0x[0-9a-f]+))?(?: \[(\w+)[^\]]*\])?`)
	trapped      = regexp.MustCompile(`RIP: 0010:|WARNING: .*at |#0 `)
)

// frameIn finds the one that a line of text names, and returns its own text too.
func frameIn(line string) (f frame, text string) {
	matches := framePattern.FindAllStringSubmatch(line, -1)
	// A question mark is for a leftover on the stack.
	if len(matches) == 0 || strings.Contains(line, "? "+matches[0][0]) {
		return frame{}, ""
	}
	// Of a race's two places, each has a stack of its own further down.
	match := matches[0]
	f = frame{symbol: match[1], binary: match[4], exact: trapped.MatchString(line)}
	f.offset, _ = strconv.ParseUint(match[2], 0, 64)
	f.size, _ = strconv.ParseUint(match[3], 0, 64)
	if strings.Contains(f.symbol, ".so") {
		f.binary, f.symbol = LibraryName(f.symbol), ""
	}
	return f, match[0]
}

// Lookup gives the lines of each frame in the texts that has any, innermost first.
func (t *Table) Lookup(texts ...string) (found report.SourceLines) {
	if t == nil {
		return nil
	}
	frames := map[string]frame{}
	for line := range strings.Lines(strings.Join(texts, "\n")) {
		// A heading may name the place of the first frame, and know more of it.
		if f, text := frameIn(line); text != "" && !frames[text].exact {
			frames[text] = f
		}
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.resolve(frames)
	for text, f := range frames {
		if len(t.known[f]) > 0 {
			if found == nil {
				found = report.SourceLines{}
			}
			found[text] = t.known[f]
		}
	}
	return found
}

// Functions names those of each frame in a text whose lines are known, innermost first.
func (t *Table) Functions(text string) (names []string) {
	lines := t.Lookup(text)
	for line := range strings.Lines(text) {
		_, frame := frameIn(line)
		for _, source := range lines[frame] {
			names = append(names, source.Function)
		}
	}
	return names
}

// Annotate ends each line that has a frame with its source.
func (t *Table) Annotate(text string) string { return Annotate(text, t.Lookup(text)) }

// Annotate is [Table.Annotate] with lines that have been looked up.
func Annotate(text string, lines report.SourceLines) string {
	if len(lines) == 0 {
		return text
	}
	parts := strings.Split(text, "\n")
	for i, line := range parts {
		if _, frame := frameIn(line); lines[frame] != nil {
			parts[i] = strings.TrimRight(line, " \r") + lines.Describe(frame)
		}
	}
	return strings.Join(parts, "\n")
}

// resolve starts addr2line once for each section that has new frames.
func (t *Table) resolve(frames map[string]frame) {
	type section struct {
		*binary
		name string
	}
	asked, addresses := map[section][]frame{}, map[section][]string{}
	for _, f := range frames {
		if _, seen := t.known[f]; seen {
			continue
		}
		t.known[f] = nil
		names := []string{f.binary}
		if f.binary == Kernel && f.size == 0 {
			names = slices.Concat(t.libraries, names)
		}
		for _, name := range names {
			if within, address, ok := t.binaries[name].locate(f); ok {
				s := section{t.binaries[name], within}
				asked[s], addresses[s] = append(asked[s], f), append(addresses[s], fmt.Sprintf("%#x", address))
				break
			}
		}
	}
	for s, frames := range asked {
		for i, lines := range s.lines(t.ctx, s.name, addresses[s]) {
			for j := range lines {
				lines[j].File = t.inTree(lines[j].File)
			}
			t.known[frames[i]] = lines
		}
	}
}

func (t *Table) inTree(file string) string {
	// rdma-core's public headers are links.
	if resolved, err := filepath.EvalSymlinks(file); err == nil && filepath.IsAbs(file) {
		file = resolved
	}
	for _, dir := range t.copies {
		if name, within := strings.CutPrefix(file, dir+"/"); within {
			return name
		}
	}
	return filepath.Clean(file)
}

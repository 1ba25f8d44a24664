package srcline

import (
	"debug/elf"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Each function ends with its one call, so the address after that is the function's end.
const source = `void stop(int) __attribute__((noreturn));
static inline __attribute__((always_inline)) void helper(void)
{
	stop(1);
}
void acme_post(void)
{
	helper();
}
__attribute__((section(".init.text"))) void acme_init(void)
{
	stop(2);
}
`

func TestFramesGetTheirLinesInAModuleAndALibrary(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(dir+"/acme.c", []byte(source), 0o644)).To(Succeed())
	build := func(name string, flags ...string) map[string]elf.Symbol {
		gcc := exec.CommandContext(t.Context(), "gcc", append(flags, "-O2", "-g1", "-o", name, "acme.c")...)
		gcc.Dir = dir
		g.Expect(gcc.CombinedOutput()).To(BeEmpty())
		file, err := elf.Open(dir + "/" + name)
		g.Expect(err).NotTo(HaveOccurred())
		defer func() { _ = file.Close() }()
		symbols, _ := file.Symbols()
		named := map[string]elf.Symbol{}
		for _, symbol := range symbols {
			named[symbol.Name] = symbol
		}
		return named
	}
	module, library := build("acme.ko", "-c"), build("libacme.so.1", "-shared", "-fPIC")
	table := New(t.Context(), dir)
	defer table.Close()
	table.Add("acme", dir+"/acme.ko")
	table.Add("text", dir+"/acme.c")
	table.AddLibrary(dir + "/libacme.so.1")
	g.Expect(os.Remove(dir+"/acme.ko")).To(Succeed(), "as a later build does")

	post, initial, shared := module["acme_post"].Size, module["acme_init"].Size, library["acme_post"]
	const inlined = " acme.c:4 (helper), inlined at acme.c:8"
	for text, wanted := range map[string]string{
		fmt.Sprintf("[    1.000000]  acme_post+%#x/0x10 [acme]", post):         inlined,
		fmt.Sprintf("  acme_init+%#x [acme 0123abcd]", initial):                " acme.c:12",
		fmt.Sprintf("acme_post+%#x", shared.Size):                              inlined,
		fmt.Sprintf("  #1 libacme-rdmav34.so+%#x", shared.Value+shared.Size):   inlined + " (acme_post)",
		fmt.Sprintf("RIP: 0010:acme_post+%#x/0x10 [acme]", post):               "",
		fmt.Sprintf(" ? acme_post+%#x/0x10 [acme]", post):                      "",
		"acme_gone+0x4/0x10 [acme]\nacme_post+0x4 [text]\nacme_post+0x4 [not]": "",
	} {
		g.Expect(strings.TrimPrefix(table.Annotate(text+"\nnext"), text)).To(Equal(wanted+"\nnext"), text)
	}
	frame := fmt.Sprintf("acme_post+%#x [acme]", post)
	g.Expect(table.Lookup(frame)).To(Equal(report.SourceLines{frame: {
		{Function: "helper", File: "acme.c", Line: 4}, {Function: "acme_post", File: "acme.c", Line: 8}}}))
	g.Expect(table.Functions(frame)).To(Equal([]string{"helper", "acme_post"}))
	g.Expect((*Table)(nil).Annotate(frame)).To(Equal(frame))
}

func TestAFunctionThatOnlyCoverageKeepsApartHasItsCallersName(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.WriteFile(dir+"/acme.c", []byte(`void stop(void);
		static void inner(void) { stop(); }
		static void outer(void) { inner(); }
		void acme_post(void) { outer(); }`), 0o644)).To(Succeed())
	for _, level := range []string{"0", "2"} {
		g.Expect(exec.CommandContext(t.Context(), "gcc", "-c", "-O"+level, "-o", dir+"/"+level, dir+"/acme.c").
			CombinedOutput()).To(BeEmpty())
	}
	table := New(t.Context())
	stack := []string{"stop", "inner", "outer", "acme_post", "ioctl"}
	table.Compare(dir+"/gone", dir+"/0")
	g.Expect(table.UsualName("inner", stack)).To(Equal("inner"))

	table.Compare(dir+"/2", dir+"/0")
	for function, name := range map[string]string{"stop": "stop", "inner": "acme_post", "": ""} {
		g.Expect(table.UsualName(function, stack)).To(Equal(name))
	}
	// A patch may add a function that is called through a pointer.
	g.Expect(table.UsualName("inner", []string{"inner", "process_one_work", "acme_post"})).To(Equal("inner"))
}

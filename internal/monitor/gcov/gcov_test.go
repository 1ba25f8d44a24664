package gcov

import (
	"os"
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"
)

const imageBase, moduleBase = 0xffffffff80000000, 0xffffffffa0000000

// machine has the kernel's image in a huge page, and a module in two small ones that lie in RAM in the other order.
func machine() (Kernel, []byte) {
	ram := make([]byte, 12*pageBytes)
	put := func(address uint64, values ...uint64) {
		for i, value := range values {
			little.PutUint64(ram[address+8*uint64(i):], value)
		}
	}
	const top, upper, middle, lower = 0x1000, 0x2000, 0x3000, 0x4000
	const head, node, loaded, saved = 0x5000, 0x5100, 0x6000, 0x7000
	put(top+511*8, upper|1)
	put(upper+510*8, middle|1)
	put(middle, 1<<7|1)
	put(middle+256*8, lower|1)
	put(lower, 0xa000|1, 0x9000|1)
	put(head, imageBase+node+nodeLink)
	put(node+nodeLink, imageBase+head, 0, 0, imageBase+node+0x100, imageBase+saved, 0, 0, 1)
	put(node+0x100, imageBase+loaded)
	copy(ram[0x8000:], "/acme.gcda")
	for info, counters := range map[uint64]uint64{loaded: moduleBase + pageBytes - 8, saved: imageBase + 0x8100} {
		put(info+infoStamp, 77, imageBase+0x8000, 1, 0, 0, 0, 0, 0, 0, 0, 1, imageBase+info+0x100)
		put(info+0x100, imageBase+info+0x200)
		put(info+0x200+functionIdent, 9, 0, 2, counters)
	}
	put(0x8100, 5, 6)
	put(0xb000-8, 1)
	put(0x9000, 2)
	return Kernel{PageTable: imageBase + top, Nodes: imageBase + head}, ram
}

func readFrom(k Kernel, ram []byte) ([]Sample, error) {
	return k.Read(func(address uint64, length int) []byte { return Slice(ram, address, length) })
}

func TestAKernelGivesItsLoadedAndItsUnloadedCounters(t *testing.T) {
	g := NewWithT(t)
	kernel, ram := machine()
	g.Expect(readFrom(kernel, ram)).To(Equal([]Sample{
		{"/acme.gcda", 77, Counters{{5, 6}}, []uint32{9}}, {"/acme.gcda", 77, Counters{{1, 2}}, []uint32{9}}}))
	clear(ram[0x4008:0x4010])
	g.Expect(readFrom(kernel, ram)).Error().To(MatchError(errUnreadable))
}

func FuzzADamagedKernelIsReadOrRefused(f *testing.F) {
	f.Add(uint16(0x5120), uint64(imageBase+0x5120))
	f.Add(uint16(0x6060), uint64(1<<31))
	f.Fuzz(func(t *testing.T, place uint16, value uint64) {
		kernel, ram := machine()
		copy(ram[int(place)%len(ram):], little.AppendUint64(nil, value))
		if samples, err := readFrom(kernel, ram); err != nil && samples != nil {
			t.Errorf("%d samples beside %v", len(samples), err)
		}
	})
}

func compile(tb testing.TB) (dir string, notes []byte) {
	tb.Helper()
	g, dir := NewWithT(tb), tb.TempDir()
	g.Expect(os.WriteFile(dir+"/a.c", []byte("\nint f(int n)\n{\n\treturn n;\n}\n"), 0o644)).To(Succeed())
	gcc := exec.CommandContext(tb.Context(), "gcc", "--coverage", "-c", "a.c")
	gcc.Dir = dir
	g.Expect(gcc.CombinedOutput()).To(BeEmpty())
	notes, err := os.ReadFile(dir + "/a.gcno")
	g.Expect(err).NotTo(HaveOccurred())
	return dir, notes
}

func TestNotesNameTheirFunctionsAndRefuseAnotherBuild(t *testing.T) {
	g := NewWithT(t)
	dir, data := compile(t)
	notes, err := ParseNotes(data)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(notes.Functions).To(HaveExactElements(
		And(HaveField("Name", "f"), HaveField("File", dir+"/a.c"), HaveField("First", 2), HaveField("Last", 5))))
	sample := Sample{Stamp: notes.Stamp, Counters: Counters{{3}},
		idents: []uint32{little.Uint32(notes.Functions[0].key)}}
	g.Expect(notes.Add(Counters{{4}}, sample)).To(Equal(Counters{{7}}))
	sample.Stamp++
	g.Expect(notes.Add(nil, sample)).Error().To(MatchError(ContainSubstring("another build")))
	g.Expect(ParseNotes(data[:len(data)-1])).Error().To(MatchError(ContainSubstring("cut short")))
}

func FuzzNotesAreParsedOrRefused(f *testing.F) {
	_, data := compile(f)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		if notes, err := ParseNotes(data); err == nil && len(notes.Functions) > len(data)/8 {
			t.Errorf("%d functions in %d bytes", len(notes.Functions), len(data))
		}
	})
}

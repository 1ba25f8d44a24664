package settings

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestMemoryIsReadAsQEMUReadsIt(t *testing.T) {
	g := NewWithT(t)
	for text, mebibytes := range map[string]int{"1024": 1024, "1G": 1024, "1.5g": 1536, "300M": 300, "1GiB": 1024,
		"262144k": 256} {
		g.Expect(parse(t, "--memory", text).GuestOptions.MemoryMiB).To(Equal(mebibytes), text)
	}
	for text, says := range map[string]string{"": "such as 2G", "-1G": "such as 2G", "1G,slots=2": "such as 2G",
		"2": "at least 192M", "900T": "this machine has only", strings.Repeat("9", 400): "this machine has only"} {
		g.Expect(new(Where).setMemory(text)).To(MatchError(ContainSubstring(says)), text)
	}
}

func TestACommandLineThatCouldNotWorkIsRefused(t *testing.T) {
	for text, says := range map[string]string{"a\nb": "line breaks", strings.Repeat("a", 2000): "has room for",
		`a="b`: "not closed", "quiet rdinit=/bin/sh": "agent"} {
		NewWithT(t).Expect(new(Where).addToCommandLine(text)).To(MatchError(ContainSubstring(says)))
	}
}

func TestOneRealFolderIsWritable(t *testing.T) {
	g := NewWithT(t)
	for text, says := range map[string]string{"": "no such file", "/bin/sh": "no folder", "/": "its own",
		"/proc/sys": "its own"} {
		g.Expect(new(Where).setWritable(text)).To(MatchError(ContainSubstring(says)), text)
	}
	dir, err := filepath.EvalSymlinks(t.TempDir())
	g.Expect(os.Symlink(".", dir+"/link"), err).To(Succeed())
	var w Where
	g.Expect(w.setWritable(dir + "/link")).To(Succeed())
	g.Expect(w.GuestOptions.WritableDir).To(Equal(dir))
	g.Expect(w.setWritable(dir)).To(MatchError(ContainSubstring("only one")))
}

func TestAGuestsOptionsAreInEachRerunAndNeedAGuest(t *testing.T) {
	g := NewWithT(t)
	s := parse(t, "--target=vm", "--memory=1G", "--append=a", "--append=b c")
	g.Expect(s.Check(1)).To(Succeed())
	g.Expect(s.Words(VM)).To(ContainElements("--memory", "1024M", "--append", "a b c"))
	g.Expect(s.ReplayWords(VM)).To(HaveExactElements("--append", "a b c", "--memory", "1024M"))
	g.Expect(s.Words(Model)).NotTo(ContainElement("--memory"))
	g.Expect(parse(t, "--memory=1G").Check(1)).To(MatchError(ContainSubstring("--memory goes with --target vm")))
}

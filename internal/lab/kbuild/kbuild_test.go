package kbuild

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	. "github.com/onsi/gomega"
)

// A toy tree has the kernel's targets, and two files to compile.
var toy = map[string]string{
	"Makefile": `tinyconfig: ; @echo tiny > .config
olddefconfig: ; @echo once >> configured
bzImage: a.o b.o ; @cat $^ > $@
modules: ;
modules_install: ; @mkdir -p $(INSTALL_MOD_PATH)/lib/modules/1
%.o: %.c
	@echo "  CC      $@"; gcc -Wall -c $< && touch .$@.cmd
`,
	"Kconfig": "", "arch/x86/Kconfig": "", "scripts/kconfig/merge_config.sh": `cat "$3" >> "$2"`,
	"a.c": "static int unused;\n", "b.c": "int b;\n",
}

type bench struct {
	*WithT
	t        *testing.T
	tree     string
	buildDir Dir
}

func newBench(t *testing.T) bench {
	t.Helper()
	t.Parallel()
	files := fstest.MapFS{}
	for name, text := range toy {
		files[name] = &fstest.MapFile{Data: []byte(text)}
	}
	b := bench{NewWithT(t), t, t.TempDir() + "/my tree", Dir(t.TempDir())}
	b.Expect(os.CopyFS(b.tree, files)).To(Succeed())
	b.Expect(IsTree(b.tree)).To(BeTrue())
	return b
}

func (b bench) write(name, text string) {
	path := filepath.Join(b.tree, name)
	b.Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))).To(Succeed())
}

// build returns the files that were compiled.
func (b bench) build() (compiled []string, err error) {
	var progress strings.Builder
	job, err := b.buildDir.Enter(b.t.Context(), &progress)
	b.Expect(err).NotTo(HaveOccurred())
	defer job.Close()
	b.Expect(job.Mirror(b.t.Context(), b.tree)).To(Succeed())
	err = job.Build(b.t.Context(), Instruments{})
	for line := range strings.Lines(progress.String()) {
		if name, ok := strings.CutPrefix(strings.TrimSpace(line), "compiling "); ok {
			compiled = append(compiled, name)
		}
	}
	return compiled, err
}

func (b bench) stateOfTree() map[string]time.Time {
	state := map[string]time.Time{}
	b.Expect(filepath.Walk(b.tree, func(path string, info fs.FileInfo, err error) error {
		state[path] = info.ModTime()
		return err
	})).To(Succeed())
	return state
}

func TestOnlyWhatDiffersIsCompiledAndTheTreeStaysAsItIs(t *testing.T) {
	b := newBench(t)
	before := b.stateOfTree()
	b.Expect(b.build()).To(ConsistOf("a.o", "b.o"))
	b.Expect(b.stateOfTree()).To(Equal(before))
	b.Expect(b.buildDir.Built(Instruments{})).To(BeTrue())
	b.Expect(os.ReadFile(b.buildDir.Source() + "/.config")).To(ContainSubstring("CONFIG_KASAN=y"))

	b.write("a.c", toy["a.c"])
	b.Expect(b.build()).To(BeEmpty())

	// An edit that keeps the size and the time, as a restore from a backup may.
	path := filepath.Join(b.tree, "b.c")
	b.write("b.c", "int c;\n")
	b.Expect(os.Chtimes(path, before[path], before[path])).To(Succeed())
	b.Expect(b.build()).To(ConsistOf("b.o"))
	b.Expect(os.ReadFile(b.buildDir.Source() + "/configured")).To(BeEquivalentTo("once\n"))

	b.write("arch/x86/Kconfig", "config NEW\n")
	b.Expect(b.build()).To(BeEmpty())
	b.Expect(os.ReadFile(b.buildDir.Source() + "/configured")).To(BeEquivalentTo("once\nonce\n"))
}

func TestTheTreesOwnBuildsAreLeftOut(t *testing.T) {
	b := newBench(t)
	leftOut := []string{".git/HEAD", "include/config/auto.conf", "arch/x86/include/generated/x.h", "vmlinux",
		"out/.config", "out/source", "out/x.h"}
	for _, name := range append(leftOut, "a.o", ".a.o.cmd", ".config", "gone.h") {
		b.write(name, "theirs")
	}
	b.Expect(b.build()).To(ConsistOf("a.o", "b.o"))
	for _, name := range leftOut {
		b.Expect(filepath.Join(b.buildDir.Source(), name)).NotTo(BeAnExistingFile())
	}
	b.Expect(b.buildDir.Source() + "/gone.h").To(BeARegularFile())
	b.Expect(os.Remove(b.tree + "/gone.h")).To(Succeed())
	b.Expect(b.build()).To(BeEmpty())
	b.Expect(b.buildDir.Source() + "/gone.h").NotTo(BeAnExistingFile())
}

func TestACompileErrorIsShownAndLeavesNoOldKernel(t *testing.T) {
	b := newBench(t)
	b.Expect(b.build()).To(HaveLen(2))
	b.write("b.c", "int b = undeclared;\n")
	_, err := b.build()
	b.Expect(err).
		To(MatchError(And(HavePrefix("the kernel does not compile"), ContainSubstring("b.c:1:9: error: 'undeclared'"))))
	b.Expect(b.buildDir.Built(Instruments{})).To(BeFalse())
	b.Expect(b.buildDir.Root()).NotTo(BeADirectory())

	b.write("b.c", toy["b.c"])
	b.Expect(b.build()).To(ConsistOf("b.o"))
}

func TestABuildThatWasKilledRedoesOnlyWhatItHadHalfWritten(t *testing.T) {
	b := newBench(t)
	b.Expect(b.build()).To(HaveLen(2))
	object, later := b.buildDir.Source()+"/b.o", time.Now().Add(time.Minute)
	b.Expect(errors.Join(os.Truncate(object, 10), os.Chtimes(object, later, later))).To(Succeed())
	b.Expect(forgetHalfMade(b.buildDir.Source())).To(Succeed())
	// Kbuild remakes a product that has no record.
	b.Expect(recordOf(object)).NotTo(BeAnExistingFile())
	b.Expect(recordOf(b.buildDir.Source() + "/a.o")).To(BeARegularFile())
}

// onWrite calls itself whenever there is progress.
type onWrite func(text string)

func (f onWrite) Write(text []byte) (int, error) { f(string(text)); return len(text), nil }

func TestASecondRunSaysThatItWaitsAndCanGiveUp(t *testing.T) {
	b := newBench(t)
	first, err := b.buildDir.Enter(t.Context(), io.Discard)
	b.Expect(err).NotTo(HaveOccurred())
	interrupted, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	b.Expect(b.buildDir.Enter(interrupted, onWrite(func(string) { interrupt() }))).Error().
		To(MatchError(context.Canceled))

	var said string
	second, err := b.buildDir.Enter(t.Context(), onWrite(func(text string) { said = text; first.Close() }))
	b.Expect(err).NotTo(HaveOccurred())
	b.Expect(said).To(HavePrefix("Waiting for another run"))
	second.Close()
}

func TestADiagnosisBeginsNearTheFirstError(t *testing.T) {
	complaints := strings.Repeat("old.c:1: warning: unused\n", 100) +
		"a.c: In function 'f':\na.c:3:1: error: expected ';'\nmake[2]: *** [Makefile:9: a.o] Error 1\n"
	NewWithT(t).Expect(diagnosis(complaints)).
		To(Equal("old.c:1: warning: unused\na.c: In function 'f':\na.c:3:1: error: expected ';'"))
}

package cli_test

import (
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// movedAside gives the files in the folder that the last command says the earlier ones went to.
func (f *folder) movedAside() map[string]string {
	f.t.Helper()
	said := regexp.MustCompile(`The earlier files of out are now in (.*)`).FindStringSubmatch(f.output)
	f.Expect(said).NotTo(BeNil(), "no line says where the earlier files are")
	return f.files(said[1])
}

func TestTheNextCommandMovesAReplayAsideWhereItsRerunFindsIt(t *testing.T) {
	t.Parallel()
	f := rdmacheck(t, 1, findingStress)
	rerun := f.report().Results[0].Failure.Rerun
	before := f.run(1, "replay out/replay-1.json --repeat 1 --shrink --shrink-time 1ns").files("out")
	f.Expect(before).To(And(HaveKey("replay-1.json"), HaveKey("replay-1.min.json")))

	f.Expect(f.run(0, passingRun).movedAside()).To(Equal(before))
	f.Expect(f.files("out")).To(HaveLen(4))
	f.run(1, rerun+" --repeat 1", "Hit rate: 1 of 1")
}

func TestAReproducerIsMovedAsideAndNotOverwritten(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	f.write("out/bug.json",
		`{"format": "rdmacheck-replay", "version": 1, "finding": {"kind": "leak", "title": "leak: qp"},
		"stack": {"plugin": "acme", "target": "model"},
		"steps": [{"process": "spec", "op": {"handle": 1, "open": {}}}]}`)
	const emit = "replay out/bug.json --repeat 1 --emit-c"
	edited := f.run(0, emit).file("out/bug-repro/repro.c") + "// my change"
	f.write("out/bug-repro/repro.c", edited)
	f.Expect(f.run(0, emit).movedAside()).To(HaveKeyWithValue("bug-repro/repro.c", edited))
}

func TestARerunRunsItsSpecAloneAndKeepsTheEvidenceThatPrintedIt(t *testing.T) {
	t.Parallel()
	f := rdmacheck(t, 1, failingRun)
	before, first := f.files("out"), f.report()
	f.Expect(before).To(HaveKey("failure-003.txt"))
	f.Expect(f.run(1, first.Results[1].Failure.Rerun).movedAside()).To(Equal(before))
	f.Expect(outcomes(f.report())).To(Equal(outcomes(first)[1:2]))
}

func TestAUsersOwnFilesAreNeverTouched(t *testing.T) {
	t.Parallel()
	f := newFolder(t)
	for _, name := range []string{"summary.md", "report.json", "junit.xml", "failure-2024.txt", "replay-7.json"} {
		f.write(name, "mine")
	}
	before, parts := f.files("."), stored+"/part-1 "+stored+"/part-2"
	for _, words := range []string{passingRun, "report merge " + parts, "report html " + parts} {
		f.run(2, words+" --out .", "summary.md", "which rdmacheck did not write")
		f.Expect(f.files(".")).To(Equal(before))
	}
}

func TestNoFileSaysConformsUnlessTheCommandExits0(t *testing.T) {
	slow(t)
	f := newFolder(t)
	for words, status := range map[string]int{
		failingRun: 1, passingRun + " --spec nosuch": 3, passingRun + " --known absent.yaml": 2,
		"report merge absent": 2, "run --suite extra --fault none --require xrc": 1,
	} {
		before := f.run(0, passingRun+" --plugin beta").files("out")
		f.Expect(before["beta/summary.md"]).To(ContainSubstring("Conforms"))
		f.Expect(f.run(status, words).movedAside()).To(Equal(before))
		for name, text := range f.files("out") {
			f.Expect(strings.Contains(text, "Conforms")).To(BeFalse(), name)
		}
	}
}

func TestAFolderWithNoHiddenFilesIsStillKnownAsOurs(t *testing.T) {
	t.Parallel()
	files, f := rdmacheck(t, 0, passingRun+" --plugin beta").files("out"), newFolder(t)
	for name, text := range files {
		f.write("out/"+name, text)
	}
	f.Expect(f.run(0, passingRun).movedAside()).To(Equal(files))
	f.Expect(f.out() + "/beta").NotTo(BeADirectory())
	f.Expect(f.run(0, "report html out").file("out/summary.md")).
		To(And(ContainSubstring("acme"), Not(ContainSubstring("beta"))))
}

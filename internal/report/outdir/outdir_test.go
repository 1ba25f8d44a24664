package outdir

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const (
	report = "{\n  \"schema\": 1,\n  \"version\": \"1\",\n  \"command\": \"run\",\n  \"plugin\": \"acme\",\n  " +
		"\"target\": \"ssh://a\",\n"
	replay  = "{\n  \"format\": \"rdmacheck-replay\",\n"
	summary = "## ✅ rdmacheck: Conforms\n"
	program = "// a title\n//\n// Found by rdmacheck.\n"
)

type tree = map[string]string

func plant(t *testing.T, dir string, files tree) string {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(dir, name)
		NewWithT(t).Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
		NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
	}
	return dir
}

// visible gives the files that are not hidden below dir.
func visible(t *testing.T, dir string) tree {
	t.Helper()
	files := tree{}
	NewWithT(t).Expect(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && !strings.Contains("/"+name, "/.") {
			files[name] = string(head(filepath.Join(dir, name)))
		}
		return err
	})).To(Succeed())
	return files
}

func aside(t *testing.T, dir string) (trees []tree) {
	t.Helper()
	folders, _ := filepath.Glob(dir + "/.earlier/*")
	for _, folder := range folders {
		trees = append(trees, visible(t, folder))
	}
	return trees
}

func open(t *testing.T, dir string) *Folder {
	folder := New(dir, io.Discard)
	t.Cleanup(folder.Release)
	return folder
}

func TestOnlyWhatTheLastCommandLeftIsMoved(t *testing.T) {
	g := NewWithT(t)
	ours := tree{
		"summary.md": summary, "report.json": report, "acme/report.json": report, "acme-ssh/report.json": report,
		"acme/replay-1.json": replay,
		"replay-2.min.json":  replay, "replay-2-repro/repro.c": program, "replay-2-repro/config": "y",
		"failure-001.txt": "FAIL SRQ-1 a [none] round 2\n  rule        b\n", "failure-001.pcap": "packets",
	}
	theirs := tree{"notes.txt": "a", "acme/notes.txt": "b", "kept/report.json": report, "bug.json": replay,
		"replay-2-repro/repro": "c", "replay-3.min.json": "d"}
	dir := plant(t, plant(t, t.TempDir(), ours), theirs)
	g.Expect(open(t, dir).Claim(nil)).To(Succeed())
	g.Expect(visible(t, dir)).To(Equal(theirs))
	g.Expect(aside(t, dir)).To(ConsistOf(ours))
}

func TestAFileThatIsNotOursRefusesTheFolder(t *testing.T) {
	for name, text := range map[string]string{
		"summary.md": "## My notes on rdmacheck: a", "report.json": `{"schema": 1}`,
		"report.html": "<!doctype html>\n<title>a</title>", "replay-7.json": "{}",
		"junit.xml": "<?xml version=\"1.0\"?>\n<testsuites>\n<testsuite/>", "failure-2024.txt": "FAIL a [b]\n",
		"failure-001.pcap": "packets", "report.json/a": report,
	} {
		g, files := NewWithT(t), tree{name: text, "replay-1.json": replay}
		dir := plant(t, t.TempDir(), files)
		folder := open(t, dir)
		g.Expect(folder.Claim(nil)).To(MatchError(ContainSubstring("which rdmacheck did not write")), name)
		folder.Release()
		g.Expect(visible(t, dir)).To(Equal(files))
		g.Expect(os.ReadDir(dir)).To(HaveLen(2))
	}
}

func TestAFolderHasOneCommandAtATime(t *testing.T) {
	g, dir, inUse := NewWithT(t), t.TempDir(), MatchError(ContainSubstring("is in use"))
	first := open(t, dir)
	g.Expect(first.Claim([]string{dir + "/acme"})).To(Succeed())
	g.Expect(open(t, dir).Clear()).To(inUse)
	g.Expect(open(t, dir).ClaimPage(nil)).To(inUse)
	g.Expect(open(t, dir+"/acme").Claim(nil)).To(inUse)

	nested, shrinking := open(t, dir+"/clean"), open(t, dir)
	g.Expect(nested.Claim(nil)).To(Succeed())
	g.Expect(nested.Write(File{dir + "/clean/report.json", []byte(report)})).To(Succeed())
	g.Expect(shrinking.ClaimBeside("", "replay-1", true, true)).To(Succeed())
	g.Expect(open(t, dir).ClaimBeside("", "replay-1", true, false)).To(inUse)
	first.Release()

	second := open(t, dir)
	g.Expect(second.Claim(nil)).To(inUse)
	second.Release()
	shrinking.Release()
	g.Expect(second.Claim(nil)).To(Succeed())
	g.Expect(second.Claim([]string{dir + "/clean"})).To(inUse)
	g.Expect(visible(t, dir)).To(HaveKey("clean/report.json"))
	g.Expect(dir + "/acme").NotTo(BeADirectory())
}

func TestTheOutOfAnotherCommandStaysEvenIfItIsNamedForItsPlugin(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	other := open(t, dir+"/acme")
	g.Expect(other.Claim(nil)).To(Succeed())
	g.Expect(other.Write(File{dir + "/acme/report.json", []byte(report)})).To(Succeed())
	other.Release()
	g.Expect(open(t, dir).Claim(nil)).To(Succeed())
	g.Expect(visible(t, dir)).To(HaveKey("acme/report.json"))
}

func TestEachRunsFileIsFoundByTheRunsName(t *testing.T) {
	for _, part := range []string{"", "/acme"} {
		g, dir, texts := NewWithT(t), t.TempDir(), map[string]string{}
		path := dir + part + "/replay-1.json"
		for _, text := range []string{replay + "a", replay + "b", replay + "c"} {
			folder := open(t, dir)
			g.Expect(folder.Claim([]string{dir + part})).To(Succeed())
			g.Expect(folder.Write(File{path, []byte(text)})).To(Succeed())
			folder.Release()
			texts[folder.Name] = text
		}
		g.Expect(texts).To(HaveLen(3))
		for name, text := range texts {
			found, err := Find(path, name)
			g.Expect(head(found), err).To(BeEquivalentTo(text))
		}
		g.Expect(Find(path, "1")).Error().To(MatchError(ContainSubstring("is not of the run 1")))
	}
}

func TestAPageKeepsTheReportsThatItIsOfAndNoOthers(t *testing.T) {
	g, files := NewWithT(t), tree{"summary.md": summary, "acme/report.json": report}
	dir := plant(t, t.TempDir(), files)
	folder := open(t, dir)
	g.Expect(folder.Clear(dir + "/acme")).To(MatchError(ContainSubstring("would replace")))
	folder.Release()
	g.Expect(folder.ClaimPage([]string{dir})).To(Succeed())
	folder.Release()
	g.Expect(visible(t, dir)).To(Equal(tree{"acme/report.json": report}))
	g.Expect(folder.ClaimPage([]string{t.TempDir()})).To(Succeed())
	g.Expect(aside(t, dir)).To(ConsistOf(tree{"summary.md": summary}, tree{"acme/report.json": report}))
}

func TestAReplayMovesWhatItWouldOverwriteButNotItsInput(t *testing.T) {
	g := NewWithT(t)
	dir := plant(t, t.TempDir(),
		tree{"a.min.json": replay, "a-repro/repro.c": program, "b.min.json": replay, "c-repro/config": "mine"})
	g.Expect(open(t, dir).ClaimBeside(dir+"/a.json", "a", true, true)).To(Succeed())
	g.Expect(open(t, dir).ClaimBeside(dir+"/b.min.json", "b", true, true)).To(Succeed())
	g.Expect(open(t, dir).ClaimBeside(dir+"/c.json", "c", true, true)).
		To(MatchError(ContainSubstring("c-repro/config, which rdmacheck did not write")))
	g.Expect(visible(t, dir)).To(Equal(tree{"b.min.json": replay, "c-repro/config": "mine"}))
	g.Expect(aside(t, dir)).To(ConsistOf(tree{"a.min.json": replay, "a-repro/repro.c": program}))
}

func TestAWriteIsWholeOrNothingAndSparesAFileThatCameMeanwhile(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	folder := open(t, dir)
	g.Expect(folder.Write(File{dir + "/a", []byte("old")})).To(Succeed())
	plant(t, dir, tree{"b": "mine"})
	g.Expect(folder.Write(File{dir + "/a", []byte("new")}, File{dir + "/b", []byte("new")})).
		To(MatchError(ContainSubstring("by another program")))
	g.Expect(visible(t, dir)).To(Equal(tree{"a": "old", "b": "mine"}))
	g.Expect(os.ReadDir(dir)).To(HaveLen(2))
}

package page_test

import (
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
)

const stored = "../report/testdata/schema-1"

func TestReportHTMLNamesWhatIsWrongWithItsInput(t *testing.T) {
	g := NewWithT(t)
	data, err := os.ReadFile(stored + "/run/report.json")
	g.Expect(err).NotTo(HaveOccurred())
	file := func(text string) string {
		path := filepath.Join(t.TempDir(), "report.json")
		g.Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
		return path
	}
	for says, paths := range map[string][]string{
		"requires at least 1 arg": nil,
		"no such file":            {"nowhere"},
		"has no report.json":      {t.TempDir()},
		"it is truncated":         {file(string(data[:len(data)/2]))},
		"it is not a report":      {file("<html>")},
		"names no plugin":         {file(`{"schema": 1}`)},
		"schema 2, from a newer":  {file(`{"schema": 2, "results": {}}`)},
		`unknown verdict "fine"`:  {file(strings.ReplaceAll(string(data), `"pass"`, `"fine"`))},
		"it is given twice":       {stored + "/run", stored + "/run/report.json"},
		"--out: mkdir":            {stored + "/run", "--out", file("") + "/below"},
	} {
		out, printed := rdmacheck(t, report.ExitUsage, "report html", paths...)
		g.Expect(printed).To(ContainSubstring(says))
		g.Expect(out).NotTo(BeADirectory())
	}
}

func TestAPartIsNoWholeAnswerAndItsMergeIs(t *testing.T) {
	part, _ := rdmacheck(t, 0, "report html", stored+"/part-1")
	p := open(t, part)
	p.Expect(p.text("#answer")).To(And(HavePrefix("No whole answer"), ContainSubstring("part 1/2 alone")))
	merged, _ := rdmacheck(t, 0, "report merge", stored+"/part-1", stored+"/part-2")
	p.Expect(open(t, merged).text("h1")).To(Equal("Conforms on the model"))
	p.Expect(os.ReadFile(merged + "/summary.md")).To(ContainSubstring("Conforms on the model"))
}

func TestAFolderHasTheReportsOfItsLastRunAlone(t *testing.T) {
	g, out := NewWithT(t), t.TempDir()
	rxe, hns := load(t, stored+"/run"), load(t, stored+"/sweep")
	for _, run := range []report.Run{{rxe}, {hns, rxe}, {hns}} {
		folder := outdir.New(out, io.Discard)
		g.Expect(folder.Claim(run.Dirs(out))).To(Succeed())
		g.Expect(page.Save(folder, run, run...)).To(Succeed())
		folder.Release()
		g.Expect(report.Load(out)).To(HaveLen(len(run)))
	}
}

func TestPluginsAndTheAgentLinkNoChartsAndNoProgramLinksTheBrowser(t *testing.T) {
	g := NewWithT(t)
	linkedBy := func(packages ...string) ([]byte, error) {
		list := exec.Command("go", append([]string{"list", "-deps"}, packages...)...)
		list.Dir = root
		return list.Output()
	}
	g.Expect(linkedBy("./plugins/...", "./harness/cmd/...")).
		To(And(ContainSubstring("harness/sdk"), Not(ContainSubstring("go-analyze/charts"))))
	g.Expect(linkedBy("./harness/cli")).
		To(And(ContainSubstring("go-analyze/charts"), Not(ContainSubstring("chromedp"))))
}

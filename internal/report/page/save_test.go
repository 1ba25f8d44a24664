package page_test

import (
	"io"
	"os/exec"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
)

func TestAFolderHasTheReportsOfItsLastRunAlone(t *testing.T) {
	g, out := NewWithT(t), t.TempDir()
	rxe, hns := load(t, "run"), load(t, "sweep")
	for _, run := range []report.Run{{rxe}, {hns, rxe}, {hns}} {
		folder := outdir.New(out, io.Discard)
		g.Expect(folder.Claim(run.Dirs(out))).To(Succeed())
		g.Expect(page.Save(folder, run)).To(Succeed())
		folder.Release()
		g.Expect(report.Load(out)).To(HaveLen(len(run)))
	}
}

func TestPluginsAndTheAgentLinkNoChartsAndNoProgramLinksTheBrowser(t *testing.T) {
	g := NewWithT(t)
	linkedBy := func(packages ...string) ([]byte, error) {
		list := exec.Command("go", append([]string{"list", "-deps"}, packages...)...)
		list.Dir = "../../.."
		return list.Output()
	}
	g.Expect(linkedBy("./plugins/...", "./harness/cmd/...")).
		To(And(ContainSubstring("harness/sdk"), Not(ContainSubstring("go-analyze/charts"))))
	g.Expect(linkedBy("./harness/cli")).
		To(And(ContainSubstring("go-analyze/charts"), Not(ContainSubstring("chromedp"))))
}

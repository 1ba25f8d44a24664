package e2e_test

import (
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

// The hns model is the one that sizes anything by pages. The pass with no fault keeps the test short.
func TestSpecsRaiseNoAlarmWithPagesOf64KiB(t *testing.T) {
	parallel(t)
	plugin := filepath.Join(t.TempDir(), "plugin")
	build := command(t, "go", "build", "-ldflags=-s", "-tags", "pages64k", "-o", plugin, "./plugins/hns")
	build.Dir = root
	build.exits(0)
	run := rdmacheck(t, "run", "--plugin", plugin, "--suite", "dca,ctxmem", "--api", "classic", "--fault", "none",
		"--seed", "1").exits(0)
	large := run.report()
	run.Expect(large.with("pass")).To(HaveLen(len(large.Results)))

	// The pages are larger indeed: this rule's ops name sizes in pages.
	usual := rdmacheck(t, "run", "--plugin", "hns", "--rule", "DCA-4", "--fault", "none", "--seed", "1").exits(0).
		report().Results[0]
	run.Expect(large.Results).
		To(ContainElement(And(HaveField("Name", usual.Name), HaveField("OpsDigest", Not(Equal(usual.OpsDigest))))))
}

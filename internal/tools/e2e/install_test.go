package e2e_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAnInstalledCopyWorksFromAnyFolder(t *testing.T) {
	parallel(t)
	g := NewWithT(t)
	checkout, err := filepath.Abs(root)
	g.Expect(err).NotTo(HaveOccurred())
	// Go need not link again what it finds up to date.
	built, staging := t.TempDir(), t.TempDir()
	g.Expect(os.CopyFS(built, os.DirFS(bin))).To(Succeed())
	makeTarget := func(name string) {
		i := command(t, "make", "-C", checkout, name, "BIN="+built, "DESTDIR="+staging, "PREFIX=/my tools")
		i.Env = append(i.Env, "MAKEFLAGS=", "RDMACHECK_VERSION=1.2.3")
		i.exits(0)
	}
	makeTarget("install")
	g.Expect(os.RemoveAll(built)).To(Succeed())
	prefix := staging + "/my tools"
	installed := func(arguments ...string) *invocation { return command(t, prefix+"/bin/rdmacheck", arguments...) }

	installed("--version").exits(0).says("rdmacheck version 1.2.3 (go")
	installed("list", "plugins").exits(0).says(prefix + "/lib/rdmacheck/rdmacheck-plugin-rxe")
	run := installed("run", "--rule", "SRQ-1", "--fault", "none").exits(0)
	for _, plugin := range []string{"hns", "mlx5", "rxe"} {
		g.Expect(run.reportIn(plugin).with("pass")).NotTo(BeEmpty(), plugin)
	}

	for script, hook := range map[string]string{
		"bash-completion/completions/rdmacheck":    "-F __start_rdmacheck rdmacheck",
		"zsh/site-functions/_rdmacheck":            "#compdef rdmacheck",
		"fish/vendor_completions.d/rdmacheck.fish": "complete -c rdmacheck",
	} {
		g.Expect(os.ReadFile(prefix + "/share/" + script)).To(ContainSubstring(hook))
	}

	sourcesIn := func(dir string) string {
		const files = "{{.ImportPath}} {{.GoFiles}} {{.CgoFiles}} {{.CFiles}} {{.HFiles}} {{.EmbedFiles}}"
		return command(t, "go", "-C", dir, "list", "-buildvcs=false", "-deps", "-f", files, "./cmd/...",
			"./plugins/...").exits(0).output
	}
	g.Expect(sourcesIn(prefix + "/lib/rdmacheck/src")).To(Equal(sourcesIn(checkout)))

	foreign := writeFile(t, prefix+"/lib/rdmacheck/rdmacheck-plugin-acme", "")
	makeTarget("uninstall")
	var left []string
	g.Expect(filepath.WalkDir(staging, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			left = append(left, path)
		}
		return err
	})).To(Succeed())
	g.Expect(left).To(ConsistOf(foreign))
}

func TestTheShellCompletesValues(t *testing.T) {
	parallel(t)
	for typed, offered := range map[string][]string{
		"list p":                  {"plugins"},
		"exec --plugin hns,m":     {"hns,mlx5"},
		"sweep --target s":        {"ssh://"},
		"run --suite srq":         {"srq", "srqpool"},
		"run --rule SRQ-7,DCA-10": {"SRQ-7,DCA-10"},
		"run --fault qp-churn+m":  {"qp-churn+memory-pressure"},
		"run --defect dca-close-": {"dca-close-unpins-by-unit"},
	} {
		i := rdmacheck(t, slices.Concat([]string{"__complete"}, strings.Fields(typed))...).exits(0)
		// A line that starts with a colon ends the values.
		values, _, _ := strings.Cut("\n"+i.output, "\n:")
		i.Expect(strings.Fields(values)).To(ConsistOf(offered), typed)
	}
	rdmacheck(t, "completion", "tcsh").exits(2).says("bash", "zsh", "fish")
}

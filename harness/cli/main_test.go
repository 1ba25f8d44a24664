package cli_test

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/cli"
	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// bin is all of a command's PATH, so it can start no ssh and no QEMU. Each program in it is this test's binary: a
// process has only one Ginkgo tree, and a plugin is a process.
var bin string

func TestMain(m *testing.M) {
	switch name := filepath.Base(os.Args[0]); {
	case name == "rdmacheck":
		os.Exit(cli.Main(cli.Program{Suites: suites, Faults: faults.All()}))
	case strings.HasPrefix(name, "rdmacheck-plugin-"):
		servePlugin(strings.TrimPrefix(name, "rdmacheck-plugin-"))
	case strings.HasSuffix(name, ".test"):
		if err := runTests(m); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
}

func runTests(m *testing.M) error {
	self, err := os.Executable()
	if err == nil {
		bin, err = os.MkdirTemp("", "rdmacheck-cli-")
	}
	defer os.RemoveAll(bin)
	for _, ending := range []string{"", "-agent", "-plugin-acme", "-plugin-beta"} {
		if err == nil {
			err = os.Symlink(self, filepath.Join(bin, "rdmacheck"+ending))
		}
	}
	if err == nil {
		m.Run()
	}
	return err
}

// servePlugin gives acme the defects, and beta the only XRC.
func servePlugin(name string) {
	after := func(name string, then func(*model.Call, *wire.Result)) model.Defect {
		return model.Defect{Name: name, Rule: "LIMIT-1", Plant: func(m *model.Machine) { m.AfterVerb(then) }}
	}
	personality := model.Generic()
	if name == "beta" {
		personality.Features = append(personality.Features, wire.FeatureXRC)
	} else {
		personality.Defects = []model.Defect{
			after("limit-lost", func(c *model.Call, result *wire.Result) {
				if c.Op.GetQuerySrq() != nil {
					result.GetSrq().Limit = 0
				}
			}),
			after("heap-leak", func(c *model.Call, result *wire.Result) {
				if result.Failed() && c.Op.GetShortage() != nil {
					result.HeapBlocks++
				}
			}),
			after("long-receives", func(_ *model.Call, result *wire.Result) {
				for _, completion := range result.GetCompletions().GetEntries() {
					completion.Length++
				}
			}),
			after("open-refused", func(c *model.Call, result *wire.Result) {
				if c.Op.GetOpen() != nil {
					result.Returned = int32(wire.Errno_EIO)
				}
			}),
		}
	}
	sdk.Serve(sdk.Plugin{Manifest: &wire.Manifest{Name: name, Provider: name}, Model: personality})
}

var suites = []harness.Suite{
	{Name: "basic", Rules: []harness.Rule{
		{ID: "OPEN-1", Statement: "A device opens.", Specs: func(lab *harness.Lab) {
			It("opens", harness.ByDriver, func() { lab.Open() })
		}},
		{ID: "LIMIT-1", Statement: "A query shows the limit that was set.", Specs: func(lab *harness.Lab) {
			for _, limit := range []uint32{2, 3, 4} {
				It(fmt.Sprint("shows ", limit), harness.ByDriver, func() {
					e := lab.Open()
					srq := e.Create(&wire.CreateSrq{Pd: e.PD, Attr: &wire.SrqAttr{MaxWr: 8, MaxSge: 1}})
					e.Must(srq, &wire.ModifySrq{Limit: &limit})
					lab.Require("the limit", e.Must(srq, &wire.QuerySrq{}).Result().GetSrq().GetLimit()).
						To(Equal(limit))
				})
			}
		}},
	}},
	{Name: "extra", Needs: []string{wire.FeatureXRC}, Rules: []harness.Rule{
		{ID: "XRC-1", Statement: "It has XRC.", Specs: func(lab *harness.Lab) {
			It("opens too", harness.ByDevice, func() { lab.Open() })
		}},
	}},
}

const (
	passingRun    = "run --plugin acme --rule OPEN-1 --fault none"
	failingRun    = "run --defect limit-lost --rule LIMIT-1 --fault none"
	findingStress = "stress --defect long-receives --duration 10m --qps 20 --seed 1 --fail-fast"
)

// A folder is where commands run, and so share the default --out.
type folder struct {
	*WithT
	t   *testing.T
	dir string
	// output is what the last command printed.
	output string
}

func newFolder(t *testing.T) *folder { return &folder{WithT: NewWithT(t), t: t, dir: t.TempDir()} }

// rdmacheck runs a command in a new folder.
func rdmacheck(t *testing.T, status int, words string, says ...string) *folder {
	t.Helper()
	return newFolder(t).run(status, words, says...)
}

// run splits the words as a shell does, and checks the exit status and what is printed.
func (f *folder) run(status int, words string, says ...string) *folder {
	f.t.Helper()
	arguments, err := shellquote.Split(strings.TrimPrefix(words, bin+"/rdmacheck "))
	f.Expect(err).NotTo(HaveOccurred())
	command := exec.CommandContext(f.t.Context(), bin+"/rdmacheck", arguments...)
	command.Dir, command.Env = f.dir, append(os.Environ(), "PATH="+bin)
	output, _ := command.CombinedOutput()
	f.output = string(output)
	f.Expect(command.ProcessState.ExitCode()).To(Equal(status), "%s printed:\n%s", words, output)
	for _, text := range says {
		f.Expect(f.output).To(ContainSubstring(text), words)
	}
	return f
}

func (f *folder) out() string { return f.dir + "/out" }

func (f *folder) file(name string) string {
	f.t.Helper()
	data, err := os.ReadFile(filepath.Join(f.dir, name))
	f.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// write returns the file's path.
func (f *folder) write(name, text string) string {
	f.t.Helper()
	path := filepath.Join(f.dir, name)
	f.Expect(cmp.Or(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))).To(Succeed())
	return path
}

// report reads the only one in out, or that of a plugin.
func (f *folder) report(plugin ...string) *report.Report {
	f.t.Helper()
	run, err := report.Load(filepath.Join(f.out(), strings.Join(plugin, "")))
	f.Expect(run, err).To(HaveLen(1))
	f.Expect(os.ReadFile(run[0].Folder+"/report.json")).NotTo(MatchRegexp(`(?m)": null,?$`), "an empty list is []")
	return run[0]
}

// files gives those below a folder that are not hidden.
func (f *folder) files(below string) map[string]string {
	f.t.Helper()
	files := map[string]string{}
	f.Expect(fs.WalkDir(os.DirFS(filepath.Join(f.dir, below)), ".",
		func(name string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.Contains("/"+name, "/.") {
				files[name] = f.file(filepath.Join(below, name))
			}
			return err
		})).To(Succeed())
	return files
}

// slow is for a test that starts dozens of processes.
func slow(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a second or more")
	}
	t.Parallel()
}

// outcomes has what must not depend on how a run was split.
func outcomes(r *report.Report) []string {
	return lists.Map(r.Results, func(result report.Result) string {
		return fmt.Sprint(result.Title(), " ", result.Verdict, " ", result.OpsDigest)
	})
}

func titles(r *report.Report) []string { return lists.Map(r.Results, report.Result.Title) }

package e2e_test

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const root = "../.."

// Churn keeps its rate by the clock, so at the default it crowds out the specs of a guest that shares its core. `make run` uses the default.
const gentleChurn = "qp-churn:rate=20"

// bin holds rdmacheck, the agent and the plugins, and helpers holds the rest.
var bin, helpers string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "rdmacheck-e2e-")
	if err == nil {
		bin, helpers = filepath.Join(dir, "bin"), filepath.Join(dir, "helpers")
		err = buildAll()
	}
	status := 1
	if err == nil {
		// Many tests wait for a deadline to pass, which would leave a core idle. The command line can still change this.
		err = flag.Set("test.parallel", fmt.Sprint(runtime.GOMAXPROCS(0)+1))
	}
	if err == nil {
		status = m.Run()
	} else {
		fmt.Println(err)
	}
	_ = os.RemoveAll(dir)
	os.Exit(status)
}

func buildAll() error {
	for _, program := range []struct{ binary, source, cgo string }{
		{bin + "/rdmacheck", "./cmd/rdmacheck", "0"},
		{bin + "/rdmacheck-agent", "./harness/cmd/rdmacheck-agent", "0"},
		{bin + "/rdmacheck-plugin-hns", "./plugins/hns", "1"},
		{bin + "/rdmacheck-plugin-mlx5", "./plugins/mlx5", "1"},
		{bin + "/rdmacheck-plugin-rxe", "./plugins/rxe", "1"},
		{bin + "/hazards", "./internal/e2e/hazards", "0"},
		{helpers + "/saboteur", "./internal/e2e/saboteur", "1"},
		{helpers + "/twoguests", "./harness/internal/twoguests", "0"},
		{helpers + "/careless", "./internal/e2e/careless", "1"},
	} {
		build := exec.Command("go", "build", "-ldflags=-s", "-o", program.binary, program.source)
		build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED="+program.cgo)
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", program.source, err, output)
		}
	}
	return nil
}

// An invocation is one run of a program, in a folder of its own.
type invocation struct {
	*WithT
	*exec.Cmd
	// onLine is called with each line of output, as it comes.
	onLine func(line string)
	output string
}

func command(t *testing.T, program string, arguments ...string) *invocation {
	t.Helper()
	i := &invocation{WithT: NewWithT(t), Cmd: exec.CommandContext(t.Context(), program, arguments...), onLine: func(string) {}}
	i.Dir, i.Env = t.TempDir(), os.Environ()
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("%s printed:\n%s", i.Args, i.output)
		}
	})
	return i
}

func rdmacheck(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return command(t, bin+"/rdmacheck", arguments...)
}

// inGuest is `rdmacheck run` on the real rxe.
func inGuest(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{"run", "--plugin", "rxe", "--target", "vm"}, arguments...)...)
}

// ginkgo runs the suites in two processes, with the report in the invocation's folder.
func ginkgo(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	checkout, err := filepath.Abs(root)
	i := command(t, "go", append([]string{"-C", checkout, "tool", "ginkgo", "--procs=2", "./specs/...", "--"}, arguments...)...)
	i.Expect(err).NotTo(HaveOccurred())
	i.Args = append(i.Args, "--out="+i.Dir+"/out")
	return i
}

// exits runs the program to its end, and checks its status.
func (i *invocation) exits(allowed ...int) *invocation {
	i.THelper()
	output, err := i.StdoutPipe()
	i.Expect(err).NotTo(HaveOccurred())
	i.Stderr = i.Stdout
	i.Expect(i.Start()).To(Succeed())
	for lines := bufio.NewScanner(output); lines.Scan(); {
		i.output += lines.Text() + "\n"
		i.onLine(lines.Text())
	}
	_ = i.Wait()
	i.Expect(i.ProcessState.ExitCode()).To(BeElementOf(allowed))
	return i
}

func (i *invocation) says(texts ...string) *invocation {
	i.THelper()
	for _, text := range texts {
		i.Expect(i.output).To(ContainSubstring(text))
	}
	return i
}

func (i *invocation) file(name string) string {
	i.THelper()
	data, err := os.ReadFile(filepath.Join(i.Dir, name))
	i.Expect(err).NotTo(HaveOccurred())
	return string(data)
}

// report spells out the format, so that a change to it fails these tests.
type report struct {
	Schema      int       `json:"schema"`
	Seed        int       `json:"seed"`
	Plugin      string    `json:"plugin"`
	Target      string    `json:"target"`
	Evidence    string    `json:"evidence"`
	Kernel      string    `json:"kernel"`
	RDMACore    string    `json:"rdma_core"`
	Defect      string    `json:"defect"`
	Monitors    []string  `json:"monitors"`
	Machines    []machine `json:"machines"`
	Unmodelled  []string  `json:"unmodelled"`
	Interrupted bool      `json:"interrupted"`
	Errors      []string  `json:"errors"`
	StaleKnown  []string  `json:"stale_known"`
	Results     []result  `json:"results"`
	Faults      []struct {
		Name  string `json:"name"`
		Fired int    `json:"fired"`
	} `json:"faults"`
	Findings []finding `json:"findings"`
	HitRates []struct {
		Rule         string
		Failed, Runs int
	} `json:"hit_rates"`
	Sweep []struct {
		Verb                              string
		Points, Refused, Absorbed, Missed int
		FirstUse                          int `json:"first_use"`
		Kinds                             map[string]int
	} `json:"sweep"`
	Stress []struct {
		Episodes, Races, Restarts int
		MostLiveQPs               int `json:"most_live_qps"`
		Compared                  int `json:"compared_bytes"`
	} `json:"stress"`
}

type machine struct {
	Target   string `json:"target"`
	Device   string `json:"device"`
	Port     int    `json:"port"`
	GIDIndex int    `json:"gid_index"`
	Address  string `json:"address"`
	MTU      int    `json:"mtu"`
	Root     bool   `json:"root"`
}

type finding struct {
	Kind   string `json:"kind"`
	Title  string `json:"title"`
	Count  int    `json:"count"`
	Known  bool   `json:"known"`
	Replay string `json:"replay"`
	Points []struct {
		Verb, Point string
		Stack       []string
	} `json:"points"`
}

type result struct {
	Suite     string                                 `json:"suite"`
	OpsDigest string                                 `json:"ops_digest"`
	Checks    []struct{ Name, Kind, Verdict string } `json:"checks"`
	Rule      string                                 `json:"rule"`
	Name      string                                 `json:"name"`
	Fault     string                                 `json:"fault"`
	DecidedBy string                                 `json:"decided_by"`
	Verdict   string                                 `json:"verdict"`
	Reason    string                                 `json:"reason"`
	Findings  []string                               `json:"findings"`
	Failure   struct {
		Ops       []string `json:"ops"`
		KernelLog string   `json:"kernel_log"`
		Pcap      string   `json:"pcap"`
		Rerun     string   `json:"rerun"`
	} `json:"failure"`
}

func (i *invocation) report() report {
	i.THelper()
	return i.reportIn(".")
}

// reportIn reads one of the reports of a run that has several.
func (i *invocation) reportIn(dir string) (r report) {
	i.THelper()
	i.Expect(json.Unmarshal([]byte(i.file("out/"+dir+"/report.json")), &r)).To(Succeed())
	return r
}

func (r result) title() string { return fmt.Sprintf("%s %s [%s]", r.Rule, r.Name, r.Fault) }

// verdicts maps each result's title to its verdict.
func (r report) verdicts() map[string]string {
	verdicts := map[string]string{}
	for _, result := range r.Results {
		verdicts[result.title()] = result.Verdict
	}
	return verdicts
}

func (r report) with(verdict string) (results []result) {
	for _, result := range r.Results {
		if result.Verdict == verdict {
			results = append(results, result)
		}
	}
	return results
}

func rulesOf(results []result) map[string]bool {
	rules := map[string]bool{}
	for _, result := range results {
		rules[result.Rule] = true
	}
	return rules
}

// children lists the processes that the program has started and not yet reaped.
func (i *invocation) children() (pids []string) {
	i.THelper()
	statuses, err := filepath.Glob("/proc/[0-9]*/status")
	i.Expect(err).NotTo(HaveOccurred())
	for _, path := range statuses {
		if status, _ := os.ReadFile(path); strings.Contains(string(status), fmt.Sprintf("\nPPid:\t%d\n", i.Process.Pid)) {
			pids = append(pids, filepath.Base(filepath.Dir(path)))
		}
	}
	return pids
}

func writeFile(t *testing.T, path, text string) string {
	t.Helper()
	g := NewWithT(t)
	g.Expect(os.MkdirAll(filepath.Dir(path), 0o755)).To(Succeed())
	g.Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
	return path
}

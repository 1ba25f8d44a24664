//go:build debugkernel

package e2e_test

import (
	"cmp"
	"encoding/json"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/tools/scratchtree"
)

// coveredFile spells out the format of coverage.json.
type coveredFile struct {
	Path, Module, Source string
	Counts               []*int
	ErrorLines           []int `json:"error_lines"`
	Functions            []struct {
		Name  string
		Calls int
	}
}

type covered struct {
	*invocation
	Files []coveredFile
}

func (i *invocation) covered() covered {
	i.THelper()
	c := covered{invocation: i}
	file := struct{ Files *[]coveredFile }{&c.Files}
	i.Expect(json.Unmarshal([]byte(i.file("out/coverage.json")), &file)).To(Succeed())
	return c
}

// A coveredLine is what coverage says of one.
type coveredLine struct {
	Count       int
	OnErrorPath bool
}

// line finds the one line of code that has a text.
func (c covered) line(text string) coveredLine {
	c.THelper()
	var found []coveredLine
	for _, file := range c.Files {
		lines := strings.Split(file.Source, "\n")
		for number, count := range file.Counts {
			if count != nil && strings.Contains(lines[number-1], text) {
				found = append(found, coveredLine{*count, slices.Contains(file.ErrorLines, number)})
			}
		}
	}
	c.Expect(found).To(HaveLen(1), text)
	return found[0]
}

func (c covered) calls(function string) (calls int) {
	for _, file := range c.Files {
		for _, f := range file.Functions {
			if f.Name == function {
				calls += f.Calls
			}
		}
	}
	return calls
}

var (
	ran    = HaveField("Count", BeNumerically(">", 0))
	notRun = HaveField("Count", 0)
)

func TestDebugCoverageSaysTheRightThingOfEachPlantedLine(t *testing.T) {
	const hns = "drivers/infiniband/hw/hns/"
	tree := editedKernel(t,
		scratchtree.Starting(hns+"hns_roce_cq.c", "hns_roce_create_cq", `	pr_info("must run");
	void *planted = kmalloc(8, GFP_KERNEL);
	if (!planted) {
		pr_info("after a failure");
		return -ENOMEM; /* planted */
	}
	kfree(planted);
	if (READ_ONCE(ib_cq->cqe) == -1)
		pr_info("cannot run");
`),
		scratchtree.Starting(hns+"hns_roce_hw_v2.c", "hns_roce_v2_msix_interrupt_eq", `	if (in_hardirq())
		pr_info_once("in an interrupt");
	else
		pr_info_once("in no interrupt");
`))
	where := []string{"--plugin", "hns", "--target", "vm", "--kernel", tree.Dir, "--cover"}
	run := rdmacheck(t, append([]string{"run", "--rule", "SRQ-6", "--fault", "none"}, where...)...).exits(0).covered()
	run.Expect(run.line("must run")).To(And(ran, HaveField("OnErrorPath", false)))
	run.Expect(run.line("in an interrupt")).To(ran)
	run.Expect(run.line("in no interrupt")).To(notRun)
	run.Expect(run.line("cannot run")).To(Equal(coveredLine{0, false}))
	run.Expect(run.line("after a failure\"")).To(Equal(coveredLine{0, true}))
	run.Expect(run.line("/* planted */")).To(Equal(coveredLine{0, true}))
	run.Expect([]int{run.calls("hns_roce_hw_v2_init"), run.calls("hns_roce_hw_v2_exit")}).To(Equal([]int{2, 1}))
	run.says("hns_roce_cq.c", "error-path lines")
	run.Expect(run.file("out/summary.md")).To(ContainSubstring(`hns\_roce\_cq.c`))

	html := command(t, "genhtml", "--quiet", "--prefix", tree.Dir, "--output-directory", ".",
		run.out()+"/coverage.info").exits(0)
	html.Expect(html.output).NotTo(ContainSubstring("WARNING"))
	html.Expect(html.file("drivers/infiniband/hw/hns/hns_roce_cq.c.gcov.html")).
		To(MatchRegexp(`(lineNoCov|tlaUNC).*cannot run`))

	// One of this verb's failures hangs the guest, which is then replaced.
	sweep := rdmacheck(t, append([]string{"sweep", "--verb", "create-cq/small", "--changed", "HEAD"}, where...)...).
		exits(0).covered()
	sweep.Expect(sweep.line("/* planted */")).To(And(ran, HaveField("OnErrorPath", true)))
	sweep.Expect(sweep.line("cannot run")).To(notRun)
	sweep.Expect(sweep.calls("hns_roce_hw_v2_init")).To(BeNumerically(">", sweep.calls("hns_roce_hw_v2_exit")+1))
	sweep.Expect(sweep.report().Coverage.Patch.Changes).To(ContainElement(And(
		HaveField("Text", HavePrefix("return -ENOMEM")),
		HaveField("By", ContainElement(HavePrefix("create-cq/small: slab in hns_roce_create_cq"))))))
}

func TestDebugCoverageHasTheLinesBeforeACrashAndAddsUpOverParts(t *testing.T) {
	tree := editedKernel(t, scratchtree.Starting(scratchtree.Edited, "rxe_modify_srq", `	pr_info("before the crash");
	if (READ_ONCE(mask))
		panic("planted");
	pr_info("after the crash");
`))
	arguments := []string{"--kernel", tree.Dir, "--cover", "--rule", "SRQ-8", "--fault", "none", "--seed", "1"}
	var crashes int
	merge := rdmacheck(t, "report", "merge")
	for _, shard := range []string{"1/2", "2/2"} {
		part := inGuest(t, append(arguments, "--shard", shard)...).exits(1).covered()
		part.Expect(part.line("before the crash").Count).To(Equal(part.report().Findings[0].Count))
		crashes, merge.Args = crashes+part.line("before the crash").Count, append(merge.Args, part.out())
	}
	whole := merge.exits(1).covered()
	whole.Expect(whole.line("before the crash").Count).To(And(Equal(crashes), BeNumerically(">", 1)))
	whole.Expect(whole.line("after the crash")).To(notRun)

	processes := ginkgo(t, append([]string{"--plugin=rxe", "--target=vm", "--api=classic"}, arguments...)...).
		exits(1).covered()
	processes.Expect(processes.line("before the crash").Count).To(Equal(crashes))
}

func TestDebugCoverageIsWhatTheKernelItselfGives(t *testing.T) {
	parallel(t)
	object := filepath.Join(debugSource(t), "../cover/drivers/infiniband/sw/rxe/rxe_verbs")
	dir := t.TempDir()
	script := `ibv_rc_pingpong -g 1 & until ss -ltn | grep -q 18515; do :; done
		ibv_rc_pingpong -g 1 localhost && wait &&
		rdma link delete rxe0 && rmmod rdma_rxe && cat "/sys/kernel/debug/gcov$0.gcda" > "$1/own.gcda"`
	exec := rdmacheck(t, "exec", "--kernel", "debug", "--cover", "--writable", dir, "--", "sh", "-c",
		script, object, dir).exits(0).covered()
	command(t, "cp", object+".gcno", dir+"/own.gcno").exits(0)
	var own struct {
		Files []struct {
			File  string
			Lines []struct {
				Number int `json:"line_number"`
				Count  int
			}
		}
	}
	text, err := command(t, "gcov", "--json-format", "--stdout", dir+"/own.gcda").Output()
	exec.Expect(errors.Join(err, json.Unmarshal(text, &own))).To(Succeed())
	var counts []*int
	for _, file := range own.Files {
		for _, line := range file.Lines {
			if strings.HasSuffix(file.File, scratchtree.Edited) {
				counts = append(counts, make([]*int, max(line.Number+1-len(counts), 0))...)
				counts[line.Number] = new(line.Count + *cmp.Or(counts[line.Number], new(0)))
			}
		}
	}
	exec.Expect(exec.calls("rxe_create_qp")).To(BeNumerically(">=", 2))
	exec.Expect(exec.Files).To(ContainElement(And(HaveField("Path", scratchtree.Edited), HaveField("Counts", counts))))
}

func TestDebugChangedNamesTheReachedAndTheUnreachedLineOfEachDriver(t *testing.T) {
	for _, plugin := range []string{"rxe", "hns", "mlx5"} {
		tree := editedKernel(t, scratchtree.ThreeLines(plugin, 0))
		changed := func(arguments ...string) *invocation {
			return rdmacheck(t, append([]string{"run", "--plugin", plugin, "--target", "vm", "--kernel", tree.Dir,
				"--changed", "HEAD", "--fault", "none", "--rule", "SRQ-2,SRQ-8"}, arguments...)...)
		}
		run := changed().exits(0).says("Conforms", "No test has reached 1 of the changed lines")
		bySRQ8 := And(HaveField("State", "reached"), HaveField("By", HaveEach(HavePrefix("SRQ-8 "))))
		run.Expect(run.report().Coverage.Patch.Changes).To(HaveExactElements(bySRQ8,
			And(HaveField("State", "not reached"), HaveField("Text", "return -EDOM;")), bySRQ8))
		run.Expect(run.output).To(MatchRegexp(`not reached +drivers/\S+:\d+ +return -EDOM;`))

		// By now it is known which rule reaches that function.
		run = changed("--require-covered").exits(1).says("Changed lines were not reached")
		run.Expect(regexp.MustCompile(`(?m)^\[ *1/.*`).FindString(run.output)).To(ContainSubstring("SRQ-8 "))
		run.Expect(run.file("out/junit.xml")).To(ContainSubstring("return -EDOM;"))
	}
}

func TestDebugCoverageOfALibraryOutlivesItsProcesses(t *testing.T) {
	g := NewWithT(t)
	core, err := scratchtree.OpenRDMACore(t.Context())
	g.Expect(errors.Join(err, core.Apply(scratchtree.Starting("providers/rxe/rxe.c", "rxe_modify_srq",
		"\tif (attr->max_sge == 0x7ace)\n\t\treturn EDOM;\n\tgetpid(); /* planted */\n")))).To(Succeed())
	where := []string{"--plugin", "rxe", "--target", "vm", "--kernel", "debug", "--rdma-core", core.Dir,
		"--changed", "HEAD"}
	// Its processes are killed, and none exits.
	run := stress(t, 5, append(where, "--phase", "kills")...).exits(0).covered()
	g.Expect(run.calls("__lib_query_port")).To(BeNumerically(">", 3))
	g.Expect(run.report().Coverage.Modules).To(ContainElements(HaveField("Name", "libibverbs"),
		HaveField("Name", "librxe"), HaveField("Name", "rdma_rxe")))

	run = rdmacheck(t, append([]string{"run", "--rule", "SRQ-8", "--fault", "none"}, where...)...).exits(0).covered()
	g.Expect(run.line("/* planted */")).To(ran)
	g.Expect(run.line("return EDOM;")).To(Equal(coveredLine{0, true}))
	g.Expect(run.output).To(MatchRegexp(`not reached +providers/rxe/rxe.c:\d+ +return EDOM;`))
}

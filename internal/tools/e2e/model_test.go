package e2e_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var plugins = []string{"hns", "mlx5", "rxe"}

func TestEachDefectFailsASpecOfItsRule(t *testing.T) {
	list := rdmacheck(t, "list", "defects", "--json").exits(0)
	var defects []struct{ Name, Plugin, Rule string }
	list.Expect(json.Unmarshal([]byte(list.output), &defects)).To(Succeed())
	list.Expect(len(defects)).To(BeNumerically(">=", 50))

	var table strings.Builder
	names, guarded := map[string]bool{}, map[string]bool{}
	for _, defect := range defects {
		list.Expect(names).NotTo(HaveKey(defect.Name))
		names[defect.Name], guarded[defect.Rule] = true, true
		report := rdmacheck(t, "run", "--defect", defect.Name, "--rule", defect.Rule, "--fault", "none", "--seed", "1").
			exits(1).report()
		list.Expect(report).To(And(HaveField("Plugin", defect.Plugin), HaveField("Defect", defect.Name),
			HaveField("Errors", BeEmpty())))
		list.Expect(report.with("error")).To(BeEmpty(), defect.Name)
		list.Expect(report.with("fail")).NotTo(BeEmpty(), defect.Name)
		fmt.Fprintf(&table, "\n%-9s %-4s %-36s fails %d of %d specs", defect.Rule, defect.Plugin, defect.Name,
			len(report.with("fail")), len(report.Results))
	}

	list = rdmacheck(t, "list", "rules", "--json").exits(0)
	var rules []struct{ ID string }
	list.Expect(json.Unmarshal([]byte(list.output), &rules)).To(Succeed())
	var unguarded []string
	for _, rule := range rules {
		if !guarded[rule.ID] {
			unguarded = append(unguarded, rule.ID)
		}
	}
	t.Logf("%s\n\nAll %d defects were caught. Rules that no defect guards: %s", &table, len(defects),
		strings.Join(unguarded, ", "))
	list.Expect(unguarded).To(Equal(kernelOnlyRules))
}

// kernelOnlyRules judge the kernel's nvmet-rdma, which the model does not have.
var kernelOnlyRules = []string{"POOL-10", "POOL-11", "POOL-12"}

func TestTheModelAgreesWithRealRxeCheckByCheck(t *testing.T) {
	t.Parallel()
	// ctxmem is not compared, and under the faults it would take a third of the time.
	run := rdmacheck(t, "run", "--plugin", "rxe", "--target", "model,vm", "--label-filter",
		"fault:none || !suite:ctxmem",
		"--fault", "none", "--fault", "memory-pressure", "--fault", gentleChurn).exits(0).
		says("rxe     model   model     srq", "rxe     vm      software  srq")
	driver, model := run.reportIn("rxe-vm"), map[string]result{}
	for _, result := range run.reportIn("rxe-model").Results {
		model[result.title()] = result
	}
	run.Expect(driver.StaleKnown).To(BeEmpty())
	run.Expect(driver.Results).To(HaveLen(len(model)))

	checksOf := func(r result) (names []string) {
		for _, check := range r.Checks {
			names = append(names, check.Kind+": "+check.Name)
		}
		return slices.Compact(slices.Sorted(slices.Values(names)))
	}
	compared := 0
	for _, real := range driver.Results {
		modelled := model[real.title()]
		switch {
		case !strings.HasPrefix(real.Suite, "srq"), slices.Contains(kernelOnlyRules, real.Rule):
		case real.Verdict == "deviation":
			// After a deviation a spec may take another turn, with other checks.
			run.Expect(modelled.Verdict).To(Equal("pass"), real.title())
		default:
			run.Expect(modelled.Verdict).To(Equal(real.Verdict), real.title())
			// Memory pressure has checks for each verb that it got refused, and the two allocate differently.
			if real.Fault != "memory-pressure" {
				run.Expect(checksOf(modelled)).To(Equal(checksOf(real)), real.title())
				compared += len(real.Checks)
			}
		}
	}
	run.Expect(compared).To(BeNumerically(">", 1000))
}

func TestOneSeedGivesTheSameRunWithNothingButGo(t *testing.T) {
	t.Parallel()
	run, parallel := rdmacheck(t, "run", "--seed=7"), ginkgo(t, "--seed=7")
	// No QEMU, and no C compiler with which to reach an RDMA library.
	onlyGo := t.TempDir()
	goTool, err := exec.LookPath("go")
	run.Expect(err).NotTo(HaveOccurred())
	run.Expect(os.Symlink(goTool, filepath.Join(onlyGo, "go"))).To(Succeed())
	parallel.Env = append(parallel.Env, "PATH="+onlyGo)
	run.exits(0).says("All results are the model's, and say nothing of any driver.")
	parallel.exits(0)

	histories := func(r report) map[string]string {
		all := map[string]string{}
		for _, result := range r.Results {
			all[result.title()] = result.Verdict + " " + result.OpsDigest
		}
		return all
	}
	passed, lacking := map[string]int{}, map[string][]string{}
	for _, plugin := range plugins {
		report := run.reportIn(plugin)
		run.Expect(report).
			To(And(HaveField("Plugin", plugin), HaveField("Target", "model"), HaveField("Evidence", "model")))
		run.Expect(histories(parallel.reportIn(plugin))).To(Equal(histories(report)))
		for _, result := range report.Results {
			if key := plugin + " " + result.Suite; result.Verdict == "pass" && result.Fault == "none" {
				passed[key]++
			} else if !slices.Contains(lacking[key], result.Verdict) {
				lacking[key] = append(lacking[key], result.Verdict)
			}
		}
	}
	for key, least := range map[string]int{"hns dca": 40, "mlx5 credit": 25, "hns ctxmem": 10, "rxe srqpool": 15} {
		run.Expect(passed[key]).To(BeNumerically(">=", least), key)
	}
	for _, key := range []string{"rxe dca", "mlx5 dca", "rxe credit", "hns credit"} {
		run.Expect(passed).NotTo(HaveKey(key))
		run.Expect(lacking[key]).To(ConsistOf("unsupported"), key)
	}

	other := histories(rdmacheck(t, "run", "--seed=8", "--plugin=rxe", "--rule=SRQ-21").exits(0).report())
	for title, history := range other {
		run.Expect(history).NotTo(Equal(histories(run.reportIn("rxe"))[title]), "another seed gives other ops")
	}
	run.Expect(slices.Collect(maps.Values(other))).To(ContainElement(HavePrefix("pass ")))
}

func TestAFailureOnTheModelLeavesItsPacketsAndRerunsAlone(t *testing.T) {
	t.Parallel()
	run := rdmacheck(t, "run", "--defect", "credit-one-packet-over", "--rule", "CREDIT-18", "--spec", "PSN wrap",
		"--fault", "none").exits(1)
	failed := run.says("with the defect credit-one-packet-over").report().with("fail")[0]
	run.Expect(run.file("out/failure-001.txt")).To(ContainSubstring("failure-001.pcap"))

	opcodes, err := exec.Command("tshark", "-r", filepath.Join(run.Dir, "out", failed.Failure.Pcap), "-T", "fields",
		"-e", "infiniband.bth.opcode").Output()
	run.Expect(err).NotTo(HaveOccurred())
	// Each frame has one: SEND first, write last with immediate, read request, read response last, ACK and so on.
	run.Expect(strings.Split(strings.TrimSpace(string(opcodes)), "\n")).
		To(And(HaveEach(MatchRegexp(`^\d+$`)), ContainElements("0", "9", "12", "15", "17")))

	run.Expect(rerunOf(t, failed).exits(1).report().Results).
		To(HaveExactElements(HaveField("Failure.Ops", failed.Failure.Ops)))
}

func TestAFeatureThatOnePluginLacksFailsOnlyARunThatNeedsIt(t *testing.T) {
	t.Parallel()
	arguments := []string{"run", "--rule", "DCA-7", "--fault", "none"}
	rdmacheck(t, arguments...).exits(0).says("rxe on model: DCA-7: the device does not advertise dca")
	rdmacheck(t, append(arguments, "--plugin", "rxe")...).exits(3).says("no spec ran to a verdict")
	rdmacheck(t, append(arguments, "--plugin", "hns,rxe", "--require", "dca")...).exits(1).
		says("rxe on model: DCA-7: the device does not advertise dca, which --require demands")
}

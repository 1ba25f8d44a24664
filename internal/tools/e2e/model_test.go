package e2e_test

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

var plugins = []string{"hns", "mlx5", "rxe"}

func TestEachDefectFailsASpecOfItsRule(t *testing.T) {
	parallel(t)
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
	// `make test` shows this table, which it would not if it were logged.
	fmt.Printf("%s\n\nAll %d defects were caught. Rules that no defect guards: %s\n", &table, len(defects),
		strings.Join(unguarded, ", "))
	list.Expect(unguarded).To(ConsistOf(slices.Concat(kernelOnlyRules, disruptionRules)))
}

// kernelOnlyRules judge the kernel's own verbs and its storage targets, which the model does not have.
var kernelOnlyRules = slices.Concat(firstRules("POOL", 12)[9:], firstRules("KERN", 10), firstRules("STORE", 4))

// disruptionRules need a driver or a network interface to disrupt.
var disruptionRules = slices.Concat(firstRules("EVENT", 4), firstRules("PEER", 14), firstRules("RING", 1),
	firstRules("LINK", 4), firstRules("FW", 4), firstRules("RESET", 5))

func TestAFailureOnTheModelLeavesItsPacketsAndRerunsAlone(t *testing.T) {
	parallel(t)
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
	parallel(t)
	arguments := []string{"run", "--rule", "DCA-7", "--fault", "none"}
	rdmacheck(t, arguments...).exits(0).says("rxe on model: DCA-7: the device does not advertise dca")
	rdmacheck(t, append(arguments, "--plugin", "rxe")...).exits(3).says("no spec ran to a verdict")
	rdmacheck(t, append(arguments, "--plugin", "hns,rxe", "--require", "dca")...).exits(1).
		says("rxe on model: DCA-7: the device does not advertise dca, which --require demands")
}

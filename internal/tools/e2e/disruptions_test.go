package e2e_test

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// disruptive is a label filter for the suites that disrupt a device or its link.
const disruptive = "suite: containsAny {events,packets,peer,rings,link,firmware,reset}"

var disrupters = []string{"device-reset", "firmware", "events", "link", "packets", "rings"}

func flagsOf(name string, values ...string) (flags []string) {
	for _, value := range values {
		flags = append(flags, name, value)
	}
	return flags
}

// survives runs some rules clean, and one spec under each fault. It leaves out what makes a driver wait for seconds.
func survives(t *testing.T, plugin, rules string, faults ...string) (*invocation, report) {
	t.Helper()
	parallel(t)
	run := onAdapter(t, plugin, "run", append(flagsOf("--fault", append(faults, "none")...), "--seed", "1", "--api",
		"classic", "--label-filter", "(fault:none && rule: containsAny {"+rules+"}) || rule:CQ-9")...).exits(0)
	report := run.report().apartFromTheUnload()
	run.Expect(report).To(And(HaveField("StaleKnown", BeEmpty()), HaveField("Unmodelled", BeEmpty()),
		HaveField("Faults", And(HaveLen(len(faults)), HaveEach(HaveField("Fired", BeNumerically(">", 0)))))))
	return run, report
}

func TestMlx5OutlivesDisruptions(t *testing.T) {
	run, report := survives(t, "mlx5", "EVENT-1,EVENT-2,PKT-1,PKT-2,RING-1,LINK-4,FW-1,RESET-3",
		"device-reset:kind=function-reset", "firmware:kind=slow-commands", "events", "link:kind=carrier-loss", "rings")
	run.Expect(rulesOf(report.clean().with("pass"))).
		To(ContainElements("EVENT-1", "EVENT-2", "PKT-1", "PKT-2", "RING-1", "LINK-4", "FW-1", "RESET-3"))
}

func TestHnsOutlivesDisruptions(t *testing.T) {
	run, report := survives(t, "hns", "EVENT-1,PKT-1,FW-4,RESET-3", "device-reset:kind=global-reset")
	run.Expect(rulesOf(report.clean().with("pass"))).To(ContainElements("EVENT-1", "PKT-1", "FW-4", "RESET-3"))
}

func TestRxeAnswersAScriptedPeerAndOutlivesItsInterface(t *testing.T) {
	// PEER-6 and PEER-7 meet a warning, and so cost guests.
	rules := append(firstRules("PEER", 5), "PEER-8", "PEER-9")
	run, report := survives(t, "rxe", strings.Join(rules, ",")+",FW-1", "link:kind=namespace-deletion")
	run.Expect(rulesOf(report.clean().with("pass"))).To(ContainElements(rules))
	run.Expect(rulesOf(report.with("deviation"))).To(ConsistOf("PEER-8"))
	run.Expect(report.with("unsupported")).
		To(ContainElement(HaveField("Reason", "a software driver has no device for slow-commands")))
}

func TestTheRNRTimerOfRxeOutlivesAResetAndTheFailureKeepsItsCapture(t *testing.T) {
	parallel(t)
	run := inGuest(t, "--rule", "PEER-10", "--spec", "takes answers in its next life", "--fault", "none", "--strict").
		exits(1).says("WARNING in rxe_completer")
	capture := filepath.Join(run.out(), run.report().with("fail")[0].Failure.Pcap)
	opcodes, err := exec.Command("tshark", "-r", capture, "-T", "fields", "-e", "infiniband.bth.opcode").Output()
	run.Expect(err).NotTo(HaveOccurred())
	// SEND only, ACK, atomic ACK, fetch and add.
	run.Expect(strings.Fields(string(opcodes))).To(ContainElements("4", "17", "18", "20"))
}

func TestASweepResetsAtEachCommandOfAVerb(t *testing.T) {
	parallel(t)
	sweep := onAdapter(t, "mlx5", "sweep", "--kernel", "stock", "--fault", "device-reset", "--verb",
		"create-srq/basic").
		exits(0)
	sweep.Expect(sweep.report().Sweep).To(HaveExactElements(And(HaveField("Points", BeNumerically(">", 0)),
		HaveField("Missed", 0))))
}

func TestTheModelSaysWhichDisruptionsItLacks(t *testing.T) {
	parallel(t)
	run := rdmacheck(t, append([]string{"run", "--plugin", "mlx5", "--rule", "CQ-9"},
		flagsOf("--fault", disrupters...)...)...).exits(0)
	lacks := run.report().only(func(r result) bool { return r.Fault != "packets" && r.Fault != "events" }).Results
	run.Expect(lacks).To(HaveEach(And(HaveField("Verdict", "unsupported"),
		HaveField("Reason", HavePrefix("the model has no ")))))
}

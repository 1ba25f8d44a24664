package e2e_test

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// knownList takes the keys of each finding's entry.
func knownList(t *testing.T, version int, entries ...string) string {
	t.Helper()
	text := fmt.Sprintf("version: %d\nfindings:\n", version)
	for _, keys := range entries {
		text += "  - {" + keys + ", function: acme, reason: It is known.}\n"
	}
	return writeFile(t, t.TempDir()+"/known.yaml", text)
}

const complaint = "title: 'device: a harmless complaint'"

func testModel(defect string) []string {
	return []string{"--plugin", helpers + "/testmodel", "--defect", defect}
}

func newTitles(r report) (titles []string) {
	for _, finding := range r.Findings {
		if !finding.Known {
			titles = append(titles, finding.Title)
		}
	}
	return titles
}

func TestAKnownFindingHidesNothingElseOfAnEpisodeOrItsReplay(t *testing.T) {
	parallel(t)
	list := knownList(t, 1, complaint)
	stress(t, 22, append(testModel("noisy"), "--known", list)...).exits(0)
	run := stress(t, 22, append(testModel("noisy+long-receives"), "--known", list, "--fail-fast")...).exits(1)
	run.Expect(newTitles(run.report())).NotTo(BeEmpty())

	quiet := stress(t, 22, append(testModel("long-receives"), "--fail-fast")...).exits(1)
	replay := []string{"replay", quiet.out() + "/replay-1.json", "--repeat", "1"}
	rdmacheck(t, append(replay, testModel("noisy+long-receives")...)...).exits(1).says("Hit rate: 1 of 1", "Also seen")
	rdmacheck(t, append(replay, testModel("noisy")...)...).exits(0).says("Hit rate: 0 of 1", "Also seen")
}

func TestAKnownFindingDoesNotKeepAVerbFromBeingSwept(t *testing.T) {
	parallel(t)
	list := knownList(t, 1, "title: 'device: a harmless complaint, in create-cq with no failure'",
		"title: 'device: a harmless complaint, in alloc-pd with no failure'")
	arguments := []string{"sweep", "--verb", "create-cq/small", "--known", list}
	sweep := rdmacheck(t, append(arguments, testModel("noisy")...)...).exits(0)
	sweep.Expect(sweep.report().Sweep).To(HaveExactElements(HaveField("Points", BeNumerically(">", 0))))
	sweep = rdmacheck(t, append(arguments, testModel("noisy+no-errno")...)...).exits(1)
	sweep.Expect(newTitles(sweep.report())).To(ContainElement(HavePrefix("no error is set")))
}

func TestAKnownFindingIsADeviation(t *testing.T) {
	parallel(t)
	arguments := []string{"run", "--spec", "at it, over RC", "--fault", "none", "--known", knownList(t, 1, complaint)}
	run := rdmacheck(t, append(arguments, testModel("noisy")...)...).exits(0)
	run.Expect(run.report().verdicts()).To(HaveEach("deviation"))
	run.Expect(run.report().Findings).To(ConsistOf(And(HaveField("Kind", "device"), HaveField("Known", true))))
}

func TestAnEntryCanBeKeptToARule(t *testing.T) {
	parallel(t)
	arguments := []string{"run", "--defect", "ctx-full-table-keeps-pin", "--rule", "CTX-5", "--fault",
		"none", "--known"}
	rdmacheck(t, append(arguments, knownList(t, 2, "title: 'leak: pinned pages', rule: DCA-24"))...).exits(1)
	run := rdmacheck(t, append(arguments, knownList(t, 2, "title: 'leak: pinned pages', rule: CTX-5"))...).exits(0)
	run.Expect(run.report().StaleKnown).To(BeEmpty())
}

func TestAReplayThatCannotPlayAllItsStepsShowsNothing(t *testing.T) {
	parallel(t)
	run := stress(t, 200, "--defect", "dca-attaches-at-rts", "--fail-fast").exits(1)
	head, _, _ := strings.Cut(run.file("out/replay-1.json"), `"steps"`)
	with := func(steps []json.RawMessage) string {
		encoded, err := json.Marshal(steps)
		run.Expect(err).NotTo(HaveOccurred())
		return writeFile(t, t.TempDir()+"/cut.json", fmt.Sprintf(`%s"steps": %s}`, head, encoded))
	}
	steps := stepsOf(run, "out/replay-1.json")
	replay := []string{"replay", "--repeat", "1", "--defect", "none"}
	rdmacheck(t, append(replay, with(steps))...).exits(0)
	rdmacheck(t, append(replay, with(steps[1:]))...).exits(3).says("steps could not be played")
	rdmacheck(t, append(replay, with(steps[:0]), "--bisect")...).exits(125).says("no step")
	rdmacheck(t, append(replay, with(steps), "--plugin", "rxe")...).exits(3).says("this stack lacks: dca")
}

func TestAKnownFindingExcusesOnlyTheBreakdownThatItCauses(t *testing.T) {
	parallel(t)
	list := knownList(t, 1, "title: WARNING in acme_warn", "title: 'panic: sysrq triggered crash'")
	run := selftest(t, "--fault", "none", "--rule", "PANIC,WARN-AND-DIE,FLOOD", "--known", list).exits(3).
		says("Known faults kept 1 ")
	run.Expect(triggerOf(run, "WARN-AND-DIE", "error").Reason).To(Equal("the plugin was killed by SIGKILL"))
	run.Expect(triggerOf(run, "PANIC", "skipped").Reason).To(HavePrefix("not judged"))
	run.Expect(triggerOf(run, "FLOOD", "error").Reason).To(ContainSubstring("the kernel log overflowed"))
	run.Expect(run.report().Findings).To(And(HaveEach(HaveField("Known", true)),
		ContainElement(And(HaveField("Kind", "kernel"), HaveField("Title", "WARNING in acme_warn")))))
}

func TestExecPassesOnlyWhatItsMonitorsSaw(t *testing.T) {
	parallel(t)
	const warn = `echo "WARNING: CPU: 0 PID: 1 at drivers/x.c:7 acme_new_bug+0x10/0x20 [rdma_rxe]" >/dev/kmsg`
	rdmacheck(t, "exec", "--", "sh", "-c",
		warn+`; l=$(printf %0900d 0); for i in $(seq 1500); do echo "<7>$l" >/dev/kmsg; done`).exits(3).
		says("the kernel log overflowed")
	rdmacheck(t, "exec", "--", "sh", "-c", "dmesg -n 1; "+warn+"; rdma link delete rxe0").exits(1).
		says("WARNING in acme_new_bug")
}

func TestADriverThatGivesNoWorkingDeviceHasFailed(t *testing.T) {
	parallel(t)
	plugin := t.TempDir() + "/no-probe"
	run := rdmacheck(t, "run", "--plugin", plugin, "--target", "vm", "--rule", "SRQ-3", "--fault", "none", "--bisect")
	run.Expect(os.Link(helpers+"/crashplugin", plugin)).To(Succeed())
	run.exits(1).says("the kernel's log ends", "rdma_rxe")
	run.Expect(run.report()).To(And(HaveField("Errors", BeEmpty()),
		HaveField("Findings", HaveExactElements(HaveField("Title", "the driver does not probe")))))
}

func TestRunAndSweepLeaveTheResultsSoFarToAKill(t *testing.T) {
	parallel(t)
	for _, name := range []string{"run", "sweep"} {
		run := rdmacheck(t, name, "--defect", "srq-limit-event-lost", "--repeat", "2")
		run.onLine = func(line string) {
			if strings.HasPrefix(strings.ReplaceAll(line, " ", ""), "[3/") {
				run.Expect(run.Process.Kill()).To(Succeed())
			}
		}
		run.Expect(run.exits(-1).report()).To(And(HaveField("Interrupted", true), HaveField("Results", Not(BeEmpty()))))
	}
}

package e2e_test

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"golang.org/x/sys/unix"
)

// stress counts episodes and not time, so that a slow machine does the same work.
func stress(t *testing.T, episodes int, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{"stress", "--duration", "20m", "--episodes", fmt.Sprint(episodes), "--qps",
		"100", "--seed", "1"}, arguments...)...)
}

func stepsOf(i *invocation, path string) []json.RawMessage {
	i.THelper()
	var file struct{ Steps []json.RawMessage }
	i.Expect(json.Unmarshal([]byte(i.file(path)), &file)).To(Succeed())
	return file.Steps
}

func TestStressRaisesNoAlarmOnTheModels(t *testing.T) {
	parallel(t)
	run := stress(t, 22).exits(0).says("p99 µs", "modify_qp_rtr", "say nothing of any driver")
	for _, plugin := range plugins {
		report := run.reportIn(plugin)
		run.Expect(report.Faults).To(And(HaveLen(6), HaveEach(HaveField("Fired", BeNumerically(">", 0)))))
		run.Expect(report.Stress).To(HaveExactElements(And(
			HaveField("Episodes", 22), HaveField("MostLiveQPs", BeNumerically(">=", 100)),
			HaveField("Races", BeNumerically(">", 20)), HaveField("Compared", BeNumerically(">", 0)))))
	}
}

func TestStressFindsADefectWhoseReplayShrinksAndNeedsIt(t *testing.T) {
	parallel(t)
	for defect, title := range map[string]string{
		"srq-limit-event-lost":         "an SRQ falls below its limit and raises no event",
		"pool-get-reads-head-unlocked": "a pool lends an SRQ that is not free",
		"credit-one-packet-over":       "a requester sends more packets than it was granted",
		"dca-attaches-at-rts":          "a QP that needs none has a DCA buffer",
	} {
		run := stress(t, 200, "--defect", defect, "--fail-fast").exits(1)
		report := run.report()
		run.Expect(report.Findings).
			To(HaveExactElements(And(HaveField("Title", title), HaveField("Replay", "replay-1.json"))))
		run.Expect(report.with("fail")[0].DecidedBy).
			To(Equal(map[bool]string{true: "reference", false: "driver"}[strings.HasPrefix(defect, "pool-")]))
		replay := rerunOf(t, report.with("fail")[0])
		replay.Args, replay.Dir = append(replay.Args, "--repeat", "2", "--shrink"), run.Dir
		replay.exits(1).says("Hit rate: 2 of 2", "Shrunk from")
		run.Expect(len(stepsOf(run, "out/replay-1.min.json"))).
			To(BeNumerically("<", min(30, len(stepsOf(run, "out/replay-1.json")))), defect)
		rdmacheck(t, "replay", run.out()+"/replay-1.min.json", "--defect", "none", "--repeat", "1").exits(0).
			says("Hit rate: 0 of 1")
	}
}

// Shrinking relies on this.
func TestNoSubsetOfAnEpisodeRaisesAnAlarm(t *testing.T) {
	parallel(t)
	// This leak shows only once all steps have been played.
	run := stress(t, 200, "--defect", "dca-close-unpins-by-unit", "--fail-fast").exits(1)
	head, _, _ := strings.Cut(run.file("out/replay-1.json"), `"steps"`)
	steps, random := stepsOf(run, "out/replay-1.json"), rand.New(rand.NewPCG(1, 0))
	for range 8 {
		subset, err := json.Marshal(slices.DeleteFunc(slices.Clone(steps), func(json.RawMessage) bool {
			return random.IntN(20) == 0
		}))
		run.Expect(err).NotTo(HaveOccurred())
		path := writeFile(t, t.TempDir()+"/subset.json", fmt.Sprintf(`%s"steps": %s}`, head, subset))
		run.Expect(rdmacheck(t, "replay", path, "--defect", "none", "--repeat", "1").exits(0, 3).output).
			NotTo(ContainSubstring("Also seen"))
	}
}

func TestStressThatShowsTooLittleIsAnError(t *testing.T) {
	parallel(t)
	rdmacheck(t, "stress", "--plugin", "rxe", "--duration", "1ns").exits(3).says("too little load")
	stress(t, 5, "--plugin", "rxe").exits(3).says("the fault oom-kill never fired")
	rdmacheck(t, "stress").exits(2).says("give --duration")
	stress(t, 1, "--phase", "storm").exits(2).says(`unknown phase "storm"`)
}

func TestStressMergesFindingsAndItsLastWholeReportOutlivesAFullDiskAndAKill(t *testing.T) {
	parallel(t)
	run, findings := stress(t, 0, "--defect", "srq-error-flushes-all"), 0
	run.onLine = func(line string) {
		if strings.HasPrefix(line, "FAIL ") {
			findings++
			if findings == 2 {
				run.Expect(unix.Prlimit(run.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: 100, Max: 100}, nil)).
					To(Succeed())
			}
		}
		if strings.HasPrefix(line, "The report could not be rewritten") {
			run.Expect(run.Process.Kill()).To(Succeed())
		}
	}
	report := run.exits(-1).report()
	run.Expect(report).To(And(HaveField("Interrupted", true), HaveField("Findings", Not(BeEmpty()))))
	run.Expect(run.file("out/report.html")).
		To(And(ContainSubstring("The run was interrupted"), HaveSuffix("</html>\n")))
	rdmacheck(t, "replay", run.out()+"/"+report.Findings[0].Replay, "--repeat", "1").exits(1)

	counted := stress(t, 6, "--defect", "credit-capability-not-reported").exits(1)
	counted.Expect(counted.report().Findings).To(HaveExactElements(HaveField("Count", 6)))
}

func TestShardsOfStressAndSweepAddUpToTheWhole(t *testing.T) {
	parallel(t)
	var stressed, swept []string
	sweep := []string{"sweep", "--plugin", "rxe", "--verb", "create-cq,alloc-pd", "--seed", "1"}
	for _, shard := range []string{"1/2", "2/2"} {
		stressed = append(stressed,
			stress(t, 7, "--defect", "credit-capability-not-reported", "--shard", shard).exits(1).out())
		swept = append(swept, rdmacheck(t, append(sweep, "--shard", shard)...).exits(0).out())
	}
	merged := mergeOf(t, stressed...).exits(1)
	merged.Expect(merged.report().Findings).
		To(HaveExactElements(And(HaveField("Count", 7), HaveField("Replay", "replay-1.json"))))
	var timed struct {
		Stress []struct {
			Ops      int
			Timeline []struct{ Ops, Findings int }
		}
	}
	merged.Expect(json.Unmarshal([]byte(merged.file("out/report.json")), &timed)).To(Succeed())
	findings := 0
	for _, machine := range timed.Stress {
		ops := 0
		for _, interval := range machine.Timeline {
			ops, findings = ops+interval.Ops, findings+interval.Findings
		}
		merged.Expect(ops).To(Equal(machine.Ops))
	}
	merged.Expect(findings).To(Equal(7))
	rdmacheck(t, "replay", merged.out()+"/replay-1.json", "--repeat", "1").exits(1)
	merged.Expect(mergeOf(t, swept...).exits(0).report().Sweep).
		To(Equal(rdmacheck(t, sweep...).exits(0).report().Sweep))
}

func TestReplayWritesCOrSaysWhatItCannotHave(t *testing.T) {
	parallel(t)
	run := stress(t, 200, "--defect", "srq-limit-event-lost", "--fail-fast").exits(1)
	rdmacheck(t, "replay", run.out()+"/replay-1.json", "--repeat", "1", "--shrink", "--emit-c").exits(1).says("repro.c")
	command(t, "cc", "-Wall", "-Wextra", "-Werror", run.out()+"/replay-1-repro/repro.c", "-libverbs", "-lpthread").
		exits(0)
	run.Expect(run.file("out/replay-1-repro/trace.txt")).To(HavePrefix("an SRQ falls below its limit"))

	pooled := stress(t, 200, "--defect", "pool-get-reads-head-unlocked", "--fail-fast").exits(1)
	rdmacheck(t, "replay", pooled.out()+"/replay-1.json", "--repeat", "1", "--emit-c").exits(2).
		says("cannot have", "SRQ pool")

	rdmacheck(t, "replay", run.out()+"/report.json").exits(2).says("is not a replay file")
	foreign := strings.NewReplacer(`"target": "model"`, `"target": "vm", "kernel": "`+os.TempDir()+`"`).
		Replace(run.file("out/replay-1.json"))
	rdmacheck(t, "replay", writeFile(t, t.TempDir()+"/foreign.json", foreign)).exits(2).says("give --kernel")
}

func TestStressRaisesNoAlarmOnARealDriver(t *testing.T) {
	parallel(t)
	run := stress(t, 4, "--plugin", "rxe", "--target", "vm", "--phase", "calm,churn").exits(0)
	run.Expect(run.report()).To(And(HaveField("Evidence", "software"),
		HaveField("Stress", HaveExactElements(HaveField("Races", BeNumerically(">", 0))))))
}

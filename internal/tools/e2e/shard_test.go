package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

func mergeOf(t *testing.T, parts ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{"report", "merge"}, parts...)...)
}

// outcomes has what must not depend on how a run was split.
func (r report) outcomes() (outcomes []string) {
	for _, result := range r.Results {
		outcomes = append(outcomes, fmt.Sprint(result.title(), " ", result.Verdict, " ", result.OpsDigest))
	}
	return outcomes
}

func TestAnInterruptedShardDoesNotPassAsWhole(t *testing.T) {
	parallel(t)
	part := rdmacheck(t, "run", "--plugin", "rxe", "--seed", "7", "--shard", "1/1")
	part.onLine = func(line string) {
		if strings.Contains(line, " 1/") {
			part.Expect(part.Process.Signal(os.Interrupt)).To(Succeed())
		}
	}
	merged := mergeOf(t, part.exits(3).out()).exits(3).says("part 1/1 was interrupted")
	merged.Expect(merged.report().Interrupted).To(BeTrue())
}

func TestTheSlurmArrayRunsOnePartInEachTask(t *testing.T) {
	parallel(t)
	script, err := filepath.Abs(root + "/scripts/slurm-array.sbatch")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	out := t.TempDir()
	arguments := []string{"run", "--plugin", "rxe", "--rule", "SRQ-7", "--fault", "none", "--defect",
		"srq-limit-event-lost"}
	task := func(id, last int) *invocation {
		i := command(t, script, arguments...)
		i.Env = append(i.Env, "RDMACHECK="+bin+"/rdmacheck", "RDMACHECK_OUT="+out, "SLURM_ARRAY_JOB_ID=4711",
			"SLURM_ARRAY_TASK_COUNT=3",
			"SLURM_ARRAY_TASK_MIN=0", fmt.Sprint("SLURM_ARRAY_TASK_MAX=", last), fmt.Sprint("SLURM_ARRAY_TASK_ID=", id))
		return i
	}
	task(0, 4).exits(2).says("no gaps")
	for id := range 3 {
		task(id, 2).exits(0, 1)
	}
	merged := mergeOf(t, out+"/part-1", out+"/part-2", out+"/part-3").exits(1).says("Does not conform", "seed 4711")
	whole := rdmacheck(t, slices.Concat(arguments, []string{"--seed", "4711"})...).exits(1)
	merged.Expect(merged.report().outcomes()).To(Equal(whole.report().outcomes()))

	failures := merged.report().with("fail")
	merged.Expect(len(failures)).To(BeNumerically(">", 1))
	for i, failure := range failures {
		merged.Expect(merged.file("out/" + failure.Failure.Pcap)).
			To(Equal(whole.file("out/" + whole.report().with("fail")[i].Failure.Pcap)))
	}
}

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

func TestMergedShardsEqualTheWholeRun(t *testing.T) {
	parallel(t)
	known := writeFile(t, t.TempDir()+"/mine.yaml",
		"version: 1\ndeviations:\n  - {rule: SRQ-8, check: gone, observed: 5, function: f, reason: r}\n")
	arguments := []string{"run", "--plugin", "rxe,mlx5", "--rule", "SRQ-8", "--fault", "none", "--fault",
		"memory-pressure", "--repeat", "2", "--known", known, "--seed", "7"}
	whole := rdmacheck(t, arguments...).exits(0)
	var folders, dealt []string
	for _, shard := range []string{"3/3", "1/3", "2/3"} {
		part := rdmacheck(t, append(arguments, "--shard", shard)...).exits(0).says("part " + shard)
		report := part.reportIn("rxe")
		part.Expect(len(report.Results)).To(BeNumerically("~", len(whole.reportIn("rxe").Results)/3, 1))
		part.Expect(report.StaleKnown).To(BeEmpty())
		folders, dealt = append(folders, part.out()), append(dealt, report.outcomes()...)
	}
	whole.Expect(dealt).To(ConsistOf(whole.reportIn("rxe").outcomes()))

	merged := mergeOf(t, folders...).exits(0).says("Conforms")
	for _, plugin := range []string{"rxe", "mlx5"} {
		got, want := merged.reportIn(plugin), whole.reportIn(plugin)
		merged.Expect(got.outcomes()).To(Equal(want.outcomes()))
		merged.Expect(got.Faults).To(ConsistOf(want.Faults))
		merged.Expect(got.StaleKnown).To(And(HaveLen(1), Equal(want.StaleKnown)))
		merged.Expect(merged.file("out/" + plugin + "/junit.xml")).To(ContainSubstring("SRQ-8"))
	}
	mergeOf(t, folders[0]+"/rxe", folders[1]+"/rxe", folders[2]+"/rxe").exits(2).
		says("mlx5 on model: parts 1/3, 2/3, 3/3 are missing")
}

func TestShardsWithNothingToJudgePassButTheirMergeDoesNot(t *testing.T) {
	parallel(t)
	var folders []string
	for _, shard := range []string{"1/2", "2/2"} {
		folders = append(folders, rdmacheck(t, "run", "--plugin", "rxe", "--rule", "DCA-1", "--fault", "none", "--seed",
			"7", "--shard", shard).exits(0).out())
	}
	mergeOf(t, folders...).exits(3).says("no part came to a verdict")

	idle := rdmacheck(t, "run", "--plugin", "rxe", "--rule", "SRQ-7", "--seed", "7", "--shard", "999/999").exits(0)
	idle.Expect(idle.report()).To(And(HaveField("Results", BeEmpty()), HaveField("Errors", BeEmpty())))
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

func TestBadShardsExit2(t *testing.T) {
	parallel(t)
	for arguments, says := range map[string]string{
		"run --shard 1/2":                "--shard needs --seed",
		"sweep --shard 1/2":              "--shard needs --seed",
		"run --seed 1 --shard 2":         "it takes I/N",
		"run --seed 1 --shard 0/2":       "numbered from 1 to 2",
		"run --seed 1 --shard 3/2":       "numbered from 1 to 2",
		"run --seed 1 --shard 1/0":       "from 1 to 10000 parts",
		"report merge":                   "requires at least 1 arg",
		"report marge":                   `unknown command "marge"`,
		"report merge nowhere":           "no such file",
		"report merge .":                 "has no report.json",
		"run --seed 1 --shard 1/2/3":     "it takes I/N",
		"run --seed 1 --shard 1/1000000": "from 1 to 10000 parts",
	} {
		rdmacheck(t, strings.Fields(arguments)...).exits(2).says(says)
	}
}

func TestMergeRefusesWhatIsNotOneWholeRun(t *testing.T) {
	parallel(t)
	run := func(flags string) *invocation {
		return rdmacheck(t, strings.Fields("run --plugin rxe --rule SRQ-7 --fault none --seed 7 "+flags)...).exits(0)
	}
	sweep := func(flags string) string {
		return rdmacheck(t, strings.Fields("sweep --plugin rxe --seed 7 "+flags)...).exits(0).out()
	}
	first, second := run("--shard 1/2").out(), run("--shard 2/2")
	text := second.file("out/report.json")
	file := func(text string) string { return writeFile(t, t.TempDir()+"/report.json", text) }
	edited := func(before, after string) string { return file(strings.Replace(text, before, after, 1)) }
	huge := file("")
	second.Expect(os.Truncate(huge, 1<<30)).To(Succeed())
	swept := sweep("--verb alloc-pd --shard 2/2")

	for says, parts := range map[string][]string{
		"part 2/2 is missing":       {first},
		"part 1/2 is given twice":   {first, second.out(), first + "/report.json"},
		"its run had no --shard":    {first, run("").out()},
		"has been merged already":   {mergeOf(t, first, second.out()).exits(0).out()},
		"differ in their seed":      {first, run("--shard 2/2 --seed 8").out()},
		"differ in their number of": {first, run("--shard 2/3").out()},
		"differ in their specs":     {first, run("--shard 2/2 --rule SRQ-8").out()},
		"differ in their --fault":   {first, run("--shard 2/2 --fault memory-pressure").out()},
		"differ in their --strict":  {first, run("--shard 2/2 --strict").out()},
		"differ in their command":   {first, swept},
		"differ in their --verb":    {sweep("--verb create-cq --shard 1/2"), swept},
		"differ in their kernel":    {first, edited(`"kernel": ""`, `"kernel": "6.1"`)},
		"differ in their version":   {first, edited(`"version": "`, `"version": "other`)},
		"it is truncated":           {first, file(text[:len(text)/2])},
		"it is not a report":        {first, second.out() + "/junit.xml"},
		"it has no schema":          {first, file(`{"name": "another tool"}`)},
		"schema 2, from a newer":    {first, edited(`"schema": 1`, `"schema": 2`)},
		`unknown field "novelty"`:   {first, edited(`{`, `{"novelty": 1,`)},
		`unknown verdict "fine"`:    {first, edited(`"verdict": "pass"`, `"verdict": "fine"`)},
		"is too large":              {first, huge},
		"would replace":             {first, second.out(), "--out", first},
	} {
		refused := mergeOf(t, parts...).exits(2).says(says)
		refused.Expect(refused.out()).NotTo(BeADirectory())
	}
}

func TestMergeChecksTheReplaysOfAFinding(t *testing.T) {
	parallel(t)
	const short = `{"format": "rdmacheck-replay", "version": 1, "finding": {"kind": "leak", "title": "leak: qp"},
		"stack": {"plugin": "rxe", "target": "model"}, "steps": [{"settle": {}}]}`
	var folders []string
	for i, replay := range []string{strings.Replace(short, "[", `[{"settle": {}}, `, 1), short} {
		part := rdmacheck(t, "run", "--plugin", "rxe", "--rule", "SRQ-7", "--fault", "none", "--seed", "7", "--shard",
			fmt.Sprint(i+1, "/2")).exits(0)
		found := `"findings": [{"kind": "leak", "title": "leak: qp", "count": 1, "replay": "kept.json"}]`
		writeFile(t, part.out()+"/report.json",
			strings.Replace(part.file("out/report.json"), `"findings": []`, found, 1))
		writeFile(t, part.out()+"/kept.json", replay)
		folders = append(folders, part.out())
	}
	merged := mergeOf(t, folders...).exits(1).says("leak: qp (new, seen 2 times)")
	merged.Expect(merged.file("out/report.json")).NotTo(ContainSubstring("kept.json"))

	writeFile(t, folders[0]+"/kept.json", "{}")
	mergeOf(t, folders...).exits(2).says(`the replay of "leak: qp"`)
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

package cli_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

func TestMergedShardsEqualTheWholeRun(t *testing.T) {
	slow(t)
	f := newFolder(t)
	f.write("mine.yaml",
		"version: 1\ndeviations:\n  - {rule: LIMIT-1, check: gone, observed: 5, function: f, reason: r}\n")
	const words = "run --suite basic --fault none --fault memory-pressure --repeat 2 --known mine.yaml --seed 7"
	f.run(0, words)
	whole := map[string]*report.Report{"acme": f.report("acme"), "beta": f.report("beta")}
	var dealt []string
	for _, i := range []string{"3", "1", "2"} {
		part := f.run(0, words+" --out out/"+i+" --shard "+i+"/3", "part "+i+"/3").report(i + "/acme")
		f.Expect(len(part.Results)).To(BeNumerically("~", len(whole["acme"].Results)/3, 1))
		f.Expect(part.StaleKnown).To(BeEmpty())
		dealt = append(dealt, outcomes(part)...)
	}
	f.Expect(dealt).To(ConsistOf(outcomes(whole["acme"])))

	f.run(0, "report merge out/3 out/1 out/2 --out out/merged", "Conforms")
	for plugin, want := range whole {
		got := f.report("merged/" + plugin)
		f.Expect(outcomes(got)).To(Equal(outcomes(want)))
		f.Expect(got.Faults).To(HaveExactElements(HaveField("Fired", want.Faults[0].Fired)))
		f.Expect(got.StaleKnown).To(And(HaveLen(1), Equal(want.StaleKnown)))
		f.Expect(f.file("out/merged/" + plugin + "/junit.xml")).To(ContainSubstring("LIMIT-1"))
	}
	f.run(2, "report merge out/1/acme out/2/acme out/3/acme --out none",
		"beta on model: parts 1/3, 2/3, 3/3 are missing")
}

func TestShardsWithNothingToJudgePassButTheirMergeDoesNot(t *testing.T) {
	t.Parallel()
	const words = "run --plugin acme --suite extra --fault none --seed 7 --shard "
	idle := rdmacheck(t, 0, words+"1/2 --out 1").run(0, words+"2/2")
	idle.Expect(idle.report()).To(And(HaveField("Results", BeEmpty()), HaveField("Errors", BeEmpty())))
	idle.run(3, "report merge 1 out --out merged", "no part came to a verdict")
}

func TestMergeRefusesWhatIsNotOneWholeRun(t *testing.T) {
	slow(t)
	f := newFolder(t)
	made := 0
	part := func(words string) string {
		made++
		f.run(0, fmt.Sprint(words, " --out part-", made))
		return fmt.Sprint(" part-", made)
	}
	const run = "run --plugin acme --rule LIMIT-1 --fault none --seed 7 "
	const sweep = "sweep --plugin acme --seed 7 "
	first, second, swept := part(run+"--shard 1/2"), part(run+"--shard 2/2"), part(sweep+"--verb alloc-pd --shard 2/2")
	list := f.write("list", "version: 2\nfindings: [{title: T, intermittent: true, function: f, reason: r}]")
	for says, parts := range map[string]string{
		"part 2/2 is missing":         first,
		"part 1/2 is given twice":     first + second + first + "/report.json",
		"its run had no --shard":      first + part(run),
		"has been merged already":     part("report merge" + first + second),
		"differ in their seed":        first + part(run+"--shard 2/2 --seed 8"),
		"differ in their number of":   first + part(run+"--shard 2/3"),
		"differ in their specs":       first + part(run+"--shard 2/2 --rule OPEN-1"),
		"differ in their --fault":     first + part(run+"--shard 2/2 --fault memory-pressure"),
		"differ in their --strict":    first + part(run+"--shard 2/2 --strict"),
		"differ in their known lists": first + part(run+"--shard 2/2 --known "+list),
		"differ in their command":     first + swept,
		"differ in their --verb":      part(sweep+"--verb create-cq/small --shard 1/2") + swept,
		"would replace":               first + second + " --out" + first,
	} {
		f.run(report.ExitUsage, "report merge"+parts, says)
		f.Expect(f.out()).NotTo(BeADirectory())
	}
}

func TestMergeChecksTheReplaysOfAFinding(t *testing.T) {
	t.Parallel()
	const short = `{"format": "rdmacheck-replay", "version": 1, "finding": {"kind": "leak", "title": "leak: qp"},
		"stack": {"plugin": "acme", "target": "model"}, "steps": [{"settle": {}}]}`
	const found = `"findings": [{"kind": "leak", "title": "leak: qp", "count": 1, "replay": "kept.json"}]`
	f := newFolder(t)
	for part, recording := range map[string]string{"1": strings.Replace(short, "[", `[{"settle": {}}, `, 1),
		"2": short} {
		text, err := os.ReadFile(stored + "/part-" + part + "/report.json")
		f.Expect(err).NotTo(HaveOccurred())
		f.write(part+"/report.json", strings.Replace(string(text), `"findings": []`, found, 1))
		f.write(part+"/kept.json", recording)
	}
	f.run(1, "report merge 1 2", "leak: qp (new, seen 2 times)")
	f.Expect(f.file("out/" + f.report().Findings[0].Replay)).To(Equal(short))
	f.Expect(f.file("out/report.json")).NotTo(ContainSubstring("kept.json"))

	f.write("1/kept.json", "{}")
	f.run(2, "report merge 1 2", `the replay of "leak: qp"`)
}

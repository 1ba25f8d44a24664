package report

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

// partsOf makes the reports the parts of one run.
func partsOf(reports ...*Report) (parts []Part) {
	for i, r := range reports {
		r.Plugin, r.Target, r.Evidence = "acme", "vm", "software"
		r.Shard = &Shard{Index: i + 1, Count: len(reports), Stacks: []string{r.Name()}}
		parts = append(parts, Part{Report: r, Path: r.Shard.String()})
	}
	return parts
}

func mustMerge(g *WithT, parts []Part) *Report {
	g.THelper()
	run, err := Merge(parts)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(run).To(HaveLen(1))
	return run[0]
}

func save(g *WithT, part Part, dir string) {
	part.Folder = dir
	files, err := part.Files()
	g.Expect(err).NotTo(HaveOccurred())
	for _, file := range files {
		g.Expect(os.WriteFile(file.Path, file.Data, 0o644)).To(Succeed())
	}
}

// reload takes a part through a folder with these other files. A replay has a step for each byte.
func reload(t *testing.T, part Part, files map[string]string) ([]Part, error) {
	g, dir := NewWithT(t), t.TempDir()
	save(g, part, dir)
	for name, text := range files {
		g.Expect(os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644)).To(Succeed())
	}
	return LoadParts([]string{dir}, func(recording []byte) (int, error) { return len(recording), nil })
}

func TestMergeFoldsStressResults(t *testing.T) {
	g := NewWithT(t)
	parts := partsOf(reportOf(Pass, Pass), reportOf(Fail, Unsupported), reportOf(Error, Deviation))
	for i, part := range parts {
		part.Stress = []Stressed{{Timeline: []Interval{{Findings: i}}}}
		for j, name := range []string{"first", "second"} {
			result := &part.Results[j]
			result.Suite, result.Name, result.Seconds, result.Findings = StressSuite, name, 1, []string{part.Path}
		}
	}
	merged := mustMerge(g, parts)
	g.Expect(merged.Results).To(HaveExactElements(HaveField("Verdict", Fail), HaveField("Verdict", Deviation)))
	g.Expect(merged.Results[0]).
		To(And(HaveField("Seconds", 3.0), HaveField("Findings", HaveLen(3)), HaveField("Failure", Not(BeNil()))))
	g.Expect(merged.Stress).To(Equal(slices.Concat(parts[0].Stress, parts[1].Stress, parts[2].Stress)))
}

func TestMergeJoinsFindingsAndSweeps(t *testing.T) {
	g := NewWithT(t)
	recordings := []string{"", "longer", "short", "the longest"}
	var parts []Part
	for i, part := range partsOf(reportOf(Pass), reportOf(Pass), reportOf(Pass), reportOf(Pass)) {
		part.Sweep = []Swept{{Verb: part.Path}}
		part.Findings = []Finding{{Title: "leak", Count: 2, Known: i != 1, Causes: []Cause{{Verb: part.Path}}}}
		if recordings[i] != "" {
			part.Findings[0].Replay = "replay.json"
		}
		loaded, err := reload(t, part, map[string]string{"replay.json": recordings[i]})
		g.Expect(err).NotTo(HaveOccurred())
		parts = slices.Concat(loaded, parts)
	}
	merged := mustMerge(g, parts)
	g.Expect(merged.Findings).To(HaveExactElements(
		And(HaveField("Count", 6), HaveField("Known", true), HaveField("Causes", HaveLen(3)),
			HaveField("Recording", []byte("short"))),
		And(HaveField("Count", 2), HaveField("Known", false), HaveField("Recording", []byte("longer"))),
	))
	g.Expect(merged.Sweep).To(Equal([]Swept{{Verb: "1/4"}, {Verb: "2/4"}, {Verb: "3/4"}, {Verb: "4/4"}}))
	g.Expect(merged.ExitStatus()).To(Equal(ExitFailed))
}

func TestMergeSaysWhatNoPartCan(t *testing.T) {
	g := NewWithT(t)
	g.Expect(mustMerge(g, partsOf(reportOf(Unsupported), reportOf())).Errors).To(ConsistOf("no part came to a verdict"))

	parts := partsOf(reportOf(Pass), reportOf(Pass))
	parts[0].Faults = []Fault{{Name: "rare"}, {Name: "dud"}}
	parts[1].Faults = []Fault{{Name: "rare", Fired: 1}, {Name: "dud"}}
	gone := Awaited{Origin: "list:1", Rule: "SRQ-1", Check: "gone"}
	parts[0].Shard.Awaited, parts[1].Shard.Awaited = []Awaited{gone}, []Awaited{gone}
	merged := mustMerge(g, parts)
	g.Expect(merged.Errors).To(ConsistOf("the fault dud never fired"))
	g.Expect(merged.StaleKnown).To(ConsistOf(`list:1: SRQ-1 has no check "gone"`))

	// The check may be in a spec that the second part could not run.
	parts[1].Stack, parts[1].Errors, parts[1].Shard.Awaited = Stack{Plugin: "acme", Target: "vm"},
		[]string{"no boot"}, nil
	merged = mustMerge(g, parts)
	g.Expect(merged.Errors).To(ConsistOf("part 2/2: no boot"))
	g.Expect(merged.StaleKnown).To(BeEmpty())
}

func TestMergeComparesStacksButForTheAccelerator(t *testing.T) {
	g := NewWithT(t)
	parts := partsOf(reportOf(Pass), reportOf(Pass))
	parts[0].Accelerator, parts[1].Accelerator = "kvm", "tcg"
	g.Expect(mustMerge(g, parts).Accelerator).To(Equal("kvm, tcg"))
	parts[0].Kernel, parts[1].Kernel = "6.12.1", "6.12.2"
	g.Expect(Merge(parts)).Error().
		To(MatchError(`the parts differ in their kernel: 1/2 has "6.12.1", and 2/2 has "6.12.2"`))
}

func TestAPartNamesNoFileOutsideItsFolder(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	outside := filepath.Join(dir, "outside")
	g.Expect(os.WriteFile(outside, nil, 0o644)).To(Succeed())
	for _, name := range []string{outside, "../outside", "..", "link", "absent"} {
		for _, point := range []func(*Report){
			func(r *Report) { r.Results[0].Failure.Pcap = name },
			func(r *Report) { r.Findings = []Finding{{Replay: name}} },
		} {
			part := partsOf(reportOf(Fail))[0]
			point(part.Report)
			folder, err := os.MkdirTemp(dir, "")
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(os.Symlink(outside, filepath.Join(folder, "link"))).To(Succeed())
			save(g, part, folder)
			g.Expect(LoadParts([]string{folder}, nil)).Error().
				To(MatchError(MatchRegexp("the (packets|replay) of")), name)
		}
	}
	part := partsOf(reportOf(Pass))[0]
	part.Plugin = "../acme"
	g.Expect(reload(t, part, nil)).Error().To(MatchError(ContainSubstring("is no name for a plugin")))
}

func TestMergeRefusesPartsOfAnotherVersionAndIsNotWholeWithOneThatWasInterrupted(t *testing.T) {
	g, parts := NewWithT(t), partsOf(reportOf(Pass), reportOf(Pass))
	parts[1].Interrupted = true
	g.Expect(mustMerge(g, parts)).To(And(HaveField("Interrupted", true), HaveField("ExitStatus()", ExitLabBroken),
		HaveField("Errors", ConsistOf("part 2/2 was interrupted"))))
	parts[1].Version = "other"
	g.Expect(Merge(parts)).Error().To(MatchError(ContainSubstring("differ in their version")))
}

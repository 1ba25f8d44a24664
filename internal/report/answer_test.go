package report

import (
	"testing"

	. "github.com/onsi/gomega"
)

func on(evidence string, verdicts ...Verdict) *Report {
	r := reportOf(verdicts...)
	r.Plugin, r.Target, r.Evidence = "acme", "vm", evidence
	return r
}

func TestTheAnswerClaimsNoMoreThanItsEvidence(t *testing.T) {
	g := NewWithT(t)
	part, failedPart, interrupted, measured := on(HardwareEvidence, Pass), on(HardwareEvidence, Fail),
		on(HardwareEvidence, Pass), on(ModelEvidence)
	part.Shard, failedPart.Shard, interrupted.Interrupted, measured.Measurements = &Shard{Index: 1, Count: 2},
		&Shard{Index: 2, Count: 2}, true, []Measurement{{}}
	for i, c := range []struct {
		run             Run
		headline, limit string
	}{
		{Run{on(HardwareEvidence, Pass, Deviation, Skipped)}, "Conforms", ""},
		{Run{on(ModelEvidence, Pass)}, "Conforms on the model", "All results are the model's"},
		{Run{on(ModelEvidence, Pass), on(HardwareEvidence, Unsupported)}, "Conforms on the model",
			"say nothing of any driver"},
		{Run{on(ModelEvidence, Fail, Fail), on(SoftwareEvidence, Pass)}, "Does not conform on the model",
			"2 results are the model's"},
		{Run{on(EmulatedEvidence, Pass)}, "Conforms on an emulated device", "nothing of firmware or silicon"},
		{Run{on(HardwareEvidence, Unsupported)}, "Nothing was judged", ""},
		{Run{on(HardwareEvidence, Pass, Error)}, "No answer", ""},
		{Run{interrupted}, "No answer", "interrupted"},
		{Run{part}, "No whole answer", "part 1/2 alone"},
		{Run{failedPart}, "Does not conform", "part 2/2 alone"},
		{Run{measured}, "Measurements, with no verdict", "figures say nothing of any driver"},
	} {
		answer := c.run.Answer(nil)
		g.Expect(answer.Headline()).To(Equal(c.headline), "case %d", i)
		if c.limit == "" {
			g.Expect(answer.Limits).To(BeEmpty(), "case %d", i)
		} else {
			g.Expect(answer.Limits).To(HaveExactElements(ContainSubstring(c.limit)), "case %d", i)
		}
	}
}

func TestOfAllDevicesOnlyAnEmulatedOneIsCountedApart(t *testing.T) {
	g, r := NewWithT(t), on(EmulatedEvidence, Pass, Fail, Pass, Skipped)
	for i, decider := range []string{"driver", "driver", "device", "device"} {
		r.Results[i].DecidedBy = decider
	}
	g.Expect(r.Shares()).To(HaveExactElements(
		HaveField("String()", "1 pass, 0 deviation, 1 fail: the real driver and library"),
		HaveField("String()", HavePrefix("1 pass, 0 deviation, 0 fail: our emulated device"))))
	r.Evidence = HardwareEvidence
	g.Expect(r.Shares()).To(BeEmpty())
}

func TestWhatTheReferenceDecidesIsNeverShownAsTheDrivers(t *testing.T) {
	g := NewWithT(t)
	for _, evidence := range []string{SoftwareEvidence, EmulatedEvidence, HardwareEvidence} {
		r := on(evidence, Pass, Pass, Pass)
		for i, decider := range []string{ByReference, ByReference, ByDriver} {
			r.Results[i].Suite, r.Results[i].DecidedBy = "srqpool", decider
		}
		for _, text := range []string{Run{r}.Summary(), string(Run{r}.Markdown(nil))} {
			g.Expect(text).To(And(
				ContainSubstring("1 pass, 0 deviation, 0 fail: the real driver"),
				ContainSubstring("2 pass, 0 deviation, 0 fail: reference code"),
				MatchRegexp(`srqpool \(reference\)\D+2\b`),
				ContainSubstring("2 results are decided by reference code")), evidence)
		}
		r.Results = r.Results[:2]
		g.Expect(Run{r}.Answer(nil).Headline()).To(Equal("Conforms in the reference code"))
	}
}

func TestWhatIsKnownIsNotNewEvenWithStrict(t *testing.T) {
	g, r := NewWithT(t), on(SoftwareEvidence, Fail, Fail, Fail)
	r.Strict, r.StaleKnown = true, []string{"list:1"}
	r.Results[1].Reason, r.Results[2].Reason = KnownButStrict+"it rounds", "old\nits stack"
	r.Findings = []Finding{{Title: "old", Known: true}, {Title: "fresh"}}
	topic := func(heading string, texts ...any) OmegaMatcher {
		for i, text := range texts {
			texts[i] = HaveField("Text", ContainSubstring("%s", text))
		}
		return And(HaveField("Heading", heading), HaveField("Notes", HaveExactElements(texts...)))
	}
	g.Expect(Run{r}.News()).To(HaveExactElements(topic("New failures", "SRQ-1: why"), topic("New findings", "fresh"),
		topic("Known entries to review", "list:1")))
	g.Expect(Run{r}.Known()).To(HaveExactElements(topic("Known, and failed by --strict", "it rounds", "old"),
		topic("Known findings", "old")))
}

func TestEachKnownCauseOfAResultIsShown(t *testing.T) {
	g, r := NewWithT(t), on(SoftwareEvidence, Deviation, Deviation)
	r.Results[0].Reason, r.Results[1].Reason = "f: it rounds\ng: it races", "g: it races"
	note := func(ending string, results ...int) OmegaMatcher {
		return And(HaveField("Text", HaveSuffix("%s", ending)), HaveField("Results", results))
	}
	g.Expect(Run{r}.Known()).
		To(HaveExactElements(HaveField("Notes", HaveExactElements(note("f: it rounds", 0), note("g: it races", 0, 1)))))

	r.Strict = true
	for i, result := range r.Results {
		r.Results[i].Verdict, r.Results[i].Reason = Fail, KnownButStrict+result.Reason
	}
	g.Expect(Run{r}.Known()).To(HaveExactElements(HaveField("Notes",
		HaveExactElements(note("f: it rounds", 0), note(KnownButStrict+"g: it races", 0, 1)))))
}

func TestAFigureIsProofAndGetsNoJUnit(t *testing.T) {
	g := NewWithT(t)
	r := on(ModelEvidence)
	r.Measurements = []Measurement{{Series: []Series{{Points: []Point{{1, 2}}}}}}
	Run{r}.DemandProof("nothing")
	g.Expect(r.Errors).To(BeEmpty())
	g.Expect(r.Files()).To(HaveExactElements(HaveField("Path", "report.json")))

	r.Measurements[0].Series = nil
	Run{r}.DemandProof("nothing")
	g.Expect(r.Errors).To(ConsistOf("nothing"))
}

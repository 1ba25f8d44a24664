package sweep

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// titlesOf gives those of a trial of create-srq, in which a malloc has failed unless it is the control.
func titlesOf(control *outcome, s *script, inspection lab.Inspection) (o *outcome, titles []string) {
	o = &outcome{trial: trial{tally: newTally()}, script: s, inspection: inspection}
	if control != nil {
		o.tally.control, o.point = control, &wire.Point{Kind: wire.Point_MALLOC}
	}
	o.observe(nil)
	o.observed = o.blame(o.observed)
	for _, finding := range o.observed.Findings {
		titles = append(titles, finding.Title)
	}
	return o, titles
}

func TestNeitherAKernelReportNorABreakdownHidesTheRestOfATrial(t *testing.T) {
	warning, violation := report.NewFinding(report.KernelFinding, "WARNING", "put", ""),
		report.NewFinding(report.DeviceFinding, "device: a stray write", "", "")
	_, titles := titlesOf(&outcome{}, &script{symptom: "no error is set"},
		lab.Inspection{Findings: []report.Finding{warning}})
	NewWithT(t).Expect(titles).
		To(HaveExactElements("WARNING in put", "no error is set, after a failure in malloc during create-srq"))
	_, titles = titlesOf(&outcome{}, &script{},
		lab.Inspection{Findings: []report.Finding{violation}, Broken: errors.New("QEMU ended")})
	NewWithT(t).Expect(titles).To(HaveExactElements(HavePrefix("device: a stray write")))
}

func TestAFailureIsBlamedOnlyForMoreThanTheVerbLeaksWithout(t *testing.T) {
	leaking := func(pages int64) lab.Inspection {
		leak := report.NewFinding(report.LeakFinding, "leak: pinned pages", "", "")
		leak.Leaked = pages
		return lab.Inspection{Findings: []report.Finding{leak}}
	}
	control, _ := titlesOf(nil, &script{}, leaking(1))
	_, usual := titlesOf(control, &script{}, leaking(1))
	_, more := titlesOf(control, &script{}, leaking(2))
	NewWithT(t).Expect(append(usual, more...)).
		To(HaveExactElements(HaveSuffix("with no failure"), HaveSuffix("in malloc during create-srq")))
}

package replaycmd

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func TestOnlyAWholePlayingShowsThatABugIsGone(t *testing.T) {
	steps := make([]*replayfile.Step, 2)
	file := &replayfile.File{Finding: &replayfile.Finding{Title: "sought"}, Steps: steps}
	showing := func(title string) judge.Observation {
		return judge.Observation{Findings: []report.Finding{{Title: title}}}
	}
	for _, c := range []struct {
		outcome replay.Outcome
		lacking []string
		verdict report.Verdict
		reason  string
	}{
		{replay.Outcome{Steps: steps, Observation: showing("another")}, nil, report.Pass, ""},
		{replay.Outcome{Steps: steps[:1], Observation: showing("sought")}, []string{"dca"}, report.Fail, "sought"},
		{replay.Outcome{Steps: steps[:1]}, nil, report.Error, "1 of its 2 steps could not be played"},
		{replay.Outcome{Steps: steps}, []string{"dca"}, report.Error, "it needs what this stack lacks: dca"},
		{*replay.Broken(errors.New("no boot")), nil, report.Error, "no boot"},
	} {
		NewWithT(t).Expect((&replayer{lacking: c.lacking}).judge(file, &c.outcome)).
			To(And(HaveField("Verdict", c.verdict), HaveField("Reason", c.reason)))
	}
}

package sweep

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func TestALeakIsInDoubtOnlyIfAFailedDestroyInItsGuestComesBeforeItRecurs(t *testing.T) {
	// A letter is a trial: . is plain, l leaks, d has a failed destroy, and L and D also end their guest.
	// The first leak is the one in question.
	for trials, inDoubt := range map[string]bool{
		"ld": true, "l..D": true, "l": false, "dl.": false, "Ld": false, "lLd": false, "lld": false, "ldl": true,
	} {
		w, program := newWorker(nil, nil), &Tally{Verb: Verb{Case: &workload.Case{}}}
		var leaks []monitor.Leak
		for i, letter := range trials {
			o := &outcome{trial: trial{tally: program}, script: &script{}}
			o.closes, o.inspection.Replaced = letter == 'd' || letter == 'D', letter == 'L' || letter == 'D'
			w.trials[i+1] = o
			if letter == 'l' || letter == 'L' {
				finding := report.NewFinding(report.LeakFinding, "leak: memory from get_dma_mr", "", "")
				leaks = append(leaks, monitor.Leak{Finding: finding, Inspection: i + 1})
			}
		}
		NewWithT(t).Expect(w.mayBeLostLater(leaks[0], leaks)).To(Equal(inDoubt), trials)
	}
}

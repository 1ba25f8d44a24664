package stress

import (
	"encoding/json"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestTheTimelineOfANightIsSmallAndLosesNothing(t *testing.T) {
	g := NewWithT(t)
	const night, step = 8 * time.Hour, 300 * time.Millisecond
	var line timeline
	steps := 0
	for now := step; now <= night; now += step {
		steps++
		interval := line.advance(now, Phases()[steps/10%len(Phases())], uint64(7*steps))
		interval.Findings++
		interval.Restarts += 2
	}
	var end, inPhases float64
	var ops, findings, restarts int
	for _, interval := range line.snapshot() {
		g.Expect(interval.Start).To(BeNumerically("~", end, 0.01))
		g.Expect(float64(interval.Ops) / interval.Seconds).To(BeNumerically("~", 7/step.Seconds(), 0.5))
		end, ops, findings, restarts = end+interval.Seconds, ops+int(interval.Ops), findings+
			interval.Findings, restarts+interval.Restarts
		for _, seconds := range interval.Phases {
			inPhases += seconds
		}
	}
	g.Expect([]float64{end, inPhases}).To(HaveEach(BeNumerically("~", night.Seconds(), 0.1)))
	g.Expect([]int{ops, findings, restarts}).To(Equal([]int{7 * steps, steps, 2 * steps}))
	encoded, err := json.MarshalIndent(line.snapshot(), "", "  ")
	g.Expect(len(encoded), err).To(BeNumerically("<", 40<<10))
}

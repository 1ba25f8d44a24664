package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/formatter"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
)

// A pairedRun runs each spec twice in a row in one guest: beside our fault, and beside the
// baseline. Both then meet the same load on the host, which whole passes would not.
type pairedRun struct {
	config         session.Config
	ours, baseline func(*harness.Lab) harness.Disturbance

	slot   session.Slot
	rounds []*round
}

// A round is one pass through some rules.
type round struct {
	rules          []harness.Rule
	ours, baseline totals
}

type totals struct {
	specs int
	// These are seconds. took includes starting and stopping the fault, teardown and monitors.
	took, active float64
	fired        uint64
}

func (t totals) rate() float64 { return float64(t.fired) / t.active }

// add returns rounds that are filled in by run.
func (p *pairedRun) add(count int, rules ...harness.Rule) []*round {
	for range count {
		p.rounds = append(p.rounds, &round{rules: rules})
	}
	return p.rounds[len(p.rounds)-count:]
}

// run uses up Ginkgo's one tree.
func (p *pairedRun) run(ctx context.Context) (err error) {
	ginkgo.Describe("", ginkgo.MustPassRepeatedly(2), func() {
		for i, r := range p.rounds {
			for _, rule := range r.rules {
				// Ginkgo orders containers by their place in the source, so each round gets a made-up one.
				ginkgo.Describe(rule.ID, types.CodeLocation{FileName: "round", LineNumber: i + 1}, func() {
					ginkgo.BeforeEach(func() {
						gomega.Expect(ctx.Err()).To(gomega.Succeed())
						// The second of a pair finds caches warm, so the two take turns at going first.
						pair := min(r.ours.specs, r.baseline.specs)
						if (i+pair+ginkgo.CurrentSpecReport().NumAttempts)%2 == 0 {
							p.begin(rule, p.ours, &r.ours)
						} else {
							p.begin(rule, p.baseline, &r.baseline)
						}
					})
					rule.Specs((*harness.Lab)(&p.slot))
				})
			}
		}
	})
	ginkgo.ReportAfterEach(func(spec ginkgo.SpecReport) {
		if err == nil && spec.State != types.SpecStatePassed {
			err = fmt.Errorf("%s: %s: %s", spec.FullText(), spec.State, spec.Failure.Message)
		}
	})
	gomega.RegisterFailHandler(ginkgo.Fail)
	formatter.ColorableStdOut = io.Discard
	config, _ := ginkgo.GinkgoConfiguration()
	config.FailFast, config.Timeout = true, math.MaxInt64
	if !ginkgo.RunSpecs(noTest{}, "bench", config) && err == nil {
		err = errors.New("the specs did not run")
	}
	return err
}

func (p *pairedRun) begin(rule harness.Rule, start func(*harness.Lab) harness.Disturbance, sum *totals) {
	config := p.config
	config.Rule, config.Rand = rule.ID, rand.New(rand.NewPCG(1, 1))
	began, s := time.Now(), p.slot.Begin(config)
	ginkgo.DeferCleanup(func() {
		if ginkgo.CurrentSpecReport().State != types.SpecStatePassed {
			return
		}
		s.TearDown()
		inspection := s.Inspect()
		s.BreakOn(inspection.Broken)
		gomega.Expect(inspection.Findings).To(gomega.BeEmpty())
		fault := s.Outcome().Faults[0]
		*sum = totals{sum.specs + 1, sum.took + time.Since(began).Seconds(), sum.active + fault.Seconds,
			sum.fired + fault.Fired}
	})
	s.Start(nil)
	s.Disturb("", false, start((*harness.Lab)(&p.slot)))
}

// noTest stands in for the *testing.T that Ginkgo fails.
type noTest struct{}

func (noTest) Fail() {}

package faults

import (
	"flag"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
)

type events struct{ disrupter }

func (events) Name() string { return "events" }

func (events) Summary() string {
	return "raises asynchronous events for objects as they are created and destroyed"
}

func (events) Configure(*flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	return func(lab *harness.Lab) harness.Disturbance {
		const atDestroy = wire.Disruption_EVENTS_AT_DESTROY
		if lab.WhyNot(atDestroy) != "" {
			// Any driver raises some if it is given cause.
			return newDisruption(lab, nil, wire.Disruption_NONE, func() uint64 {
				return scenario.ProvokeAtDestroy(lab)
			})
		}
		return &storm{disruption: newDisruption(lab, nil, wire.Disruption_NONE, func() uint64 {
			fired := scenario.EventsAtDestroy(lab) + scenario.ProvokeAtDestroy(lab)
			// A driver that crashes on these would leave no spec judged.
			const atCreateOdds = 8
			if lab.Rand().IntN(atCreateOdds) == 0 {
				fired += scenario.EventsAtCreate(lab)
			}
			return fired
		})}
	}
}

// A storm starts with a program, which nothing stops to watch its objects go. A spec would take the events for wrong.
type storm struct{ *disruption }

func (s *storm) Intercept(ops []*wire.Op, next runner) []*wire.Result {
	if len(ops) == 0 && s.lasting == nil {
		s.lasting = []kind{wire.Disruption_EVENTS_AT_DESTROY}
		s.start()
	}
	return next(ops)
}

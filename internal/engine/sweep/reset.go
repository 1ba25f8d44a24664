package sweep

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/aftermath"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor/failpoints"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// Resets are the kinds that can strike at a command. The first is the usual one.
var Resets = []wire.Disruption_Kind{wire.Disruption_FIRMWARE_RESET, wire.Disruption_GLOBAL_RESET,
	wire.Disruption_FATAL_ERROR}

// sweepResets has the device reset at each command of a verb, in place of a failure.
func (w *worker) sweepResets(tally *Tally) {
	if tally.Unsupported = w.info.WhyNot(w.Reset); tally.Verb.request != nil {
		tally.Unsupported = "a work request gives the device no command"
	}
	if tally.Unsupported != "" {
		return
	}
	if w.runControl(tally, trial{shortage: inDevice(wire.Never)}); tally.halted {
		return
	}
	p := tally.control.path
	if len(p) == 0 {
		tally.Unsupported = "it gives the device no command"
	}
	tally.Passes++
	for index := range p {
		if id, wanted := tally.wants(p, index, false); wanted && !tally.halted && !tally.costly[id] {
			tally.attempt(id)
			// The driver's own work may come between, so the aim counts only commands of the same name.
			name := failpoints.Key(p[index])
			before := lists.Keep(p[:index], func(earlier *wire.Point) bool { return failpoints.Key(earlier) == name })
			reset := &wire.Disruption{Kind: w.Reset, Seed: w.Seed + uint64(index),
				At: &wire.Refusal{Name: name, After: uint32(len(before))}}
			if o := w.record(tally, trial{expected: p[index], reset: reset}); o.point != nil {
				tally.count(injection{p, index, inDevice}, o)
			}
		}
	}
}

// playReset makes the call under a reset, which leaves nothing of its objects. A new context must then work.
func (o *outcome) playReset(plain lab.Lab, c call, seed uint64) {
	o.call = c.op
	if o.startReset(o.reset); o.ended() {
		return
	}
	result := o.try(c.op)
	o.returned, o.refused, o.point = result != nil, result.Failed(), o.expected
	if o.ended() {
		return
	}
	ctx, cancel := plain.Info().Deadline(0)
	defer cancel()
	strikes, err := plain.Info().SoftDevice.CountStrikes(ctx, o.reset)
	if o.Err = err; strikes.GetCount() == 0 {
		o.point = nil
	}
	o.survive(plain, o.reset.GetKind())
	if !o.ended() {
		newFixture(o.script, qpKind{}, seed).sendMessage()
	}
}

func (s *script) startReset(reset *wire.Disruption) {
	if s.Flush(); !s.ended() {
		s.Err = s.lab.Faults().Disruptions.Start(reset)
	}
}

// survive runs on a lab that records nothing, since a replay does the same of itself.
func (s *script) survive(plain lab.Lab, kind wire.Disruption_Kind) {
	if s.Flush(); s.ended() {
		return
	}
	held := s.objects
	outcome, err := aftermath.Holdings{lab.Main: &held}.Survive(plain, kind)
	s.symptom, s.Err, s.objects = outcome.Symptom, err, ops.Objects{}
}

package stress

import (
	"cmp"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/generator"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
)

// disrupt starts one that lasts until the episode ends, or has a blow fall beside the race and leave no object.
func (p *player) disrupt(d *wire.Disruption) bool {
	kind, fault := d.GetKind(), generator.FaultOf(d.GetKind())
	// A software driver's connections keep the way that they had when they were made.
	late := kind == wire.Disruption_PACKET_NOISE && p.LiveQPs > 0
	if fault == "" || fault == generator.Rings || p.target.WhyNot(kind) != "" || late || len(d.GetHarshQps()) > 0 {
		return false
	}
	if !checker.IsBlow(kind) {
		p.catchUp()
		p.runner.Do(&history.Record{Disruption: d})
		p.lasting = append(p.lasting, kind)
		return !p.stopped()
	}
	p.runner.Strike(&history.Record{Disruption: d})
	if p.stopped() {
		return true
	}
	outcome, err := p.target.holdings.Survive(p.target.lab, kind)
	p.tally.Fired[fault] += outcome.Strikes
	p.runner.Err = cmp.Or(err, p.record(&history.Record{Aftermath: &history.Aftermath{Symptom: outcome.Symptom,
		Completions: outcome.Completions}}))
	// What they were for has gone.
	p.measured = nil
	return true
}

// endLasting is for when no object is left.
func (p *player) endLasting() {
	for _, kind := range slices.Backward(p.lasting) {
		if !p.stopped() {
			var strikes uint64
			strikes, p.runner.Err = p.target.lab.Faults().Disruptions.End(kind)
			p.tally.Fired[generator.FaultOf(kind)] += strikes
		}
	}
}

// lastBatch has a process spoil its queues and use them. Whatever could take its nonsense for a message is stopped.
func (p *player) lastBatch(victim string, scribble *wire.Scribble) []*wire.Op {
	if scribble == nil || p.target.WhyNot(wire.Disruption_CORRUPT_RINGS) != "" {
		return nil
	}
	for _, o := range p.Live(func(o *checker.Object) bool { return o.Process != victim }) {
		if q, isQP := o.(*checker.QP); isQP && q.Asked.GetType() == wire.QpType_UD {
			p.stop(q, 0)
		}
	}
	p.catchUp()
	nonsense, pause := wire.On(0, scribble), wire.On(0, &wire.Sleep{Ns: int64(p.target.Scale(5 * time.Millisecond))})
	return slices.Concat([]*wire.Op{nonsense, pause}, p.target.holdings.Touches(victim), []*wire.Op{pause})
}

func (t target) sacrifice(process string, last []*wire.Op) error {
	const kind = wire.Disruption_CORRUPT_RINGS
	disruptions := t.lab.Faults().Disruptions
	if err := disruptions.Start(&wire.Disruption{Kind: kind}); err != nil {
		return err
	}
	if _, err := disruptions.Sacrifice(process, last); err != nil {
		return err
	}
	_, err := disruptions.End(kind)
	return err
}

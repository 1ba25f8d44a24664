package faults

import (
	"flag"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

type packets struct{ disrupter }

func (packets) Name() string { return "packets" }

func (packets) Summary() string {
	return "loses, repeats, reorders and delays the packets of RC QPs, on the software NIC or a software driver's wire"
}

func (packets) Configure(*flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	return func(lab *harness.Lab) harness.Disturbance {
		// A loss that only a timer notices is too slow for a spec's own waits, so some are followed by a link of ours.
		const streamOdds = 8
		d := newDisruption(lab, []kind{wire.Disruption_PACKET_NOISE}, wire.Disruption_NONE, nil)
		if lab.Device().Advertises(wire.FeatureRC) && lab.Rand().IntN(streamOdds) == 0 {
			d.atEnd = func() uint64 { return stream(lab) }
		}
		return &noisy{d}
	}
}

func stream(lab *harness.Lab) uint64 {
	h := traffic.Open(lab)
	return scenario.OverBadLink(h, func() traffic.QP { return h.NewShaped(traffic.RC) }, func(link *traffic.Link) {
		scenario.Streams(link, traffic.Send, traffic.Write)
	})
}

// noisy calms the link for a spec that counts on few retries.
type noisy struct{ *disruption }

func (n *noisy) Intercept(batch []*wire.Op, next runner) []*wire.Result {
	counts := func(op *wire.Op) bool { return slices.ContainsFunc(ops.WithTask(op), isImpatient) }
	if slices.ContainsFunc(batch, counts) {
		n.lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_PACKET_NOISE, Calm: true})
	}
	return next(batch)
}

func isImpatient(op *wire.Op) bool {
	const mostRetries = 7
	modify := op.GetModifyQp()
	return modify != nil && (modify.RetryCount != nil && modify.GetRetryCount() < mostRetries ||
		modify.RnrRetry != nil && modify.GetRnrRetry() != harness.RNRForever)
}

package packets

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const source = "InfiniBand Architecture 9.7"

// overBadLink requires that the link has been bad.
func overBadLink(h traffic.Host, newQP func() traffic.QP, body func(*traffic.Link)) {
	const rounds = 4
	var strikes uint64
	for range rounds {
		strikes += scenario.OverBadLink(h, newQP, body)
	}
	h.Lab.Require("packets were lost, repeated or late", strikes > 0).To(BeTrue())
}

func open(lab *harness.Lab) traffic.Host {
	scenario.Need(lab, wire.Disruption_PACKET_NOISE)
	return traffic.Open(lab)
}

func streaming(opcodes ...wire.Opcode) func(*traffic.Link) {
	return func(link *traffic.Link) { scenario.Streams(link, opcodes...) }
}

var _ = rules.Add(harness.Rule{
	ID: "PKT-1",
	Statement: "Whichever of its packets are lost, repeated or late, each request of an RC QP is carried out once, " +
		"whole and in order, and takes one receive at most.",
	Source: source,
}, func(lab *harness.Lab) {
	h := traffic.Fresh(lab, open)
	plain := func() traffic.QP { return h.NewShaped(traffic.RC) }

	It("carries sends and writes", harness.ByDevice, func() {
		overBadLink(*h, plain, streaming(traffic.Send, traffic.Write))
	})

	It("carries reads among writes", harness.ByDevice, func() {
		overBadLink(*h, plain, streaming(traffic.Read, traffic.Read, traffic.Write))
	})

	It("carries atomics", harness.ByDevice, traffic.NeedsAtomics, func() { overBadLink(*h, plain, scenario.Counts) })

	It("takes one receive of an SRQ for each send", harness.ByDevice, traffic.NeedsSRQ, func() {
		overBadLink(*h, func() traffic.QP { return h.NewSRQ().Attach(traffic.RC) }, streaming(traffic.Send))
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "PKT-2",
	Statement: "The same holds of QPs with packet-based credits, so no loss makes a sender wait for credits for ever.",
	Source:    source,
	Needs:     []string{wire.FeaturePacketCredits},
}, func(lab *harness.Lab) {
	It("carries sends and writes", harness.ByDevice, func() {
		h := open(lab)
		overBadLink(h, func() traffic.QP {
			return h.NewShaped(traffic.RC, func(create *wire.CreateQp) { create.PacketCredits = true })
		}, streaming(traffic.Send, traffic.WriteImm, traffic.Write))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PKT-3",
	Statement: "The same holds of QPs whose buffers come from a pool: none loses its buffer while a request may " +
		"still be sent again.",
	Source: "implementation",
	Needs:  []string{wire.FeatureDCA},
}, func(lab *harness.Lab) {
	It("attaches and detaches between chains of requests", harness.ByDriver, func() {
		scenario.Need(lab, wire.Disruption_PACKET_NOISE)
		h := traffic.On(lab, lab.Process().OpenWithPool(&wire.DcaPool{PrimeQps: new(uint32(0))}))
		overBadLink(h, func() traffic.QP {
			return h.NewShaped(traffic.RC, func(create *wire.CreateQp) { create.Dca = true })
		}, func(link *traffic.Link) {
			scenario.Streams(link, traffic.Send, traffic.Write, traffic.Read)
			h.Sleep(ops.DCAAgeingTime + ops.DCAAgeingTime/4)
			scenario.Streams(link, traffic.Send, traffic.Write, traffic.Read)
		})
	})
})

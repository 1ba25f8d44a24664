package link

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// hears requires an event of the port. A known list may spare it the wait.
func hears(h traffic.Host, event wire.EventType) {
	check := "a context gets " + event.String()
	h.Lab.Require(check, h.AwaitEventWithin(0, event, h.Lab.PatienceFor(check, "false"))).To(BeTrue())
}

var _ = rules.Add(harness.Rule{
	ID: "LINK-1",
	Statement: "A port that goes down gives each context PORT_ERR, and PORT_ACTIVE when it is back. A request that " +
		"is posted meanwhile fails, and those behind it are flushed.",
	Source: "ibv_get_async_event(3); InfiniBand Architecture 9.7.6.1.3",
}, func(lab *harness.Lab) {
	for _, kind := range []scenario.Kind{wire.Disruption_CARRIER_LOSS, wire.Disruption_INTERFACE_DOWN} {
		It("tells of "+kind.Name(), harness.ByDriver, func() {
			h := traffic.Open(lab)
			lab.Disrupt(&wire.Disruption{Kind: kind})
			hears(h, wire.EventType_PORT_ERR)
			lab.Recover(kind)
			hears(h, wire.EventType_PORT_ACTIVE)
			lab.Under("LINK-2", func() { scenario.WorksAnew(lab) })
		})
	}

	It("fails what it cannot send", harness.ByDriver, func() {
		const kind, fourMs = wire.Disruption_CARRIER_LOSS, 10
		h, path := traffic.Open(lab), lab.Path(traffic.RC)
		// A software driver's packets to its own port would not need the link.
		lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_PACKET_NOISE, Calm: true})
		path.AckTimeout = fourMs
		link := h.PairOn(path)
		writes := link.Writes(3)
		lab.Disrupt(&wire.Disruption{Kind: kind})
		link.Send(writes...)
		h.Failed("the first request", link.Sender.Completions(1))
		link.Sender.Flushes("those behind it", traffic.IDs(writes[1:])...)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "LINK-2",
	Statement: "Whatever befalls the network interface under working threads, their calls return. Each request that " +
		"waits is flushed once, every object can be destroyed, nothing leaks, and a new context works afterwards.",
	Source: "plain safety",
}, func(lab *harness.Lab) {
	for _, kind := range slices.Concat(scenario.LinkChanges, scenario.Deletions) {
		It("outlives "+kind.Name(), harness.ByDriver, func() { scenario.ChangeLink(lab, kind) })
	}
})

var _ = rules.Add(harness.Rule{
	ID: "LINK-3",
	Statement: "Other addresses that come and go give GID_CHANGE, and disturb neither a connection nor the making of " +
		"one. No GID outlives its address, whenever that has gone.",
	Source: "ibv_get_async_event(3)",
}, func(lab *harness.Lab) {
	It("works on beside them", harness.ByDriver, func() {
		const rounds = 16
		u := scenario.User{Host: traffic.Open(lab)}
		link := u.Pair(traffic.RC)
		lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_ADDRESS_CHURN})
		tasks := u.Work()
		hears(u.Host, wire.EventType_GID_CHANGE)
		for range rounds {
			link.DeliversN(1)
		}
		scenario.Connect(lab, lab.Process())
		lab.Require("a thread's verbs all succeed", u.Rests(tasks...)).To(BeTrue())
	})

	It("follows them as its driver loads", harness.ByDriver, func() {
		const rounds = 2
		lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_ADDRESS_CHURN})
		for range rounds {
			lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_UNLOAD})
			lab.Recover(wire.Disruption_UNLOAD)
		}
		lab.Require("addresses have come and gone", lab.Recover(wire.Disruption_ADDRESS_CHURN) > 0).To(BeTrue())
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "LINK-4",
	Statement: "The active MTU of a port of RoCE follows that of its interface, down and up again.",
	Source:    "ibv_query_port(3); InfiniBand Architecture A17.4.1",
}, func(lab *harness.Lab) {
	It("reports a lower one, and carries messages of that", harness.ByDriver, func() {
		const kind = wire.Disruption_MTU_CHANGE
		mtu := func() uint32 {
			return lab.Process().Must(lab.Process().NewHandle(), &wire.Open{Device: lab.Device().GetName()}).Result().
				GetDevice().GetMtu()
		}
		lab.Disrupt(&wire.Disruption{Kind: kind})
		path := lab.Path(traffic.RC)
		path.MTU = mtu()
		lab.Require("the MTU has fallen", path.MTU < lab.Device().GetMtu()).To(BeTrue())
		link := traffic.Open(lab).PairOn(path)
		link.Carry("a message of several packets", link.Message(3*path.MTU))
		lab.Recover(kind)
		lab.Require("the MTU is back", mtu() == lab.Device().GetMtu()).To(BeTrue())
	})
})

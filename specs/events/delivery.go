package events

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const source = "ibv_get_async_event(3), ibv_ack_async_event(3)"

// A target is an object, and its number in the device.
type target struct {
	handle wire.Handle
	number uint32
}

// numbered learns from the device's commands what body has made there.
func numbered(h traffic.Host, kind wire.DeviceObject_Kind, body func() wire.Handle) (t target) {
	for _, command := range h.Lab.SoftDevice().Commands(func() { t.handle = body() }) {
		if command.GetAction() == wire.Command_CREATE && command.GetKind() == kind {
			t.number = command.GetNumber()
		}
	}
	return t
}

func raise(lab *harness.Lab, kind wire.DeviceObject_Kind, number uint32, event wire.EventType) {
	lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_EVENT, Object: kind, Number: number, Event: event})
	lab.Recover(wire.Disruption_EVENT)
}

// reaches requires that an event comes once, and for one of some objects alone.
func reaches(h traffic.Host, event wire.EventType, object wire.Handle, others ...wire.Handle) {
	if h.Lab.Require("the event reaches its object", h.AwaitEvent(object, event)).To(BeTrue()) {
		h.Lab.Require("more events for it", h.Events(object)).To(BeEmpty())
	}
	for _, other := range others {
		h.Lab.Require("events for another object", h.Events(other)).To(BeEmpty())
	}
}

var _ = rules.Add(harness.Rule{
	ID: "EVENT-1",
	Statement: "Each event that the device raises reaches its object once, under the right type, and no other. After " +
		"an error of a QP, that is in ERR and its requests are flushed.",
	Source: source,
}, func(lab *harness.Lab) {
	h := traffic.Fresh(lab, func(lab *harness.Lab) traffic.Host {
		scenario.Need(lab, wire.Disruption_EVENT)
		return traffic.Open(lab)
	})

	for _, event := range []wire.EventType{wire.EventType_QP_FATAL, wire.EventType_QP_REQ_ERR,
		wire.EventType_QP_ACCESS_ERR} {
		It("tells a QP of "+event.String()+", and flushes it", harness.ByDriver, func() {
			other, link := h.Pair(traffic.RC), h.Pair(traffic.RC)
			receives := link.Receiver.Post(3)
			raise(lab, wire.DeviceObject_QP, link.Receiver.Number(), event)
			reaches(*h, event, link.Receiver.Handle, link.Sender.Handle, link.Receiver.CQ)
			link.Receiver.Flushes("its receives", traffic.IDs(receives)...)
			lab.Require("its state", link.Receiver.State()).To(Equal(wire.QpState_ERR))
			other.DeliversN(1)
		})
	}

	It("tells a QP in RTR of COMM_EST", harness.ByDriver, func() {
		qp, other := h.NewShaped(traffic.RC), h.NewShaped(traffic.RC)
		h.MustAll(lab.Path(traffic.RC).Connect(qp.Handle, other.Handle)[:2]...)
		raise(lab, wire.DeviceObject_QP, qp.Number(), wire.EventType_COMM_EST)
		reaches(*h, wire.EventType_COMM_EST, qp.Handle, other.Handle)
	})

	It("tells a CQ of CQ_ERR", harness.ByDriver, func() {
		other := h.NewCQ(0)
		cq := numbered(*h, wire.DeviceObject_CQ, func() wire.Handle { return h.NewCQ(0) })
		raise(lab, wire.DeviceObject_CQ, cq.number, wire.EventType_CQ_ERR)
		reaches(*h, wire.EventType_CQ_ERR, cq.handle, other)
	})

	for _, event := range []wire.EventType{wire.EventType_SRQ_ERR, wire.EventType_SRQ_LIMIT_REACHED} {
		It("tells an SRQ of "+event.String(), harness.ByDriver, traffic.NeedsSRQ, func() {
			other := h.NewSRQ()
			srq := numbered(*h, wire.DeviceObject_SRQ, func() wire.Handle { return h.NewSRQ().Handle })
			h.SRQ(srq.handle).Arm(1)
			raise(lab, wire.DeviceObject_SRQ, srq.number, event)
			reaches(*h, event, srq.handle, other.Handle)
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "EVENT-2",
	Statement: "An event that comes as its object is destroyed reaches that object or nobody, and never once the " +
		"destroy has returned. The destroy succeeds.",
	Source: source,
}, func(lab *harness.Lab) {
	const rounds = 4

	It("bears one that the device raises at the last moment", harness.ByDriver, func() {
		for range rounds {
			lab.Assumed("events were raised", scenario.EventsAtDestroy(lab) > 0).To(BeTrue())
		}
	})

	It("bears a crossed limit, a refused write, a last WQE and an overrun", harness.ByDriver, func() {
		scenario.Need(lab, wire.Disruption_UNBIND)
		for range rounds {
			scenario.ProvokeAtDestroy(lab)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "EVENT-3",
	Statement: "An event that comes before the create of its object has returned reaches that object or nobody.",
	Source:    source,
}, func(lab *harness.Lab) {
	It("bears one that overtakes the answer to the command", harness.ByDriver, func() {
		const rounds = 4
		for range rounds {
			lab.Assumed("events were raised", scenario.EventsAtCreate(lab) > 0).To(BeTrue())
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "EVENT-4",
	Statement: "What a subnet manager changes on a port reaches each context once, and the port goes on working.",
	Source:    source,
}, func(lab *harness.Lab) {
	// The core passes GID_CHANGE on only for an entry that differs, which LINK-3 has.
	for _, event := range []wire.EventType{wire.EventType_LID_CHANGE, wire.EventType_PKEY_CHANGE,
		wire.EventType_CLIENT_REREGISTER} {
		It("tells of "+event.String(), harness.ByDriver, func() {
			if lab.Device().GetEthernet() {
				lab.Unsupported("a port of RoCE has no subnet manager")
			}
			first, second := traffic.Open(lab), traffic.Open(lab)
			link := first.Pair(traffic.RC)
			raise(lab, wire.DeviceObject_ANY, 0, event)
			reaches(first, event, 0)
			reaches(second, event, 0)
			link.DeliversN(1)
		})
	}
})

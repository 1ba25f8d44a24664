package cq

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A watch is a link whose receiver's CQ has a channel.
type watch struct {
	*traffic.Link
	channel wire.Handle
}

func newWatch(host traffic.Host, transport wire.QpType) watch {
	to := host.Responder()
	return watchOn(host, to.Create(&wire.CreateChannel{Context: to.Context}), 0, transport)
}

func watchOn(host traffic.Host, channel wire.Handle, vector uint32, transport wire.QpType) watch {
	to := host.Responder()
	cq := to.Create(&wire.CreateCq{Context: to.Context, Entries: traffic.QueueDepth, Channel: channel, Vector: vector})
	return watch{host.Join(host.Requester().NewShaped(transport), to.NewShaped(transport, traffic.OnCQ(cq)),
		host.Lab.Path(transport)), channel}
}

func (w watch) arm(solicitedOnly bool) {
	w.Must(w.Receiver.CQ, &wire.ArmCq{SolicitedOnly: solicitedOnly})
}

// deliver has one message complete on the CQ, and polls that.
func (w watch) deliver(opcode wire.Opcode, solicited bool) {
	m := w.Request(opcode, traffic.Payload)
	m.Solicited = solicited
	w.Carry("a message", m)
}

// event waits for one, and says whose it is.
func (w watch) event(timeout time.Duration) string {
	switch result := w.Must(w.channel, &wire.GetCqEvent{TimeoutNs: int64(timeout)}).Result(); {
	case result.GetValue() == nil:
		return "none"
	case result.GetNotified() != w.Receiver.CQ:
		return "one of another CQ"
	}
	return "one"
}

func (w watch) notifies(check string) {
	w.Lab.Require(check, w.event(w.Lab.PatienceFor(check, "none"))).To(Equal("one"))
}
func (w watch) isSilent(check string) { w.Lab.Require(check, w.event(w.Lab.Quiet())).To(Equal("none")) }

var _ = rules.Add(harness.Rule{
	ID: "CQ-1",
	Statement: "A CQ that is armed raises one event on its channel for the next completion, and none after that " +
		"until it is armed again. The event names the CQ.",
	Source: "ibv_req_notify_cq(3) and ibv_get_cq_event(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	It("raises one event for each arming", harness.ByDriver, func() {
		w := newWatch(*host, traffic.RC)
		w.deliver(traffic.Send, true)
		w.isSilent("events of a CQ that was never armed")
		// A device may count armings in two bits.
		for range 6 {
			w.arm(false)
			w.deliver(traffic.Send, false)
			w.notifies("events after an arming and a completion")
		}
		w.deliver(traffic.Send, true)
		w.isSilent("events of a CQ that was not armed again")
	})

	It("raises none for an arming alone, and one however often it was armed", harness.ByDriver, func() {
		w := newWatch(*host, traffic.RC)
		w.arm(false)
		w.arm(false)
		w.isSilent("events with no completion")
		w.DeliversN(3)
		w.notifies("events after two armings")
		w.isSilent("further events after two armings")
	})

	It("raises one for a send's completion, and for a flush", harness.ByDriver, func() {
		w := newWatch(*host, traffic.RC)
		w.arm(false)
		w.Reversed().Works()
		w.notifies("events for a send's completion")
		w.Receiver.Post(1)
		w.arm(false)
		w.Receiver.MoveTo(wire.QpState_ERR)
		w.notifies("events for a flush")
	})

	It("is armed rightly wherever its ring stands", harness.ByDriver, func() {
		w := newWatch(*host, traffic.RC)
		for range 2*entriesOf(w.Receiver)/50 + 1 {
			w.DeliversN(50)
			w.arm(false)
			w.isSilent("events for completions that were polled")
			w.deliver(traffic.Send, false)
			w.notifies("events after many completions")
		}
	})

	It("tells the CQs of one channel apart, on each vector", harness.ByDriver, func() {
		first := newWatch(*host, traffic.RC)
		vectors := first.Receiver.Device().GetCompletionVectors()
		watches := []watch{first, watchOn(*host, first.channel, min(1, vectors-1), traffic.RC),
			watchOn(*host, first.channel, vectors-1, traffic.RC)}
		for _, w := range watches {
			w.arm(false)
		}
		for _, w := range slices.Backward(watches) {
			w.deliver(traffic.Send, false)
			w.notifies("events on a channel of several CQs")
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CQ-2",
	Statement: "A CQ that is armed for solicited completions raises an event only for a receive whose sender asked " +
		"for one, or for a failure. An arming for all is not narrowed by it.",
	Source: "ibv_req_notify_cq(3), ibv_post_send(3) and InfiniBand Architecture 11.4.2.2",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	traffic.Over(traffic.All, "raises one only for a message that solicits it", harness.ByDriver,
		func(transport wire.QpType) {
			w := newWatch(*host, transport)
			opcodes := lists.Keep(w.Movers(),
				func(opcode wire.Opcode) bool { return ops.OpcodeOf(opcode).TakesReceive() })
			w.arm(true)
			w.Carry("messages", w.Requests(traffic.Payload, opcodes...)...)
			w.isSilent("events for messages that solicit none")
			for _, opcode := range opcodes {
				w.arm(true)
				w.deliver(opcode, true)
				w.notifies("events for a solicited " + opcode.String())
			}
		})

	It("raises one at the end of a solicited message of several packets", harness.ByDevice, func() {
		w := newWatch(*host, traffic.RC)
		w.arm(true)
		m := w.Message(3 * lab.Device().GetMtu())
		m.Solicited = true
		w.Carry("a long message", m)
		w.notifies("events for a long solicited message")
	})

	It("raises none for its own solicited send", harness.ByDevice, func() {
		w := newWatch(*host, traffic.RC)
		w.arm(true)
		watch{w.Reversed(), 0}.deliver(traffic.Send, true)
		w.isSilent("events at the sender of a solicited message")
	})

	It("raises one for a failure", harness.ByDevice, func() {
		w := newWatch(*host, traffic.RC)
		w.Receiver.PostOne(traffic.Payload / 2)
		w.arm(true)
		w.SendN(1)
		w.notifies("events for a receive that fails")
	})

	for i, text := range []string{"before", "after"} {
		It("raises one for any completion if it was armed for all "+text+" that", harness.ByDevice, func() {
			w := newWatch(*host, traffic.RC)
			w.arm(i == 1)
			w.arm(i == 0)
			w.deliver(traffic.Send, false)
			w.notifies("events after an arming for all " + text + " one for solicited")
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "CQ-3",
	Statement: "A channel is not destroyed while a CQ has it, nor a CQ while a QP has it. The destroy of a CQ waits " +
		"until its events that were read are acknowledged, and takes the others off the channel.",
	Source: "ibv_create_comp_channel(3), ibv_create_cq(3) and ibv_get_cq_event(3)",
}, func(lab *harness.Lab) {
	w := traffic.Fresh(lab, func(*harness.Lab) watch { return newWatch(traffic.Open(lab), traffic.RC) })

	It("refuses to destroy what is in use, which goes on working", harness.ByDriver, func() {
		// The kernel has no channels, and ours stands in for a CQ's handler.
		if lab.Device().Advertises(wire.FeatureLibibverbs) {
			w.Busy("destroy a channel that has a CQ", w.channel)
		}
		w.Busy("destroy a CQ that has a QP", w.Receiver.CQ)
		w.arm(false)
		w.deliver(traffic.Send, false)
		w.notifies("events after the refusals")
		w.Destroys(w.Receiver.Handle, w.Receiver.CQ, w.channel)
	})

	It("waits for an event to be acknowledged", harness.ByDriver, func() {
		w.arm(false)
		w.deliver(traffic.Send, false)
		held := w.Receiver.NewHandle()
		result := w.Must(w.channel, &wire.GetCqEvent{TimeoutNs: int64(lab.Patience()), HoldAs: held}).Result()
		lab.Require("an event comes", result.GetValue() != nil).To(BeTrue())
		w.Destroys(w.Receiver.Handle)
		destroy := w.Receiver.Start(wire.On(w.Receiver.CQ, &wire.Destroy{}))
		lab.Require("the destroy returns before the acknowledgement", w.Await(destroy, lab.Quiet()).GetDone()).
			To(BeFalse())
		w.Must(held, &wire.AckEvent{})
		w.Accepted("the destroy after the acknowledgement", w.Finish(destroy)[0])
	})

	It("takes an event that was not read off the channel", harness.ByDriver, func() {
		other := watchOn(w.Host, w.channel, 0, traffic.RC)
		for _, each := range []watch{*w, other} {
			each.arm(false)
			each.deliver(traffic.Send, false)
		}
		w.Destroys(w.Receiver.Handle, w.Receiver.CQ)
		other.notifies("events of the CQ that is left")
		other.isSilent("events of a CQ that has gone")
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CQ-8",
	Statement: "The device is given a CQ's vector and its moderation as they were asked for, and an event still comes.",
	Source:    "ibv_create_cq(3) and ibv_modify_cq(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// appears returns the one CQ that the device has got during body.
	appears := func(body func()) (number uint32) {
		for _, command := range lab.SoftDevice().Commands(body) {
			if command.GetAction() == wire.Command_CREATE && command.GetKind() == wire.DeviceObject_CQ {
				number = command.GetNumber()
			}
		}
		return number
	}

	// A driver may number its interrupts in the order in which the vectors are first used.
	It("shares an interrupt with the CQs of its vector, and no others", harness.ByDriver, func() {
		vectors, given := min(host.Device().GetCompletionVectors(), 4), []uint32{}
		for i := range 2 * vectors {
			number := appears(func() { host.NewCQ(i % vectors) })
			given = append(given, host.OnDevice(wire.DeviceObject_CQ, number).GetVector())
			lab.Require("the first vector with the CQ's interrupt", slices.Index(given, given[i])).
				To(BeEquivalentTo(i % vectors))
		}
	})

	moderated := harness.Needs(wire.FeatureCQModeration)
	It("has the moderation in the device", harness.ByDriver, moderated, func() {
		var cq wire.Handle
		number := appears(func() { cq = host.NewCQ(0) })
		for _, asked := range []*wire.Moderation{{Count: 0x55, Microseconds: 0x2a}, {Count: 0xaa, Microseconds: 0x15}} {
			host.Must(cq, &wire.ModifyCq{Moderation: asked})
			given := host.OnDevice(wire.DeviceObject_CQ, number).GetModeration()
			lab.Require("the count in the device", given.GetCount()).To(Equal(asked.GetCount()))
			lab.Require("the period in the device", given.GetMicroseconds()).To(Equal(asked.GetMicroseconds()))
		}
	})

	It("raises an event for fewer completions than its count", harness.ByDevice, moderated, func() {
		w := newWatch(*host, traffic.RC)
		w.Must(w.Receiver.CQ, &wire.ModifyCq{Moderation: &wire.Moderation{Count: 8, Microseconds: 50}})
		w.arm(false)
		w.deliver(traffic.Send, false)
		w.notifies("events of a moderated CQ")
	})
})

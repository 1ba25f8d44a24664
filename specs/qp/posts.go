package qp

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "QP-5",
	Statement: "A request that is posted to a QP in ERR, or on its way there, is accepted, and is flushed with no " +
		"further call on the QP. Programs drain a QP that way.",
	Source: "InfiniBand Architecture 10.3.1.7, and ib_drain_qp in the kernel",
}, func(lab *harness.Lab) {
	// inError has waited for the move to take its course, so that no work of that flushes what comes next.
	inError := func(transport wire.QpType) *traffic.Link {
		link := traffic.Open(lab).Pair(transport)
		link.Carry("a message before", link.Message(traffic.Payload))
		link.Sender.MoveTo(failed)
		link.Sender.CompletesNothing("completions of an empty QP in ERR")
		return link
	}

	traffic.Over(traffic.All, "flushes sends", harness.ByDriver, func(transport wire.QpType) {
		link := inError(transport)
		for _, count := range []int{1, 3} {
			messages := link.Messages(count)
			if !link.Accepted("a send in ERR", link.Try(link.Sender.Handle, traffic.Chain(messages...))) ||
				!link.Sender.Flushes("sends that are posted in ERR", traffic.IDs(messages)...) {
				return
			}
		}
	})

	traffic.Over(traffic.All, "flushes receives", harness.ByDriver, func(transport wire.QpType) {
		qp := inError(transport).Sender
		for _, count := range []uint32{1, 3} {
			receives := qp.Receives(count)
			if !qp.Accepted("a receive in ERR", qp.TryPost(receives...)) ||
				!qp.Flushes("receives that are posted in ERR", traffic.IDs(receives)...) {
				return
			}
		}
	}, harness.OnlyClassic)

	It("leaves alone a QP that is used again just after such a post", harness.ByDriver, func() {
		host := traffic.Open(lab)
		links := traffic.Times(4, func() *traffic.Link { return host.Pair(traffic.RC) })
		var starts []*harness.Pending
		for _, link := range links {
			qp := link.Sender
			qp.MoveTo(failed)
			qp.Queue(wire.On(qp.Handle, traffic.Chain(link.Message(traffic.Payload))))
			qp.MoveTo(reset)
			starts = append(starts, qp.Queue(link.Path.Connect(qp.Handle, link.Receiver.Handle)[0]))
		}
		links[0].Sender.Drain()
		for i, link := range links {
			if !link.Accepted("a move to INIT after that RESET", starts[i].Result()) ||
				!lab.Require("the state of a QP that is used again", link.Sender.State()).To(Equal(wire.QpState_INIT)) {
				return
			}
		}
	})

	// duringTheMove posts while another thread moves the QP to ERR, and stands still after each lock that it releases.
	duringTheMove := func(qp traffic.QP, post wire.Verb) bool {
		move := wire.On(qp.Handle, &wire.ModifyQp{State: failed})
		move.StallNs = int64(lab.Quiet())
		task := qp.Create(&wire.Start{Ops: []*wire.Op{move}})
		qp.Must(0, &wire.Sleep{Ns: move.GetStallNs() / 2})
		posted := qp.Try(qp.Handle, post)
		return qp.Accepted("a move to ERR", qp.Finish(task)[0]) && qp.Accepted("a post during a move to ERR", posted)
	}

	It("flushes a send that races the move", harness.ByDriver, func() {
		link := traffic.Open(lab).Pair(traffic.RC)
		// With no receive at the other end, only a flush ends it.
		if m := link.Message(traffic.Payload); duringTheMove(link.Sender, traffic.Chain(m)) {
			link.Sender.Flushes("a send that races a move to ERR", m.GetId())
		}
	})

	It("flushes a receive that races the move", harness.ByDriver, harness.OnlyClassic, func() {
		qp := traffic.Open(lab).Pair(traffic.RC).Sender
		if receives := qp.Receives(1); duringTheMove(qp, &wire.PostRecv{Requests: receives}) {
			qp.Flushes("a receive that races a move to ERR", traffic.IDs(receives)...)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "QP-13",
	Statement: "A send that comes before RTS waits, or is refused and then never sent. A post to a queue that the " +
		"QP does not have is refused.",
	Source: "InfiniBand Architecture 10.3.1 and 10.8.2, and annex A14",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	// The standard asks for a refusal, but libraries that keep the state out of their fast path are common.
	traffic.Over(traffic.All, "sends nothing before RTS", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport)
		link.Sender.MoveTo(reset)
		receives := link.Receiver.Post(1)
		link.Sender.TryPost(link.Sender.Receives(1)...)
		moves, refused := link.Path.Connect(link.Sender.Handle, link.Receiver.Handle), true
		for state := range moves {
			link.MustAll(moves[max(state-1, 0):state]...)
			refused = link.Try(link.Sender.Handle, traffic.Chain(link.Message(traffic.Payload))).Failed() && refused
		}
		statuses := traffic.Statuses(append(link.Sender.Drain(), link.Receiver.Drain()...))
		lab.Require("a request succeeds before RTS", slices.Contains(statuses, wire.Status_SUCCESS)).To(BeFalse())
		if refused {
			link.MustAll(moves[len(moves)-1])
			if !link.Carried("a message after sends that were refused", link.SendN(1), receives) {
				return
			}
		}
		link.Reconnect(link.Path)
		link.Carry("a message after early posts and a reset", link.Message(traffic.Payload))
	})

	It("refuses a send at the target of XRC", harness.ByDriver, harness.OnlyClassic, func() {
		qp := anyQP(*host, wire.QpType_XRC_RECV)
		host.MustAll(lab.Path(wire.QpType_XRC_RECV).Connect(qp.Handle, qp.Handle)...)
		qp.MoveTo(failed)
		qp.Refused("a send to a QP with no send queue", qp.Try(qp.Handle, traffic.Chain(qp.To(qp).Message(0))))
	})

	for _, transport := range []wire.QpType{wire.QpType_XRC_SEND, wire.QpType_XRC_RECV} {
		It("refuses a receive, over "+transport.String(), harness.ByDriver, harness.OnlyClassic, func() {
			qp := anyQP(*host, transport)
			host.MustAll(lab.Path(transport).Connect(qp.Handle, qp.Handle)...)
			qp.Refused("a receive to a QP with no receive queue", qp.TryPost(qp.Receives(1)...))
		})
	}
})

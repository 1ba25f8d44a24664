package srq

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// tookLastWQE requires the receiver's last-WQE event.
func tookLastWQE(link *traffic.Link) {
	link.Receiver.Raises("the last-WQE event is raised", wire.EventType_QP_LAST_WQE_REACHED)
}

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-14",
	Statement: "An RC or UD QP that has an SRQ raises QP_LAST_WQE_REACHED when it enters ERR.",
	Source:    "InfiniBand Architecture o11-5.2.5, as quoted in the rxe patch of June 2023 that added the event",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	traffic.OverEach("raises the event when it is moved to ERR", harness.ByDevice, func(transport wire.QpType) {
		link := srq.Connect(transport)
		link.Delivers(srq.Post(2)[0])
		link.Receiver.MoveTo(wire.QpState_ERR)
		tookLastWQE(link)
	})

	It("raises the event when a bad message puts it in ERR", harness.ByDevice, func() {
		link := srq.Connect(rc)
		srq.PostOne(traffic.Payload / 2)
		link.SendN(1)
		tookLastWQE(link)
		lab.Require("the receiver's state", link.Receiver.State()).To(Equal(wire.QpState_ERR))
	})

	It("raises the event again after it was reset and connected anew", harness.ByDevice, func() {
		link := srq.Connect(rc)
		for range 2 {
			link.Receiver.MoveTo(wire.QpState_ERR)
			tookLastWQE(link)
			// A driver that repeats the event must not pass on the strength of the first ERR.
			link.Reconnect(lab.Path(rc))
			link.Events(link.Receiver.Handle)
		}
	})

	It("raises none for a healthy QP on the SRQ, or for a QP without one", harness.ByDevice, func() {
		failed, healthy := srq.Connect(rc), srq.Connect(rc)
		failed.Receiver.MoveTo(wire.QpState_ERR)
		failed.Sender.MoveTo(wire.QpState_ERR)
		for _, qp := range []traffic.QP{healthy.Receiver, failed.Sender} {
			lab.Require("events of other QPs", qp.Events(qp.Handle)).
				To(Not(ContainElement(wire.EventType_QP_LAST_WQE_REACHED)))
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SRQ-15",
	Statement: "A QP that is moved to ERR, awaited until its last-WQE event, drained and then destroyed loses none " +
		"of the SRQ's receives.",
	Source:    "InfiniBand Architecture 10.3.1, as quoted in __ib_drain_srq",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	traffic.OverEach("completes or keeps each receive, with messages in flight",
		harness.ByDevice, func(transport wire.QpType) {
			link, posted := srq.Connect(transport), srq.Post(12)
			link.Delivers(posted[0])
			// Messages of one packet: a receive that is half filled may be lost.
			messages := link.SendN(8)

			link.Receiver.MoveTo(wire.QpState_ERR)
			tookLastWQE(link)
			completions := link.Receiver.Drain()
			link.Close()

			lab.Require("receives completed for 8 messages", len(completions)).To(BeNumerically("<=", len(messages)))
			taken, kept := posted[1:][:len(completions)], posted[1:][len(completions):]
			filled := 0
			for filled < len(completions) && completions[filled].GetStatus() == wire.Status_SUCCESS {
				filled++
			}
			link.Landed(messages[:filled], taken[:filled], completions[:filled])
			for i, flushed := range completions[filled:] {
				lab.Require("the status of an unfilled receive", flushed.GetStatus()).
					To(Equal(wire.Status_WR_FLUSH_ERR))
				lab.Require("the next receive is the one flushed", flushed.GetId() == taken[filled+i].GetId()).
					To(BeTrue())
			}
			srq.Connect(transport).Delivers(kept...)
		})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-16",
	Statement: "One QP entering ERR does not flush the SRQ. The other QPs go on using its receives.",
	Source:    "the transport, as flush_recv_queue in rxe has it",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	traffic.OverEach("flushes nothing when a QP is moved to ERR", harness.ByDevice, func(transport wire.QpType) {
		failed, healthy := srq.Connect(transport), srq.Connect(transport)
		posted := srq.Post(4)
		failed.Delivers(posted[0])
		failed.Receiver.MoveTo(wire.QpState_ERR)
		failed.Receiver.CompletesNothing("completions of the QP in ERR")
		healthy.Delivers(posted[1:]...)
	})

	It("keeps its receives when a QP is destroyed", harness.ByDevice, func() {
		gone, healthy := srq.Connect(rc), srq.Connect(rc)
		posted := srq.Post(4)
		gone.Delivers(posted[0])
		gone.Close()
		healthy.Delivers(posted[1:]...)
	})

	It("keeps its receives for a QP that is reset and connected again", harness.ByDevice, func() {
		link, posted := srq.Connect(rc), srq.Post(4)
		link.Delivers(posted[0])
		link.Receiver.MoveTo(wire.QpState_RESET)
		srq.LinkTo(link.Receiver, lab.Path(rc)).Delivers(posted[1:]...)
	})

	It("loses only the one receive that was too short for its message", harness.ByDevice, func() {
		failed, healthy := srq.Connect(rc), srq.Connect(rc)
		short := srq.PostOne(traffic.Payload / 2)
		neighbour, rest := srq.Buffer(traffic.Payload), srq.Post(3)
		failsIn(failed, short, lab.Profile().GetShortReceive())
		srq.Contains("bytes written past the buffer", 0, neighbour)
		healthy.Delivers(rest...)
	})
})

// failsIn sends a message that the receive cannot take, and requires an error at
// both ends. The profile may say which errors.
func failsIn(link *traffic.Link, receive *wire.RecvRequest, want *wire.Statuses) {
	lab := link.Lab
	link.SendN(1)
	sent, received := link.Sender.Completions(1), link.Receiver.Completions(1)
	link.Failed("a refused message ends in an error at the sender", sent)
	link.Failed("a refused message ends in an error at the receiver", received)
	link.Took(received, receive)
	if want != nil {
		lab.Vendor("the sender's error", traffic.Statuses(sent)).To(HaveExactElements(want.GetSender()))
		lab.Vendor("the receiver's error", traffic.Statuses(received)).To(HaveExactElements(want.GetReceiver()))
	}
}

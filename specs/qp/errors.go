package qp

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "QP-4",
	Statement: "A QP that enters ERR flushes each request that it holds, in the order of its queue. One that fails " +
		"completes those before the failure, and flushes those after it.",
	Source: "InfiniBand Architecture 10.3.1.7 and 10.10.2",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	traffic.Over(traffic.All, "flushes its receives from INIT, RTR and RTS", harness.ByDriver,
		func(transport wire.QpType) {
			for steps := range 3 {
				qp := host.NewShaped(transport)
				host.MustAll(lab.Path(transport).Connect(qp.Handle, qp.Handle)[:steps+1]...)
				posted := qp.Post(5)
				qp.MoveTo(failed)
				qp.Flushes("the receives of a QP that was in "+upwards[steps+1].String(), traffic.IDs(posted)...)
			}
		})

	It("flushes whole queues that have wrapped", harness.ByDriver, func() {
		sends := host.NewCQ(0)
		link := host.Join(host.NewShaped(traffic.RC, traffic.Depths(16, 16), traffic.OnCQ(host.NewCQ(0)),
			func(create *wire.CreateQp) { create.SendCq = sends }), host.Responder().NewShaped(traffic.RC),
			lab.Path(traffic.RC))
		back, receiving := link.Reversed(), link.Sender
		link.Sender.CQ = sends
		link.DeliversN(5)
		back.DeliversN(5)
		granted := link.Sender.Granted()
		// With no receive at the other end, none ends.
		waiting := link.SendN(int(min(granted.GetMaxSendWr(), 2*traffic.QueueDepth)))
		posted := receiving.Post(min(granted.GetMaxRecvWr(), 2*traffic.QueueDepth))
		link.Sender.MoveTo(failed)
		link.Sender.Flushes("a whole queue of sends", traffic.IDs(waiting)...)
		receiving.Flushes("a whole queue of receives", traffic.IDs(posted)...)
	})

	for _, cause := range []struct {
		name   string
		status wire.Status
		spoil  func(traffic.Message)
	}{
		{"its peer refuses", wire.Status_REM_ACCESS_ERR, func(m traffic.Message) { m.Remote.KeyFlip = 0x80 }},
		{"has a bad entry", wire.Status_LOC_PROT_ERR, func(m traffic.Message) { m.Gather[0].KeyFlip = 0x80 }},
	} {
		It("flushes what follows a request that "+cause.name, harness.ByDriver, func() {
			sends, receives := host.NewCQ(0), host.NewCQ(0)
			link := host.Join(host.NewShaped(traffic.RC, traffic.OnCQ(sends),
				func(create *wire.CreateQp) { create.RecvCq = receives }),
				host.Responder().NewShaped(traffic.RC), lab.Path(traffic.RC))
			receiving := link.Sender
			link.Sender.CQ = sends
			posted, writes := receiving.Post(3), link.Writes(6)
			cause.spoil(writes[2])
			link.Send(writes...)
			if link.Carried("the requests before one that "+cause.name, writes[:2], nil) &&
				lab.Require("a request that "+cause.name, link.Sender.Next()).To(Equal(cause.status.String())) {
				link.Sender.Flushes("the requests after one that fails", traffic.IDs(writes[3:])...)
				receiving.Flushes("the receives of a QP whose request fails", traffic.IDs(posted)...)
				lab.Require("the state after a failure", link.Sender.State()).To(Equal(failed))
			}
		})
	}

	It("flushes the receives after one that is too short", harness.ByDriver, func() {
		link := host.Pair(traffic.RC)
		link.Receiver.PostOne(traffic.Payload / 2)
		rest := link.Receiver.Post(3)
		link.SendN(1)
		link.Failed("a receive that is too short fails", link.Receiver.Completions(1))
		link.Receiver.Flushes("the receives after one that fails", traffic.IDs(rest)...)
	})

	It("starts afresh once it has been flushed and reset", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Entries(4))
		gathers := func() []traffic.Message {
			return traffic.Times(3, func() traffic.Message { return link.Gathering(traffic.Write, 5, 6, 7, 8) })
		}
		link.Carry("requests before", gathers()...)
		waiting := link.SendN(2)
		link.Sender.MoveTo(failed)
		link.Sender.Flushes("sends that wait", traffic.IDs(waiting)...)
		link.Reconnect(lab.Path(traffic.RC))
		link.Carry("requests after a reset", append(gathers(), link.Message(traffic.Payload))...)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "QP-6",
	Statement: "A request that gets no answer is sent retry_cnt times more, a timeout apart, and then fails with " +
		"RETRY_EXC_ERR. One that finds no receive is sent rnr_retry times more, and fails with RNR_RETRY_EXC_ERR.",
	Source: "ibv_modify_qp(3) and InfiniBand Architecture 9.7.5.2.8 and 9.7.6.1.3",
}, func(lab *harness.Lab) {
	// 4 ms, and 1.28 ms.
	const timeout, tick, rnrDelay = 10, 4096 * time.Nanosecond, 1280 * time.Microsecond
	// givesUp connects a sender with so many retries of either kind. It returns how long its first request took to
	// fail.
	givesUp := func(status wire.Status, retries uint32) (*traffic.Link, time.Duration) {
		host, path := traffic.Open(lab), lab.Path(traffic.RC)
		link := host.NewShaped(traffic.RC).To(host.Responder().NewShaped(traffic.RC))
		path.RNRRetry = retries
		link.Path = path
		moves := path.Connect(link.Sender.Handle, link.Receiver.Handle)
		if status == wire.Status_RETRY_EXC_ERR {
			// The receiver stays in RESET, and so is silent.
			moves[2].GetModifyQp().Timeout, moves[2].GetModifyQp().RetryCount = new(uint32(timeout)), &retries
		} else {
			moves = append(moves, path.Connect(link.Receiver.Handle, link.Sender.Handle)...)
		}
		host.MustAll(moves...)
		messages := link.Messages(3)
		posted := host.Must(link.Sender.Handle, traffic.Chain(messages...))
		// Some adapters raise a short timeout to half a second.
		polled := host.Must(link.Sender.CQ, &wire.Poll{Count: 1,
			TimeoutNs: int64(lab.Patience() + time.Duration(retries+1)*2*time.Second)})
		link.Ended(messages[:1], polled.Result().GetCompletions().GetEntries(), status)
		link.Sender.Flushes("the requests after one that gives up", traffic.IDs(messages[1:])...)
		lab.Require("the state after giving up", link.Sender.State()).To(Equal(failed))
		return link, time.Duration(polled.Result().GetEndNs() - posted.Result().GetStartNs())
	}
	// tries counts the packets that have the first PSN. The log may also have those of an earlier QP of this number.
	tries := func(link *traffic.Link) int {
		flights := lab.SoftDevice().Packets(link.Sender.Number())
		return len(lists.Keep(flights, func(f *wire.Flight) bool { return f.GetPacket().GetPsn() == link.Path.PSN }))
	}

	for _, kind := range []struct {
		name   string
		status wire.Status
		pause  time.Duration
	}{{"a silent peer", wire.Status_RETRY_EXC_ERR, tick << timeout},
		{"a peer with no receive", wire.Status_RNR_RETRY_EXC_ERR, rnrDelay}} {
		It("gives up on "+kind.name+", and no sooner than it was told", harness.ByDevice, func() {
			givesUp(kind.status, 0)
			// A timer may run out up to a tick of the kernel's early, which all but one of the pauses make up for.
			_, took := givesUp(kind.status, 5)
			lab.Require("it gives up too soon on "+kind.name, took < 2*kind.pause).To(BeFalse())
		})

		It("tries "+kind.name+" as often as it was told", harness.ByDriver, func() {
			lab.SoftDevice()
			for _, retries := range []uint32{2, 5} {
				link, _ := givesUp(kind.status, retries)
				lab.Require("the tries for "+kind.name+" beyond the retries", tries(link)-int(retries)).To(Equal(1))
			}
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "QP-8",
	Statement: "A UC or UD QP whose send fails enters SQE and flushes its later sends. It goes on receiving, and " +
		"sends again once it is moved to RTS.",
	Source: "InfiniBand Architecture 10.3.1.6",
}, func(lab *harness.Lab) {
	traffic.Over([]wire.QpType{traffic.UC, traffic.UD}, "stops only its sends", harness.ByDevice,
		func(transport wire.QpType) {
			link := traffic.Open(lab).Pair(transport)
			messages := link.Messages(3)
			messages[0].Gather[0].KeyFlip = 0x80
			link.Send(messages...)
			link.EndsWith(wire.Status_LOC_PROT_ERR, messages[0])
			link.Sender.Flushes("the sends after one that fails", traffic.IDs(messages[1:])...)
			if !lab.Require("the state after a failed send", link.Sender.State()).To(Equal(wire.QpState_SQE)) {
				return
			}
			back := link.Reversed()
			if transport == traffic.UD {
				back.AH = back.Sender.Create(&wire.CreateAh{Pd: back.Sender.PD,
					Address: back.Receiver.Device().GetAddress()})
			}
			back.Carry("a message to a QP in SQE", back.Message(traffic.Payload))
			link.Sender.MoveTo(rts)
			link.Carry("a message after SQE", link.Message(traffic.Payload))
		})
})

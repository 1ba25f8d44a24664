package peer

import (
	"fmt"
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// tick is how early a timer of the kernel's may fire.
const tick = 10 * time.Millisecond

var _ = rules.Add(harness.Rule{
	ID: "PEER-8",
	Statement: "A requester cuts a message into packets of the MTU, with PSNs in a row. A request ends only when its " +
		"last packet is acknowledged, and one ACK may stand for several. An ACK of anything else ends none.",
	Source: "InfiniBand Architecture 9.7.3, 9.7.6.1",
}, func(lab *harness.Lab) {
	It("sends, and waits for the right ACK", harness.ByDriver, func() {
		s := open(lab).connect()
		send, write := s.post(traffic.Send, 2*mtu+1), s.post(traffic.Write, mtu+2)
		came := s.gets("the requests", "SEND_FIRST 0", "SEND_MIDDLE 1", "SEND_LAST 2", "WRITE_FIRST 3", "WRITE_LAST 4")
		lab.Require("their bytes", slices.Equal(payloads(came),
			slices.Concat(s.bytesOf(send.Gather[0]), s.bytesOf(write.Gather[0])))).To(BeTrue())
		lab.Require("the write's memory", fmt.Sprint(came[3].GetAddress(), came[3].GetKey(), came[3].GetLength())).
			To(Equal(fmt.Sprint(foreignAddress, foreignKey, mtu+2)))
		s.peer.Send(s.ack(-1), s.ack(1))
		s.qp.CompletesNothing("completions after ACKs of less than a message")
		s.peer.Send(s.ack(4), s.ack(4))
		s.ends("the requests after one ACK", success, success)
		s.qp.CompletesNothing("completions after a duplicate")
	})

	It("takes no ACK of what it has not sent", harness.ByDriver, func() {
		s := open(lab).connect()
		s.post(traffic.Send, 8)
		s.gets("the request", "SEND_ONLY 0")
		s.peer.Send(s.ack(1000))
		s.qp.CompletesNothing("completions after an ACK of a PSN that was never sent")
	})

	It("keeps to its number of reads", harness.ByDriver, func() {
		s := open(lab).connect()
		for range 3 {
			s.post(traffic.Read, 8)
		}
		s.gets("the first reads", "READ_REQUEST 0", "READ_REQUEST 1")
		s.getsNothing("a read beyond the limit")
		s.peer.Send(s.answer(wire.Packet_READ_ONLY, 0, 8))
		s.gets("the next, once one has ended", "READ_REQUEST 2")
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-9",
	Statement: "What is not acknowledged is sent again after the QP's timeout and no sooner, as often as its retry " +
		"count says. Then it ends with RETRY_EXC_ERR, and the rest is flushed. A NAK for a sequence error has it " +
		"sent again at once, from that PSN.",
	Source: "InfiniBand Architecture 9.7.6.1.3, 9.7.5.2.1",
}, func(lab *harness.Lab) {
	const timeout, lasts = 14, 4096 << 14 * time.Nanosecond
	impatient := func(retries uint32) setting {
		return func(_, _, rts *wire.ModifyQp) { rts.Timeout, rts.RetryCount = new(uint32(timeout)), &retries }
	}

	for _, retries := range []int{0, 2} {
		It(fmt.Sprint("gives up after ", retries, " retries"), harness.ByDriver, func() {
			s := open(lab).connect(impatient(uint32(retries)))
			before := s.peer.Now()
			link := s.qp.To(s.qp)
			link.SendN(2)
			s.ends("the requests", wire.Status_RETRY_EXC_ERR, wire.Status_WR_FLUSH_ERR)
			tries := lists.Keep(s.rest(), func(a harness.Arrival) bool { return a.GetPsn() == s.path.PSN })
			lab.Require("the tries", len(tries)).To(Equal(1 + retries))
			for i, try := range tries {
				lab.Require("a retry waits for the timeout", try.At-before >= time.Duration(i)*(lasts-tick)).
					To(BeTrue())
			}
		})
	}

	It("goes back to the PSN of a NAK", harness.ByDriver, func() {
		s := open(lab).connect()
		s.post(traffic.Send, 8)
		write := s.post(traffic.Write, 3*mtu)
		s.gets("the requests", "SEND_ONLY 0", "WRITE_FIRST 1", "WRITE_MIDDLE 2", "WRITE_LAST 3")
		s.peer.Send(s.nak(2, wire.Packet_NAK, sequenceError))
		came := s.gets("what is sent again", "WRITE_MIDDLE 2", "WRITE_LAST 3")
		lab.Require("its bytes", slices.Equal(payloads(came), s.bytesOf(write.Gather[0])[mtu:])).To(BeTrue())
		s.peer.Send(s.ack(3))
		s.ends("the requests", success, success)
	})

	It("is destroyed while its timer runs", harness.ByDriver, func() {
		const rounds, shortest = 16, 1
		s := open(lab)
		for range rounds {
			s.connect(func(_, _, rts *wire.ModifyQp) { rts.Timeout = new(uint32(shortest)) }).post(traffic.Send, 8)
			s.Sleep(time.Duration(lab.Rand().Int64N(int64(2 * tick))))
			s.Destroys(s.qp.Handle)
		}
		s.rest()
		s.getsNothing("packets of QPs that are gone")
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-10",
	Statement: "After an RNR NAK a requester waits as long as that says, and tries as often as its own count says. A " +
		"move to RESET ends the wait, and nothing of it reaches the QP's next life.",
	Source: "InfiniBand Architecture 9.7.5.2.8, 10.3.1.1",
}, func(lab *harness.Lab) {
	const timer, lasts = 26, 81920 * time.Microsecond

	It("waits, and gives up", harness.ByDriver, func() {
		const retries = 2
		s := open(lab).connect(func(_, _, rts *wire.ModifyQp) { rts.RnrRetry = new(uint32(retries)) })
		s.post(traffic.Send, 8)
		s.gets("the request", "SEND_ONLY 0")
		for range retries {
			refused := s.peer.Send(s.nak(0, wire.Packet_RNR_NAK, timer))
			lab.Require("the retry waits", s.gets("the retry", "SEND_ONLY 0")[0].At-refused >= lasts-tick).To(BeTrue())
		}
		s.peer.Send(s.nak(0, wire.Packet_RNR_NAK, timer))
		s.ends("the request", wire.Status_RNR_RETRY_EXC_ERR)
		s.getsNothing("a retry beyond the count")
	})

	// waiting leaves a QP in RESET whose timer had a third of a second to run.
	const longTimer, longWait = 30, 330 * time.Millisecond
	waiting := func() *script {
		s := open(lab).connect()
		s.post(traffic.Send, 8)
		s.gets("the request", "SEND_ONLY 0")
		s.peer.Send(s.nak(0, wire.Packet_RNR_NAK, longTimer))
		s.Sleep(lab.Quiet())
		s.qp.MoveTo(wire.QpState_RESET)
		return s
	}

	It("sends nothing twice in its next life", harness.ByDriver, func() {
		s := waiting()
		s.join(s.qp, traffic.RC).post(traffic.Send, 8)
		if s.gets("the first request after a RESET", "SEND_ONLY 0") == nil {
			return
		}
		s.Sleep(longWait)
		s.getsNothing("packets when the old wait would have ended")
		s.peer.Send(s.ack(0))
		s.ends("the new request", success)
	})

	It("takes answers in its next life that come after the old wait", harness.ByDriver, traffic.NeedsAtomics, func() {
		s := waiting()
		s.join(s.qp, traffic.RC).post(traffic.Add, 8)
		s.post(traffic.Send, 8)
		requests := s.rest()
		s.Sleep(longWait).Result()
		for _, request := range requests {
			opcode := wire.Packet_ACKNOWLEDGE
			if request.Kind().Atomic {
				opcode = wire.Packet_ATOMIC_ACKNOWLEDGE
			}
			s.peer.Send(s.answer(opcode, s.count(request), 0))
		}
		s.ends("the new requests", success, success)
	})

	states := []wire.QpState{wire.QpState_RESET, wire.QpState_INIT, wire.QpState_RTR, wire.QpState_RTS}
	for moves, state := range states {
		It("is idle in "+state.String()+" at the end of the wait, and works then", harness.ByDriver, func() {
			s := waiting()
			steps := s.steps(s.qp, traffic.RC)
			s.MustAll(steps[:moves]...)
			s.Sleep(longWait)
			s.getsNothing("packets when the old wait would have ended")
			s.MustAll(steps[moves:]...)
			s.post(traffic.Send, 8)
			s.gets("the new request", "SEND_ONLY 0")
			s.peer.Send(s.ack(0))
			s.ends("the new request", success)
		})
	}

	It("is reset and destroyed as the wait ends", harness.ByDriver, func() {
		const rounds, shortest = 100, 1
		h := traffic.Open(lab)
		scenario.Need(lab, wire.Disruption_SCRIPTED_PEER)
		path := lab.Path(traffic.RC)
		path.RNRTimer = shortest
		cq := h.NewCQ(0)
		for range rounds {
			qp := h.NewQP(h.QPRequest(traffic.RC, cq, 0))
			h.Join(qp, qp, path).SendN(1)
			h.Sleep(time.Duration(lab.Rand().Int64N(int64(tick / 2))))
			qp.MoveTo(wire.QpState_RESET)
			h.Must(qp.Handle, &wire.Destroy{})
		}
		scenario.WorksAnew(lab)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "PEER-11",
	Statement: "A NAK ends its request with the status that it stands for. Those before it succeed, and those behind " +
		"it are flushed.",
	Source: "InfiniBand Architecture 9.7.5.2, 9.9.2",
}, func(lab *harness.Lab) {
	for code, status := range map[uint32]wire.Status{invalidRequest: wire.Status_REM_INV_REQ_ERR,
		accessError: wire.Status_REM_ACCESS_ERR, operationalError: wire.Status_REM_OP_ERR} {
		It("reports "+status.String(), harness.ByDriver, func() {
			s := open(lab).connect()
			for range 3 {
				s.post(traffic.Write, 8)
			}
			s.gets("the requests", "WRITE_ONLY 0", "WRITE_ONLY 1", "WRITE_ONLY 2")
			s.peer.Send(s.nak(1, wire.Packet_NAK, code))
			s.ends("the requests", success, status, wire.Status_WR_FLUSH_ERR)
		})
	}
})

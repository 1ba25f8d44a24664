package nic

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

func rcRig() (r *rig, sender, receiver *end) {
	r = newRig(rigConfig{transport: wire.QpType_RC, reads: 1, credits: messageCredits})
	return r, r.ends[0], r.ends[1]
}

var emptyWrite = Send{Opcode: wire.Opcode_RDMA_WRITE, Signaled: true}

func TestAnArmedCQNotifiesOnce(t *testing.T) {
	g := NewWithT(t)
	r, sender, _ := rcRig()
	for _, step := range []struct {
		arm      bool
		notified int
	}{{false, 0}, {true, 1}, {false, 1}, {true, 2}} {
		sender.cq.Armed = step.arm
		sender.post(emptyWrite, emptyWrite)
		r.idle()
		g.Expect(sender.notified).To(Equal(step.notified))
	}
}

func TestAnOverrunEndsTheCQAndItsQP(t *testing.T) {
	g := NewWithT(t)
	r, sender, _ := rcRig()
	sender.depth = 2
	sender.post(emptyWrite, emptyWrite, emptyWrite, emptyWrite)
	r.idle()
	g.Expect(sender.events).To(Equal([]wire.EventType{wire.EventType_CQ_ERR, wire.EventType_QP_FATAL}))
	g.Expect(sender.qp.State()).To(Equal(wire.QpState_ERR))
	sender.completions = nil
	sender.post(emptyWrite)
	g.Expect(sender.completions).To(BeEmpty())
}

func TestASilentPeerCostsEightTriesAndThenTheConnection(t *testing.T) {
	g := NewWithT(t)
	r, sender, _ := rcRig()
	r.link.Fate = func(*wire.Packet) []time.Duration { return nil }
	sender.post(emptyWrite)
	r.idle()
	g.Expect(sender.statuses()).To(Equal([]wire.Status{wire.Status_RETRY_EXC_ERR}))
	g.Expect(r.flights).To(HaveLen(8))
	g.Expect(time.Duration(r.flights[7].GetSentNs())).To(Equal(7 * rigTimeout))
}

func TestEndlessRNRRetriesBackOff(t *testing.T) {
	g := NewWithT(t)
	r, sender, _ := rcRig()
	r.nic.config.RNRBackoff = rigTimeout
	sender.post(Send{Opcode: wire.Opcode_SEND, Signaled: true})
	r.idle()
	// Each try is a packet and its NAK.
	gap := func(try int) time.Duration {
		return time.Duration(r.flights[2*try].GetSentNs() - r.flights[2*try-2].GetSentNs())
	}
	g.Expect(gap(8) - gap(7)).To(Equal(rigTimeout - rnrDelay(5)))
}

func TestAnACKFromBeforeTheConnectionGivesNoCredit(t *testing.T) {
	for back, sent := range map[int64]int{1: 3, 2: 1} {
		r, sender, _ := rcRig()
		r.link.Fate = func(*wire.Packet) []time.Duration { return nil }
		r.nic.Deliver(&wire.Packet{Opcode: wire.Packet_ACKNOWLEDGE, DestinationQp: sender.qp.Number,
			Psn: onWire(sender.qp.attr.GetSendPsn(), -back), Code: wire.NoCreditLimit})
		send := Send{Opcode: wire.Opcode_SEND}
		sender.post(send, send, send)
		r.world.Run(rigTimeout/10, func() bool { return false })
		NewWithT(t).Expect(r.flights).To(HaveLen(sent), "%d before the first PSN", back)
	}
}

func TestANAKRepairsALossLongBeforeTheTimeout(t *testing.T) {
	g := NewWithT(t)
	r, sender, _ := rcRig()
	r.link.Fate = func(*wire.Packet) []time.Duration { return OnTime[:min(len(r.flights), 1)] }
	sender.post(emptyWrite, emptyWrite)
	g.Expect(r.world.Run(rigTimeout/10, func() bool { return len(sender.completions) == 2 })).To(BeTrue())
	g.Expect(r.flights).To(ContainElement(HaveField("Packet.Answer", wire.Packet_NAK)))
}

func TestEachBadRequestEndsInItsOwnError(t *testing.T) {
	type outcome struct {
		Sender   wire.Status
		Receiver []wire.Status
		Events   []wire.EventType
	}
	const otherPD, readOnly = 8, 9
	accessError := outcome{Sender: wire.Status_REM_ACCESS_ERR, Events: []wire.EventType{wire.EventType_QP_ACCESS_ERR}}
	at := func(key uint32, offset uint64, length uint32) Entry { return Entry{rigAddress + offset, length, key} }
	good := []Entry{at(rigKey, 0, 8)}
	for name, test := range map[string]struct {
		send    Send
		receive []Entry
		want    outcome
	}{
		"an unknown lkey": {Send{Opcode: wire.Opcode_RDMA_WRITE, Local: []Entry{at(99, 0, 8)}}, nil,
			outcome{Sender: wire.Status_LOC_PROT_ERR}},
		"an lkey of another PD": {Send{Opcode: wire.Opcode_RDMA_WRITE, Local: []Entry{at(otherPD, 0, 8)}}, nil,
			outcome{Sender: wire.Status_LOC_PROT_ERR}},
		"a read into read-only": {Send{Opcode: wire.Opcode_RDMA_READ, Local: []Entry{at(readOnly, 0, 8)},
			Remote: good[0]}, nil, outcome{Sender: wire.Status_LOC_PROT_ERR}},
		"an unknown opcode": {Send{Opcode: 77}, nil, outcome{Sender: wire.Status_LOC_QP_OP_ERR}},
		"an rkey of another PD": {Send{Opcode: wire.Opcode_RDMA_WRITE, Local: good, Remote: at(otherPD, 0, 0)},
			nil, accessError},
		"a write to read-only": {Send{Opcode: wire.Opcode_RDMA_WRITE, Local: good, Remote: at(readOnly, 0, 0)},
			nil, accessError},
		"a read past the end": {Send{Opcode: wire.Opcode_RDMA_READ, Local: good, Remote: at(rigKey, 1<<20-7, 0)},
			nil, accessError},
		"a read before the head": {Send{Opcode: wire.Opcode_RDMA_READ, Local: good,
			Remote: Entry{rigAddress - 1, 0, rigKey}}, nil, accessError},
		"a misaligned atomic": {
			Send{Opcode: wire.Opcode_ATOMIC_CMP_AND_SWP, Local: good, Remote: at(rigKey, 4, 0)}, nil,
			outcome{Sender: wire.Status_REM_INV_REQ_ERR, Events: []wire.EventType{wire.EventType_QP_REQ_ERR}},
		},
		"a short receive": {
			Send{Opcode: wire.Opcode_SEND, Local: good}, []Entry{at(rigKey, 64, 7)},
			outcome{Sender: wire.Status_REM_INV_REQ_ERR, Receiver: []wire.Status{wire.Status_LOC_LEN_ERR}},
		},
		"a read-only receive": {
			Send{Opcode: wire.Opcode_SEND, Local: good}, []Entry{at(readOnly, 64, 8)},
			outcome{Sender: wire.Status_REM_OP_ERR, Receiver: []wire.Status{wire.Status_LOC_PROT_ERR}},
		},
	} {
		g := NewWithT(t)
		r, sender, receiver := rcRig()
		r.nic.Register(otherPD,
			Region{PD: rigPD + 1, Access: allAccess, Address: rigAddress, Length: 128, Memory: r.memory})
		r.nic.Register(readOnly, Region{PD: rigPD, Address: rigAddress, Length: 128, Memory: r.memory})
		if test.receive != nil {
			receiver.receives = append(receiver.receives, Recv{Local: test.receive})
		}
		// The bad one is not signalled, and must still complete, in its turn.
		sender.post(emptyWrite, test.send, emptyWrite)
		r.idle()
		g.Expect(sender.statuses()).
			To(HaveExactElements(wire.Status_SUCCESS, Not(BeZero()), wire.Status_WR_FLUSH_ERR), name)
		g.Expect(outcome{sender.statuses()[1], receiver.statuses(), receiver.events}).To(Equal(test.want), name)
	}
}

func TestADatagramNeedsItsKeyAReceiveAndToFitInAPacket(t *testing.T) {
	g := NewWithT(t)
	r := newRig(rigConfig{transport: wire.QpType_UD, credits: messageCredits})
	sender, receiver := r.ends[0], r.ends[1]
	datagram := func(length, key uint32) {
		sender.post(Send{Opcode: wire.Opcode_SEND, Signaled: true, Local: []Entry{r.allocate(length)},
			DestinationQP: 1, QKey: key})
		r.idle()
	}
	datagram(1, rigKey)
	receiver.receives = append(receiver.receives, Recv{Local: []Entry{r.allocate(2 * rigMTU)}})
	datagram(2, rigKey+1)
	datagram(rigMTU, rigKey)
	datagram(rigMTU+1, rigKey)
	g.Expect(sender.statuses()).To(Equal([]wire.Status{0, 0, 0, wire.Status_LOC_LEN_ERR}))
	g.Expect(receiver.completions).To(HaveExactElements(HaveField("Completion.Length", uint32(ops.GRHBytes+rigMTU))))
}

func TestMessageCreditsGoOnAcrossTheWrapOfTheMSN(t *testing.T) {
	g := NewWithT(t)
	r, sender, receiver := rcRig()
	const start = sequenceMask - 5
	credits := sender.qp.credits.(*MessageCredits)
	credits.Started, credits.Limit, receiver.qp.msn = start, start, start
	receiver.receives = make([]Recv, 20)
	for range 12 {
		sender.post(Send{Opcode: wire.Opcode_SEND, Signaled: true})
	}
	r.idle()
	g.Expect(sender.completions).To(HaveLen(12))
	g.Expect(credits.Limit - start).To(BeEquivalentTo(20))
}

func TestTransitionsOutOfTurnAreRefused(t *testing.T) {
	g := NewWithT(t)
	_, e, _ := rcRig()
	moves := func(state wire.QpState) bool { return e.qp.Modify(&wire.ModifyQp{State: state}) }
	g.Expect([]bool{moves(wire.QpState_INIT), moves(wire.QpState_RTR), moves(wire.QpState_RESET)}).
		To(Equal([]bool{false, false, true}))
	g.Expect([]bool{moves(wire.QpState_ERR), moves(wire.QpState_RTS), moves(wire.QpState_INIT)}).
		To(Equal([]bool{false, false, true}))
	g.Expect(moves(wire.QpState_RTR)).To(BeFalse(), "with no path")
	g.Expect(e.qp.State()).To(Equal(wire.QpState_INIT))
}

func TestALocalRequestRunsInItsTurnAndHoldsBackLaterOnes(t *testing.T) {
	g, r := NewWithT(t), newRig(rigConfig{transport: wire.QpType_RC, credits: messageCredits})
	sender, target := r.ends[0], r.allocate(2*rigMTU)
	write := Send{Opcode: wire.Opcode_RDMA_WRITE, Signaled: true, Inline: make([]byte, target.Length), Remote: target}
	write.Inline[rigMTU+1] = 42
	local := Send{Signaled: true, Perform: func() wire.Status {
		g.Expect(sender.completions).To(HaveLen(1))
		r.nic.Deregister(rigKey)
		return wire.Status_SUCCESS
	}}
	sender.post(write, local, write, local)
	r.idle()
	g.Expect(r.bytes(target)).To(Equal(write.Inline))
	g.Expect(sender.statuses()).To(Equal([]wire.Status{wire.Status_SUCCESS, wire.Status_SUCCESS,
		wire.Status_REM_ACCESS_ERR, wire.Status_WR_FLUSH_ERR}))
}

func TestAFencedRequestSendsWhatTheReadBeforeItBrought(t *testing.T) {
	for fenced, arrives := range map[bool]byte{true: 42, false: 0} {
		r := newRig(rigConfig{transport: wire.QpType_RC, credits: messageCredits})
		first, middle, last := r.allocate(1), r.allocate(1), r.allocate(1)
		r.bytes(first)[0] = 42
		r.ends[0].post(Send{Opcode: wire.Opcode_RDMA_READ, Local: []Entry{middle}, Remote: first},
			Send{Opcode: wire.Opcode_RDMA_WRITE, Local: []Entry{middle}, Remote: last, Fenced: fenced})
		r.idle()
		NewWithT(t).Expect(r.bytes(last)).To(Equal([]byte{arrives}))
	}
}

func TestOnlyASolicitedReceiveNotifiesACQThatIsArmedForThose(t *testing.T) {
	r := newRig(rigConfig{transport: wire.QpType_RC, credits: messageCredits})
	receiver := r.ends[1]
	receiver.receives, receiver.cq.Armed, receiver.cq.OnlyUrgent = make(sliceQueue[Recv], 2), true, true
	for notified, solicited := range []bool{false, true} {
		r.ends[0].post(Send{Opcode: wire.Opcode_SEND, Solicited: solicited})
		r.idle()
		NewWithT(t).Expect(receiver.notified).To(Equal(notified))
	}
}

package emudevice

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated/emulatedtest"
)

func TestACorrectDriverLeavesNothing(t *testing.T) {
	r := newRig(t)
	received, written, key := r.Page(), r.Page(), r.freeKey()
	r.postReceive(1, r.segment(r.key, received, 5))
	r.postSend(r.request(sendOpcode, 0, inline("hello")))
	r.postSend(r.umr(key, written|present))
	r.postSend(r.request(writeOpcode, 0, remote(key, 7), r.segment(r.key, received, 5)))
	r.Eventually(r.syndromes).Should(Equal([]uint32{0, 0, 0, 0}))
	r.Expect(r.Peek(written+7, 5)).To(BeEquivalentTo("hello"))

	r.must("DESTROY_MKEY", about(key>>8, nil))
	r.unload()
	r.Expect(r.State()).
		To(And(HaveField("Violations", BeEmpty()), HaveField("Unmodelled", BeEmpty()), HaveField("Objects", BeEmpty()),
			HaveField("Unchecked", BeEmpty())))
}

func TestEachMistakeIsAViolation(t *testing.T) {
	const outside = emulatedtest.Outside
	ring := func(r *rig) { r.write(commandDoorbell, 1, 0) }
	for title, mistake := range map[string]func(*rig){
		"DESTROY_CQ destroys what is in use":  func(r *rig) { r.fails("DESTROY_CQ", about(r.cq, nil)) },
		"DESTROY_RMP destroys what is in use": func(r *rig) { r.fails("DESTROY_RMP", about(r.srq, nil)) },
		"DEALLOC_PD destroys what is in use":  func(r *rig) { r.fails("DEALLOC_PD", about(r.pd, nil)) },
		"DESTROY_QP names an unknown QP":      func(r *rig) { r.fails("DESTROY_QP", about(r.qp+1, nil)) },
		"CREATE_QP names an unknown SRQ": func(r *rig) {
			r.fails("CREATE_QP", r.qpRequest(values{qpSRQ: emulated.CounterMask}))
		},
		"CREATE_QP is too short":       func(r *rig) { r.fails("CREATE_QP", nil) },
		"CREATE_CQ has a bad address":  func(r *rig) { r.fails("CREATE_CQ", r.cqRequest(outside)) },
		"CREATE_CQ has too few pages":  func(r *rig) { r.fails("CREATE_CQ", r.cqRequest()) },
		"CREATE_RMP has a bad address": func(r *rig) { r.srqRecord = 0; r.fails("CREATE_RMP", r.srqRequest()) },
		"CREATE_QP asks for packet credits where they are not offered": func(r *rig) {
			r.must("CREATE_QP", r.qpRequest(values{qpService: 2, qpCreditMode: 1}))
		},

		"the command queue has a bad length": func(r *rig) { r.prepare(named("NOP", nil), 1<<31); ring(r) },
		"the command queue has a bad address": func(r *rig) {
			slotInputMailbox.set(r.prepare(make([]byte, full), bare), outside)
			ring(r)
		},
		"the command queue has a broken chain of mailboxes": func(r *rig) {
			slotInputBytes.set(r.prepare(make([]byte, full), bare), maxCommandBytes)
			mailboxNext.set(r.RAM[r.mailboxes:], r.mailboxes)
			ring(r)
		},

		"PD is left behind at unload":          func(r *rig) { r.must("ALLOC_PD", nil); r.unload() },
		"mkey is left behind at unload":        func(r *rig) { r.freeKey(); r.unload() },
		"a lent page is left behind at unload": func(r *rig) { r.lend(1); r.unload() },
		"a lent page was written to":           func(r *rig) { r.RAM[r.pages[0]+99]++; r.unload() },
		"MANAGE_PAGES lends a page twice, or part of one": func(r *rig) {
			r.fails("MANAGE_PAGES", big.AppendUint64(
				values{commandModifier: givePages, pageCount: 1}.writeTo(make([]byte, bare)), r.pages[0]))
		},

		"an SRQ has a broken chain of receives": func(r *rig) {
			r.postReceive(1<<rigEntries, nil)
			r.postSend(r.request(sendOpcode, 0))
		},
		"a send queue claims more requests than it holds": func(r *rig) {
			big.PutUint32(r.RAM[r.qpRecord+4:], 999)
			r.write(r.uar*pageBytes+sendDoorbells, 0, r.qp<<8)
		},
		"a send doorbell is rung on the wrong UAR": func(r *rig) { r.uar++; r.postSend(r.request(nopOpcode, 0)) },
		"a send request is malformed":              func(r *rig) { r.postSend(r.request(writeOpcode, 0)) },
		"a request has a bad address": func(r *rig) {
			r.postSend(r.request(sendOpcode, 0, r.segment(r.key, outside, 1)))
		},
		"a UMR request has a bad address": func(r *rig) { r.postSend(r.umr(r.freeKey(), outside|present)) },
		"a send doorbell or its BlueFlame copy is not the request in the queue": func(r *rig) {
			r.postSend(r.rdmaWrite())
			r.Ring(r.inUAR(sendDoorbells+segmentBytes), 1)
		},
		"a CQ's doorbell is rung on the wrong UAR": func(r *rig) {
			r.uar++
			r.Ring(r.inUAR(armCQ), doorbell(0, r.cq))
		},
		"RTS2RTS_QP contradicts CREATE_QP": func(r *rig) {
			r.fails("RTS2RTS_QP", r.transition(values{qpSendCQ: r.cq + 1}))
		},
		"CREATE_QP is malformed": func(r *rig) {
			r.fails("CREATE_QP", r.qpRequest(values{qpScattersSends: 2}))
		},
	} {
		t.Run(title, func(t *testing.T) {
			r := newRig(t)
			mistake(r)
			r.Sees(title)
		})
	}
}

func TestWhatIsUnmodelledFailsAndIsNamed(t *testing.T) {
	r := newRig(t)
	outcome, _ := r.submit(values{commandOpcode: 0x710}.writeTo(make([]byte, bare)), bare)
	r.Expect(outcome).To(Equal(badOpcode))
	r.Expect(r.try("ACCESS_REG", about(0x9999, nil))).To(Equal(badOpcode))
	r.postSend(r.request(0x0e, 0))
	r.Eventually(r.syndromes).Should(Equal([]uint32{emulated.Syndromes[wire.Status_LOC_QP_OP_ERR]}))
	r.Expect(r.State()).To(And(HaveField("Violations", BeEmpty()), HaveField("Unmodelled", HaveExactElements(
		HavePrefix("command 0x710"), "ACCESS_REG for the register 0x9999", "a send request with the opcode 0xe"))))
}

func TestARefusedDestroyMayBeTriedAgainOrForgotten(t *testing.T) {
	r := newRig(t)
	r.Refuse(&wire.Refusal{Name: "DESTROY_QP"})
	r.Expect(r.try("DESTROY_QP", about(r.must("CREATE_QP", r.qpRequest(values{})), nil))).To(Equal(internalError))
	r.Refuse(&wire.Refusal{Action: wire.Command_DESTROY})
	r.Expect(r.try("DESTROY_QP", about(r.qp, nil))).To(Equal(internalError))
	r.unload()
	r.Expect(r.State().GetViolations()).To(BeEmpty())
}

func TestADelayedCommandHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	r.Refuse(&wire.Refusal{Name: "NOP", DelayNs: int64(time.Hour)})
	slot := r.prepare(named("NOP", nil), bare)
	r.write(commandDoorbell, 1, 0)
	r.Expect(slot[slotStatus]).To(BeEquivalentTo(1), "the device still has the slot")
	r.must("NOP", nil)
}

func TestPagesFollowTheQueues(t *testing.T) {
	r := newRig(t)
	request := func(place uint64) int32 {
		eqe := r.eqe(place)
		r.Expect(eventKind.get(eqe)).To(BeEquivalentTo(pageEvent))
		return int32(eventPages.get(eqe))
	}
	var cqs []uint32
	for range queuesPerPage {
		cqs = append(cqs, r.must("CREATE_CQ", r.cqRequest(r.cqRing)))
	}
	r.Expect(request(0)).To(BeEquivalentTo(1))
	r.lend(1)
	r.Expect(r.State().GetLentPages()).To(BeEquivalentTo(bootPages + initPages + 1))
	for _, cq := range cqs {
		r.must("DESTROY_CQ", about(cq, nil))
	}
	r.Expect(request(1)).To(BeEquivalentTo(-1))
}

package emudevice

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated/emulatedtest"
)

var (
	sharedDoorbell = emulatedtest.BAR(registerBAR) + queueDoorbell
	ownWindow      = emulatedtest.BAR(windowBAR) + rigQP*windowBytes
)

func TestDoorbellsRingWholeAndInHalves(t *testing.T) {
	emulatedtest.WholeAndSplit(t, func(t *testing.T, splits bool) {
		r := newRig(t)
		r.Splits = splits
		received := r.Page()
		r.postReceive(0, segment(rigKey, received, 3))
		r.postSend(inline("kvm"))
		r.Eventually(r.statuses).Should(Equal([]uint32{0, 0}))
		r.Expect(r.Peek(received, 3)).To(BeEquivalentTo("kvm"))

		// The upper half says how much has been seen. Without it, the CQ would notify at once.
		r.ring(armDoorbell, 0, 2)
		r.Expect(r.notifications()).To(BeEmpty())
		r.ring(armDoorbell, 0, 1)
		r.Expect(r.notifications()).To(HaveLen(1))
		r.Expect(r.State().GetViolations()).To(BeEmpty())
	})
}

func (r *rig) notifications() []uint32 { return r.entries(r.completions, field{31, 31}, field{23, 0}) }

func TestAnEQIsDrainedByADoorbellInHalves(t *testing.T) {
	r := newRig(t)
	r.Splits = true
	r.postReceive(0, segment(rigKey, r.Page(), 3))
	r.postSend(inline("kvm"))
	r.Eventually(r.statuses).Should(HaveLen(2))
	for consumed := range uint64(2 << rigEntries) {
		r.ring(armDoorbell, 0, 0)
		r.Ring(emulatedtest.BAR(registerBAR)+eventDoorbell, (consumed+1)<<32|1<<doorbellIsForCEQ.low)
	}
	r.Expect(r.State().GetViolations()).To(BeEmpty())
	for range 2 << rigEntries {
		r.ring(armDoorbell, 0, 0)
	}
	r.Sees("an EQ is not drained, and overflows")
}

func TestTheHalvesOfTwoDoorbellsMayInterleave(t *testing.T) {
	r := newRig(t)
	copy(r.RAM[r.receives:], segment(rigKey, r.Page(), 3))
	copy(r.RAM[r.sends:], inline("kvm"))
	send, receive := doorbell(sendDoorbell, rigQP, 1), doorbell(srqDoorbell, 0, 1)
	r.Lower(ownWindow, send)
	r.Lower(sharedDoorbell, receive)
	r.Upper(sharedDoorbell, receive)
	r.Expect(r.statuses()).To(BeEmpty())
	r.Upper(ownWindow, send)
	r.Eventually(r.statuses).Should(Equal([]uint32{0, 0}))
}

// direct makes a request the one that brings the queue to so many.
func direct(wqe []byte, posted uint32) []byte {
	return values{wqeIsDirect: 1, wqePosted: posted, wqeLevelHigh: 0}.writeTo(wqe)
}

// hand writes bytes to the QP's window.
func (r *rig) hand(wqe []byte) {
	for offset := 0; offset < len(wqe); offset += 8 {
		r.Ring(ownWindow+uint64(offset), little.Uint64(wqe[offset:]))
	}
}

func TestADirectWQEIsItsOwnDoorbell(t *testing.T) {
	emulatedtest.WholeAndSplit(t, func(t *testing.T, splits bool) {
		r := newRig(t)
		r.Splits = splits
		received, wqe := r.Page(), direct(inline("kvm"), 1)
		r.postReceive(0, segment(rigKey, received, 3))
		copy(r.RAM[r.sends:], wqe)
		r.hand(wqe)
		r.Eventually(r.statuses).Should(Equal([]uint32{0, 0}))
		r.Expect(r.Peek(received, 3)).To(BeEquivalentTo("kvm"))
		r.Expect(r.object(kindQP, rigQP).GetDirectWqes()).To(BeEquivalentTo(1))
		r.isSound()
	})
}

func TestADirectWQEIsCarriedOutInPlaceOfTheQueues(t *testing.T) {
	r := newRig(t)
	received := r.Page()
	r.postReceive(0, segment(rigKey, received, 3))
	copy(r.RAM[r.sends:], inline("old"))
	r.hand(direct(inline("new"), 1))
	r.Eventually(r.statuses).Should(Equal([]uint32{0, 0}))
	r.Expect(r.Peek(received, 3)).To(BeEquivalentTo("new"))
	r.Sees("a direct WQE differs from the request in its place")
}

package emudevice

import (
	"encoding/binary"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated/emulatedtest"
)

// rdmaWrite is a request that completes once, and needs no receive.
func (r *rig) rdmaWrite() []byte {
	return r.request(writeOpcode, 0, remote(r.key, r.Page()), inline("kvm"))
}

// notified reports whether the EQ has an entry for the rig's CQ.
func (r *rig) notified() bool { return big.Uint32(r.Peek(r.eqRing+56, 4)) == r.cq }

// newRigOfSecondCQ has a CQ whose number is not 0, which a missing half would give too.
func newRigOfSecondCQ(t *testing.T, splits bool) *rig {
	r := newRig(t)
	r.Splits, r.cq = splits, r.must("CREATE_CQ", r.cqRequest(r.cqRing))
	r.replaceQP(nil)
	return r
}

func TestDoorbellsRingWholeAndInHalves(t *testing.T) {
	emulatedtest.WholeAndSplit(t, func(t *testing.T, splits bool) {
		r := newRigOfSecondCQ(t, splits)
		r.postSend(r.rdmaWrite())
		r.Eventually(r.syndromes).Should(Equal([]uint32{0}))
		r.Expect(r.notified()).To(BeFalse())
		r.Ring(r.inUAR(armCQ), doorbell(0, r.cq))
		r.Expect(r.notified()).To(BeTrue())
	})
}

// KVM and TCG both cut a BlueFlame copy into writes of 8 bytes, from the first on.
func TestABlueFlameCopyRingsOnce(t *testing.T) {
	emulatedtest.WholeAndSplit(t, func(t *testing.T, splits bool) {
		r := newRigOfSecondCQ(t, splits)
		wqe := make([]byte, blockBytes)
		copy(wqe, r.rdmaWrite())
		r.queueSend(wqe)
		r.Ring(r.inUAR(sendDoorbells+sendSlotBytes), binary.LittleEndian.Uint64(wqe))
		r.Eventually(r.syndromes).Should(Equal([]uint32{0}))
		// The rest rings nothing.
		r.queueSend(r.rdmaWrite())
		for offset := uint32(8); offset < blockBytes; offset += 8 {
			r.Ring(r.inUAR(sendDoorbells+sendSlotBytes+offset), binary.LittleEndian.Uint64(wqe[offset:]))
		}
		r.Expect(r.syndromes()).To(HaveLen(1))
		r.Expect(r.State().GetViolations()).To(BeEmpty())
	})
}

func TestTheHalvesOfTwoDoorbellsMayInterleave(t *testing.T) {
	r := newRigOfSecondCQ(t, true)
	wqe := r.rdmaWrite()
	send, arm := binary.LittleEndian.Uint64(wqe), doorbell(0, r.cq)
	r.queueSend(wqe)
	r.Lower(r.inUAR(sendDoorbells), send)
	r.Lower(r.inUAR(armCQ), arm)
	r.Expect(r.syndromes()).To(BeEmpty())
	r.Upper(r.inUAR(sendDoorbells), send)
	r.Eventually(r.syndromes).Should(Equal([]uint32{0}))
	r.Upper(r.inUAR(armCQ), arm)
	r.Expect(r.notified()).To(BeTrue())
}

func (r *rig) sqRequest() []byte {
	in := withContext(rmpQueueOffset, values{rmpLogEntries: rigEntries, sqUAR: r.uar}, r.sendRing)
	sqCQ.set(in[rmpOffset:], r.cq)
	rmpRecord.set(in[rmpQueueOffset:], r.qpRecord)
	return in
}

// The driver's test of BlueFlame fails if the first completion is that of its last request.
func TestAnSQCompletesWhatOnlyTheCopyAsksFor(t *testing.T) {
	emulatedtest.WholeAndSplit(t, func(t *testing.T, splits bool) {
		r := newRig(t)
		r.Splits, r.qp = splits, r.must("CREATE_SQ", r.sqRequest())
		first := r.request(nopOpcode, 0)
		r.queueSend(values{controlSignaled: 0}.writeTo(slices.Clone(first)))
		r.queueSend(r.request(nopOpcode, 0))
		r.Ring(r.inUAR(sendDoorbells), binary.LittleEndian.Uint64(first))
		r.Expect(r.syndromes()).To(BeEmpty())
		r.Ring(r.inUAR(sendDoorbells+8), binary.LittleEndian.Uint64(first[8:]))
		r.completes(0)
		r.Expect(cqeRequestCounter.get(r.cqe(0))).To(BeZero())
	})
}

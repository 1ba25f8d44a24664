package emudevice

import (
	"encoding/binary"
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
	r.qp = r.must("CREATE_QP", r.qpRequest(values{}))
	r.connect()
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
		wqe := r.rdmaWrite()
		r.queueSend(wqe)
		r.Ring(r.inUAR(sendDoorbells+sendDoorbellBytes), binary.LittleEndian.Uint64(wqe))
		r.Eventually(r.syndromes).Should(Equal([]uint32{0}))
		// The rest is data, however much it looks like a doorbell.
		r.queueSend(r.rdmaWrite())
		for offset := uint32(8); offset < sendDoorbellBytes; offset += 8 {
			r.Ring(r.inUAR(sendDoorbells+sendDoorbellBytes+offset), doorbell(0, r.qp<<8))
		}
		r.Expect(r.syndromes()).To(HaveLen(1))
		r.Expect(r.State().GetViolations()).To(BeEmpty())
	})
}

func TestTheHalvesOfTwoDoorbellsMayInterleave(t *testing.T) {
	r := newRigOfSecondCQ(t, true)
	send, arm := doorbell(0, r.qp<<8), doorbell(0, r.cq)
	r.queueSend(r.rdmaWrite())
	r.Lower(r.inUAR(sendDoorbells), send)
	r.Lower(r.inUAR(armCQ), arm)
	r.Expect(r.syndromes()).To(BeEmpty())
	r.Upper(r.inUAR(sendDoorbells), send)
	r.Eventually(r.syndromes).Should(Equal([]uint32{0}))
	r.Upper(r.inUAR(armCQ), arm)
	r.Expect(r.notified()).To(BeTrue())
}

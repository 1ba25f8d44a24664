package nic

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// holed is memory that lacks the byte at one offset.
type holed struct {
	bytesMemory
	hole int64
}

func (h *holed) move(move func(Memory, []byte, int64) (int, error), data []byte, offset int64) (int, error) {
	if offset <= h.hole && h.hole < offset+int64(len(data)) {
		return 0, ErrAbsent
	}
	return move(h.bytesMemory, data, offset)
}

func (h *holed) ReadAt(data []byte, at int64) (int, error)  { return h.move(Memory.ReadAt, data, at) }
func (h *holed) WriteAt(data []byte, at int64) (int, error) { return h.move(Memory.WriteAt, data, at) }

type pagingCase struct {
	transport wire.QpType
	opcode    wire.Opcode
	// local says which end lacks the last byte.
	local  bool
	denial wire.Status
}

func (c pagingCase) run(g *WithT, denied bool) {
	r, sender, receiver := rigOf(c.transport)
	kind, length, room := ops.OpcodeOf(c.opcode), uint32(3*rigMTU), uint32(0)
	if kind.Atomic {
		length = atomicBytes
	} else if c.transport == wire.QpType_UD {
		length, room = rigMTU, ops.GRHBytes
	}
	local, remote := r.filled(length), receiver.expect(r.filled(room+length))
	lacking, faulting := remote, receiver
	if c.local {
		lacking, faulting = local, sender
	}
	region, memory := r.nic.regions[rigKey], &holed{r.memory, int64(lacking.Address-rigAddress) + int64(length) - 1}
	region.Memory = memory
	r.nic.Register(rigKey, region)
	var faults []Fault
	faulting.qp.OnFault = func(fault Fault) bool {
		faults = append(faults, fault)
		return true
	}
	send, before := message(c.opcode, local, remote), string(r.bytes(remote))
	send.CompareOrAdd = 1
	sender.post(send)
	r.idle()
	g.Expect(sender.completions).To(BeEmpty(), "the wait outlasts all retries")
	g.Expect(faults).To(HaveExactElements(And(HaveField("Requester", c.local),
		HaveField("Writes", kind.Atomic || c.local == kind.Reads),
		HaveField("Done", uint64((length-1)/rigMTU*rigMTU)))))
	g.Expect(faults[0].Remote != nil).To(Equal(!c.local && kind.Remote()))

	if !denied {
		memory.hole = -1
	}
	faulting.qp.Resume(c.local, denied)
	r.idle()
	switch {
	case denied:
		g.Expect(sender.statuses()).To(HaveExactElements(c.denial))
	case kind.Atomic:
		g.Expect(string(r.bytes(local))).To(Equal(before), "it is done once")
	default:
		g.Expect(sender.statuses()).To(HaveExactElements(success))
		g.Expect(r.bytes(remote)[room:]).To(Equal(r.bytes(local)))
	}
	g.Expect(faults).To(HaveLen(1))
}

func TestARequestWaitsForItsPageAndFailsIfThatIsDenied(t *testing.T) {
	const rc, own, theirs = wire.QpType_RC, wire.Status_LOC_PROT_ERR, wire.Status_REM_ACCESS_ERR
	for _, c := range []pagingCase{
		{rc, wire.Opcode_SEND, true, own}, {rc, wire.Opcode_SEND, false, wire.Status_REM_OP_ERR},
		{rc, wire.Opcode_RDMA_WRITE, true, own}, {rc, wire.Opcode_RDMA_WRITE, false, theirs},
		{rc, wire.Opcode_RDMA_READ, true, own}, {rc, wire.Opcode_RDMA_READ, false, theirs},
		{rc, wire.Opcode_ATOMIC_FETCH_AND_ADD, true, own}, {rc, wire.Opcode_ATOMIC_FETCH_AND_ADD, false, theirs},
		{wire.QpType_UC, wire.Opcode_SEND, true, own}, {wire.QpType_UD, wire.Opcode_SEND, true, own},
	} {
		t.Run(c.transport.String()+"/"+c.opcode.String(), func(t *testing.T) {
			c.run(NewWithT(t), false)
			c.run(NewWithT(t), true)
		})
	}
}

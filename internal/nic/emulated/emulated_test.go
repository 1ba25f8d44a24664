package emulated

import (
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

func TestAQPsContextDecodesToAModify(t *testing.T) {
	g := NewWithT(t)
	// Each field is one byte.
	fields := QPFields[int]{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}
	get := func(at int, context []byte) uint32 { return uint32(context[at]) }
	context := []byte{1, 0, 1, 23, 3, 4, 26, 27, 18, 14, 5, 7}
	want := &wire.ModifyQp{
		State: wire.QpState_RTS, Peer: &wire.QpRef{By: &wire.QpRef_Number{Number: 9}},
		Access: new(uint32(wire.Access_REMOTE_READ | wire.Access_REMOTE_ATOMIC)), Qkey: new(uint32(23)),
		Mtu: new(uint32(1024)), MaxRdAtomic: new(uint32(16)), SendPsn: new(uint32(26)), RecvPsn: new(uint32(27)),
		Timeout: new(uint32(18)), MinRnrTimer: new(uint32(14)), RetryCount: new(uint32(5)), RnrRetry: new(uint32(7)),
	}
	g.Expect(proto.Equal(fields.Modify(get, context, wire.QpState_RTR, wire.QpState_RTS, 9), want)).To(BeTrue())
	g.Expect(fields.Modify(get, context, wire.QpState_RTS, wire.QpState_RTS, 9).SendPsn).To(BeNil())
	g.Expect(Access(1, 1, 0, 0)).To(BeEquivalentTo(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE))
}

func TestAnAtomicsOperandsGoByItsOpcode(t *testing.T) {
	for _, want := range []nic.Send{
		{Opcode: wire.Opcode_ATOMIC_CMP_AND_SWP, Swap: 1, CompareOrAdd: 2},
		{Opcode: wire.Opcode_ATOMIC_FETCH_AND_ADD, CompareOrAdd: 1},
	} {
		send := nic.Send{Opcode: want.Opcode}
		SetOperands(&send, 1, 2)
		NewWithT(t).Expect(send).To(Equal(want))
	}
}

func TestReferencesHoldWhatExistsAndKeepTheFirstError(t *testing.T) {
	const pds = Table[Object](wire.DeviceObject_PD)
	g, pd := NewWithT(t), &Object{}
	d := &Device{Engine: softdevice.NewEngine(nic.Config{}, nil, nil)}
	d.Add(wire.DeviceObject_PD, 3, pd)
	g.Expect(pds.Lookup(d, 2)).To(BeNil())

	refs := d.References()
	g.Expect(pds.Refer(refs, 3)).To(BeIdenticalTo(pd))
	g.Expect(pds.Refer(refs, 4)).NotTo(BeNil())
	pds.Refer(refs, 5)
	g.Expect(refs.Err).To(Equal(Violation{"names an unknown PD", "number 4"}))

	user := &Object{}
	d.Add(wire.DeviceObject_QP, 0, user, refs.Held...)
	g.Expect(d.CheckUnused(pd)).To(MatchError("destroys what is in use"))
	d.Drop(user)
	g.Expect(d.CheckUnused(pd)).To(Succeed())
}

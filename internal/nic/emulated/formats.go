package emulated

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
)

// Access makes a mask of four fields of one bit.
func Access(localWrite, remoteWrite, remoteRead, atomic uint32) uint32 {
	return localWrite | remoteWrite<<1 | remoteRead<<2 | atomic<<3
}

// QPFields says where a QP's context has the attributes that both vendors code alike.
type QPFields[F any] struct {
	Readable, Writable, Atomics, QKey, MTU, LogReadsOut      F
	SendPSN, RecvPSN, Timeout, RNRTimer, Retries, RNRRetries F
}

// Modify decodes a context for a transition.
func (f QPFields[F]) Modify(get func(F, []byte) uint32, context []byte, from, to wire.QpState,
	peer uint32) *wire.ModifyQp {
	const mtuUnit uint32 = 128
	of := func(field F) *uint32 { return new(get(field, context)) }
	modify := &wire.ModifyQp{
		State: to, Peer: &wire.QpRef{By: &wire.QpRef_Number{Number: peer}}, Qkey: of(f.QKey), RecvPsn: of(f.RecvPSN),
		Access: new(Access(0, *of(f.Writable), *of(f.Readable), *of(f.Atomics))),
		Mtu:    new(mtuUnit << *of(f.MTU)), MaxRdAtomic: new(uint32(1) << *of(f.LogReadsOut)),
		Timeout: of(f.Timeout), MinRnrTimer: of(f.RNRTimer), RetryCount: of(f.Retries), RnrRetry: of(f.RNRRetries),
	}
	if from == wire.QpState_RTR {
		modify.SendPsn = of(f.SendPSN)
	}
	return modify
}

// SetOperands takes those of an atomic as the wire has them.
func SetOperands(send *nic.Send, swapOrAdd, compare uint64) {
	send.CompareOrAdd = swapOrAdd
	if send.Opcode == wire.Opcode_ATOMIC_CMP_AND_SWP {
		send.Swap, send.CompareOrAdd = swapOrAdd, compare
	}
}

// Arrival numbers what has ended a receive: 0 for a write, 1 for a send, and 2 for a send with immediate.
func Arrival(completion nic.Completion) uint32 {
	if completion.GetOpcode() == wire.WcOpcode_WC_RECV_RDMA_WITH_IMM {
		return 0
	}
	return 1 + Bit(completion.Immediate != nil)
}

// A Tag is what a CQE repeats of its request. It travels through the NIC as the request's ID.
type Tag struct {
	// SRQ is how the vendor's CQE names the SRQ of a receive, if it does.
	SRQ    uint32
	Opcode uint8
	// Index is the request's in its queue.
	Index uint16
}

// ID packs the tag.
func (t Tag) ID() uint64 { return uint64(t.SRQ)<<32 | uint64(t.Opcode)<<16 | uint64(t.Index) }

// TagOf unpacks one.
func TagOf(id uint64) Tag { return Tag{uint32(id >> 32), uint8(id >> 16), uint16(id)} }

// Syndromes has the code of each failure in a CQE, on which both vendors agree.
var Syndromes = map[wire.Status]uint32{
	wire.Status_LOC_LEN_ERR: 0x01, wire.Status_LOC_QP_OP_ERR: 0x02, wire.Status_LOC_PROT_ERR: 0x04,
	wire.Status_WR_FLUSH_ERR: 0x05, wire.Status_MW_BIND_ERR: 0x06, wire.Status_BAD_RESP_ERR: 0x10,
	wire.Status_LOC_ACCESS_ERR:  0x11,
	wire.Status_REM_INV_REQ_ERR: 0x12, wire.Status_REM_ACCESS_ERR: 0x13, wire.Status_REM_OP_ERR: 0x14,
	wire.Status_RETRY_EXC_ERR: 0x15, wire.Status_RNR_RETRY_EXC_ERR: 0x16,
}

package connectx

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The fields that transitions set.
var (
	qpState, qpMigration, qpPD        = field{0x00, 4}, field{0x13, 2}, field{0x28, 24}
	qpMTU, qpPeer, qpQKey             = field{0x40, 3}, field{0xa8, 24}, field{0x540, 32}
	qpLogReadsOut, qpLogReadsIn       = field{0x388, 3}, field{0x488, 3}
	qpRetries, qpRNRRetries           = field{0x38d, 3}, field{0x390, 3}
	qpSendPSN, qpRecvPSN, qpRNRTimer  = field{0x3c8, 24}, field{0x4a8, 24}, field{0x4a3, 5}
	qpReadable, qpWritable, qpAtomics = field{0x490, 1}, field{0x491, 1}, field{0x492, 1}

	qpPKey, qpPeerLID, qpTimeout, qpPort = field{0xd0, 16}, field{0xf0, 16}, field{0x100, 5}, field{0x1e8, 8}
	// qpPath is the peer's address: its LID, the route header's fields and GID, and the service level.
	qpPath = []field{{0xe0, 32}, {0x108, 24}, {0x120, 32}, {0x140, 32}, {0x160, 32}, {0x180, 32},
		{0x1a0, 32}, {0x1e4, 4}}

	optionalMask = field{0x80, 32}
)

// optionalFields has those that each bit of a command's mask adds to its transition's own.
var optionalFields = map[int][]field{
	1: {qpReadable}, 2: {qpAtomics}, 3: {qpWritable}, 4: {qpPKey}, 5: {qpQKey}, 6: {qpRNRTimer}, 7: qpPath,
	8: {qpLogReadsOut},
	9: {qpLogReadsIn}, 10: {qpMigration}, 12: {qpRetries}, 13: {qpRNRRetries}, 14: {qpTimeout}, 16: {qpPort},
}

// A transition brings a context in which only some fields count.
type transition struct {
	from, to wire.QpState
	fields   []field
}

var (
	resetToInit = transition{wire.QpState_RESET, wire.QpState_INIT,
		[]field{qpPD, qpPKey, qpPort, qpQKey, qpReadable, qpWritable, qpAtomics}}
	initToRTR = transition{wire.QpState_INIT, wire.QpState_RTR,
		slices.Concat(qpPath, []field{qpMTU, qpPeer, qpRecvPSN, qpRNRTimer, qpLogReadsIn})}
	rtrToRTS = transition{wire.QpState_RTR, wire.QpState_RTS,
		[]field{qpSendPSN, qpTimeout, qpRetries, qpRNRRetries, qpLogReadsOut}}
)

func moving(name string, t transition) command {
	return command{name, modify, kindQP, full, bare, func(d *device, c call) error {
		q, err := find[*qp](d, kindQP, c.number())
		if err != nil {
			return err
		}
		return q.move(t, c)
	}}
}

// forcing is for a move that any state allows, and that has no context.
func forcing(name string, to wire.QpState) command {
	return command{name, modify, kindQP, bare, bare, func(d *device, c call) error {
		q, err := find[*qp](d, kindQP, c.number())
		if err != nil {
			return err
		}
		if !q.onNIC.Modify(&wire.ModifyQp{State: to}) {
			return badQPState
		}
		if to == wire.QpState_RESET {
			q.sends.Taken, q.receives.Taken = 0, 0
		}
		return nil
	}}
}

// move blames no driver for the wrong state, since a QP can enter ERR at any time.
func (q *qp) move(t transition, c call) error {
	if q.onNIC.State() != t.from || q.Abandoned {
		return badQPState
	}
	context, fields := slices.Clone(q.context), slices.Clone(t.fields)
	for maskBit, more := range optionalFields {
		if optionalMask.get(c.in)>>maskBit&1 != 0 {
			fields = append(fields, more...)
		}
	}
	for _, f := range fields {
		f.carry(context, c.in[qpOffset:])
	}
	pd, err := find[*emulated.Object](q.device, kindPD, qpPD.get(context))
	if err != nil {
		return err
	}
	if !q.onNIC.Modify(q.attributes(t, context)) {
		return badParameter
	}
	q.context, q.onNIC.PD = context, pd.Number()
	others := slices.DeleteFunc(slices.Clone(q.Holds), func(held *emulated.Object) bool {
		return held.View.GetKind() == kindPD
	})
	q.Hold(append(others, pd)...)
	return nil
}

func (q *qp) attributes(t transition, context []byte) *wire.ModifyQp {
	const mtuUnit = 128
	of := func(f field) *uint32 { return new(f.get(context)) }
	access := qpReadable.get(context)*uint32(wire.Access_REMOTE_READ) |
		qpWritable.get(context)*uint32(wire.Access_REMOTE_WRITE) |
		qpAtomics.get(context)*uint32(wire.Access_REMOTE_ATOMIC)
	attributes := &wire.ModifyQp{
		State: t.to, Access: &access, Qkey: of(qpQKey), Mtu: new(uint32(mtuUnit) << qpMTU.get(context)),
		RecvPsn:     of(qpRecvPSN),
		Peer:        &wire.QpRef{By: &wire.QpRef_Number{Number: q.route(qpPeerLID.get(context), qpPeer.get(context))}},
		MaxRdAtomic: new(uint32(1) << qpLogReadsOut.get(context)), MinRnrTimer: of(qpRNRTimer),
		Timeout: of(qpTimeout), RetryCount: of(qpRetries), RnrRetry: of(qpRNRRetries),
	}
	if t.from == wire.QpState_RTR {
		attributes.SendPsn = of(qpSendPSN)
	}
	return attributes
}

// queryQP needs no table of states: those that the NIC has are numbered as the verbs have them.
func (d *device) queryQP(c call) error {
	q, err := find[*qp](d, kindQP, c.number())
	if err == nil {
		copy(c.out[qpOffset:], q.context)
		qpState.set(c.out[qpOffset:], uint32(q.onNIC.State()))
	}
	return err
}

package ops

import "github.com/rdmacheck/rdmacheck/harness/wire"

// A Mask is a set of [wire.Attribute] bits.
type Mask = wire.Attribute

// MaskOf gives the mask that ibv_modify_qp gets for an op.
func MaskOf(m *wire.ModifyQp) Mask {
	mask := wire.Attribute_QP_STATE
	add := func(present bool, bits Mask) {
		if present {
			mask |= bits
		}
	}
	add(m.PkeyIndex != nil, pkey|port)
	add(m.Port != nil, port)
	add(m.Access != nil, access)
	add(m.Qkey != nil, qkey)
	add(m.Address != nil, wire.Attribute_QP_AV)
	add(m.Peer != nil, wire.Attribute_QP_DEST_QPN)
	add(m.Mtu != nil, wire.Attribute_QP_PATH_MTU)
	add(m.RecvPsn != nil, wire.Attribute_QP_RQ_PSN)
	add(m.SendPsn != nil, wire.Attribute_QP_SQ_PSN)
	add(m.MaxDestRdAtomic != nil, readsIn)
	add(m.MaxRdAtomic != nil, readsOut)
	add(m.MinRnrTimer != nil, rnrTimer)
	add(m.Timeout != nil, wire.Attribute_QP_TIMEOUT)
	add(m.RetryCount != nil, wire.Attribute_QP_RETRY_CNT)
	add(m.RnrRetry != nil, wire.Attribute_QP_RNR_RETRY)
	add(m.NotifyDrained != nil, wire.Attribute_QP_EN_SQD_ASYNC_NOTIFY)
	add(m.CurrentState != nil, current)
	add(m.Alternate != nil, alternate)
	add(m.Migration != nil, migration)
	return mask ^ Mask(m.GetMaskFlip())
}

const (
	pkey, port, access = wire.Attribute_QP_PKEY_INDEX, wire.Attribute_QP_PORT, wire.Attribute_QP_ACCESS_FLAGS
	qkey, current      = wire.Attribute_QP_QKEY, wire.Attribute_QP_CUR_STATE
	readsIn, readsOut  = wire.Attribute_QP_MAX_DEST_RD_ATOMIC, wire.Attribute_QP_MAX_QP_RD_ATOMIC
	rnrTimer           = wire.Attribute_QP_MIN_RNR_TIMER
	alternate          = wire.Attribute_QP_ALT_PATH
	migration          = wire.Attribute_QP_PATH_MIG_STATE

	path    = wire.Attribute_QP_AV | wire.Attribute_QP_PATH_MTU | wire.Attribute_QP_DEST_QPN | wire.Attribute_QP_RQ_PSN
	retries = wire.Attribute_QP_TIMEOUT | wire.Attribute_QP_RETRY_CNT | wire.Attribute_QP_RNR_RETRY
)

// A Transition is a change of state that a QP allows. It forbids each attribute that it does not list, but the state.
type Transition struct{ Required, Optional Mask }

// TransitionOf looks one up in the table of InfiniBand Architecture 11.2.4.2.
func TransitionOf(transport wire.QpType, from, to wire.QpState) (t Transition, allowed bool) {
	only := func(applies bool, bits Mask) Mask {
		if applies {
			return bits
		}
		return 0
	}
	connected := transport != wire.QpType_UD
	reliable := connected && transport != wire.QpType_UC
	// The two ends of XRC each have one half of RC.
	asks, answers := reliable && transport != wire.QpType_XRC_RECV, reliable && transport != wire.QpType_XRC_SEND
	rights := only(connected, access) | only(!connected, qkey)
	running := current | rights | only(connected, alternate|migration) | only(answers, rnrTimer)

	type step struct{ from, to wire.QpState }
	const reset, init, rtr, rts, sqd = wire.QpState_RESET, wire.QpState_INIT, wire.QpState_RTR, wire.QpState_RTS,
		wire.QpState_SQD
	switch (step{from, to}) {
	case step{reset, init}:
		return Transition{Required: pkey | port | rights}, true
	case step{init, init}:
		return Transition{Optional: pkey | port | rights}, true
	case step{init, rtr}:
		return Transition{only(connected, path) | only(answers, readsIn|rnrTimer),
			pkey | rights | only(connected, alternate)}, true
	case step{rtr, rts}:
		return Transition{wire.Attribute_QP_SQ_PSN | only(reliable, wire.Attribute_QP_TIMEOUT) |
			only(asks, retries|readsOut), running}, true
	case step{rts, rts}, step{sqd, rts}:
		return Transition{Optional: running}, true
	case step{rts, sqd}:
		return Transition{Optional: wire.Attribute_QP_EN_SQD_ASYNC_NOTIFY}, true
	case step{sqd, sqd}:
		return Transition{Optional: pkey | running&^current | only(connected, wire.Attribute_QP_AV) |
				only(reliable, port|wire.Attribute_QP_TIMEOUT) | only(asks, retries|readsOut) | only(answers, readsIn)},
			true
	case step{wire.QpState_SQE, rts}:
		return Transition{Optional: current | rights}, !reliable
	}
	return t, to == reset || (to == wire.QpState_ERR && from != reset)
}

// Admits reports whether a mask has all that is required, and nothing that is forbidden.
func (t Transition) Admits(mask Mask) bool {
	return mask&t.Required == t.Required && mask&^(t.Required|t.Optional|wire.Attribute_QP_STATE) == 0
}

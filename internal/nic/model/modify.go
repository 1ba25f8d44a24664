package model

import (
	"cmp"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

func (c *Call) modifyQP(modify *wire.ModifyQp) *wire.Result {
	qp, mask := subject[*QP](c), ops.MaskOf(modify)
	from, to := qp.OnNIC.State(), modify.GetState()
	if mask&wire.Attribute_QP_STATE == 0 {
		to = from
	}
	next := c.changed(qp.Attributes, modify, mask)
	onNIC := nic.Modification(next, from, to)
	onNIC.NotifyDrained = modify.NotifyDrained
	switch transition, allowed := ops.TransitionOf(qp.Type, from, to); {
	case to == wire.QpState_SQD && !c.Personality.Drains,
		modify.GetAlternate() != nil && !c.Device.Can(wire.FeaturePathMigration):
		return Status(wire.Errno_EOPNOTSUPP)
	case !c.command(wire.Command_MODIFY, &qp.Object):
		return Status(wire.Errno_EIO)
	case !allowed || !transition.Admits(mask) || !withinLimits(next, to) || !qp.OnNIC.Modify(onNIC):
		return Status(wire.Errno_EINVAL)
	case to == wire.QpState_RESET:
		qp.forgetWork()
		next = &wire.QpAttributes{Type: qp.Type, SignalAll: next.GetSignalAll()}
	}
	qp.Attributes, qp.View.Attributes, qp.Given = next, next, to
	c.Driver.Modified(c, qp)
	return &wire.Result{}
}

// changed returns a copy with the attributes that the mask names.
func (c *Call) changed(old *wire.QpAttributes, m *wire.ModifyQp, mask ops.Mask) *wire.QpAttributes {
	next := proto.CloneOf(old)
	take := func(bit wire.Attribute, field *uint32, value uint32) {
		if mask&bit != 0 {
			*field = value
		}
	}
	take(wire.Attribute_QP_PORT, &next.Port, *cmp.Or(m.Port, new(uint32(1))))
	take(wire.Attribute_QP_PKEY_INDEX, &next.PkeyIndex, m.GetPkeyIndex())
	take(wire.Attribute_QP_ACCESS_FLAGS, &next.Access, m.GetAccess())
	take(wire.Attribute_QP_QKEY, &next.Qkey, m.GetQkey())
	take(wire.Attribute_QP_DEST_QPN, &next.Peer, c.qpNumber(m.GetPeer()))
	take(wire.Attribute_QP_PATH_MTU, &next.Mtu, m.GetMtu())
	take(wire.Attribute_QP_RQ_PSN, &next.RecvPsn, m.GetRecvPsn()%ops.PSNs)
	take(wire.Attribute_QP_SQ_PSN, &next.SendPsn, m.GetSendPsn()%ops.PSNs)
	take(wire.Attribute_QP_MAX_DEST_RD_ATOMIC, &next.MaxDestRdAtomic, m.GetMaxDestRdAtomic())
	take(wire.Attribute_QP_MAX_QP_RD_ATOMIC, &next.MaxRdAtomic, m.GetMaxRdAtomic())
	take(wire.Attribute_QP_MIN_RNR_TIMER, &next.MinRnrTimer, m.GetMinRnrTimer())
	take(wire.Attribute_QP_TIMEOUT, &next.Timeout, m.GetTimeout())
	take(wire.Attribute_QP_RETRY_CNT, &next.RetryCount, m.GetRetryCount())
	take(wire.Attribute_QP_RNR_RETRY, &next.RnrRetry, m.GetRnrRetry())
	if mask&wire.Attribute_QP_AV != 0 {
		next.Address = asQueried(m.GetAddress())
	}
	if alternate := m.GetAlternate(); mask&wire.Attribute_QP_ALT_PATH != 0 {
		next.Alternate = &wire.AlternatePath{Address: asQueried(alternate.GetAddress()),
			PkeyIndex: alternate.GetPkeyIndex(), Timeout: alternate.GetTimeout()}
	}
	if mask&wire.Attribute_QP_PATH_MIG_STATE != 0 {
		next.Migration = m.GetMigration()
	}
	return next
}

// asQueried fills in what an address leaves to its context.
func asQueried(to *wire.Address) *wire.Address {
	route := proto.CloneOf(ops.RouteOf(to, true))
	route.SourceGidIndex = new(route.GetSourceGidIndex())
	return &wire.Address{Gid: to.GetGid(), Lid: to.GetLid(), ServiceLevel: to.GetServiceLevel(),
		StaticRate: to.GetStaticRate(), Route: route, Port: cmp.Or(to.GetPort(), 1)}
}

func withinLimits(a *wire.QpAttributes, state wire.QpState) bool {
	const longestTimeout = 31
	return (a.GetPort() == 1 || state == wire.QpState_RESET) && a.GetPkeyIndex() < pkeys &&
		validAddress(a.GetAddress()) && a.GetTimeout() <= longestTimeout &&
		max(a.GetMaxRdAtomic(), a.GetMaxDestRdAtomic()) <= maxReads
}

package emitc

import (
	"fmt"
	"math/bits"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var qpCases = []opCase{
	claim("pd type send_cq recv_cq srq xrcd cap QpCap.max_send_wr max_recv_wr max_send_sge max_recv_sge",
		(*statement).createQP),
	claim(`state pkey_index access qkey address peer mtu recv_psn send_psn max_dest_rd_atomic max_rd_atomic
		min_rnr_timer timeout retry_count rnr_retry QpRef.handle`+addressFields, (*statement).modifyQP),
	claim("", func(s *statement, _ *wire.QueryQp) []string { return s.try("query_qp(%s)", s.own()) }),
}

func (s *statement) createQP(create *wire.CreateQp) []string {
	var init, capacity fields
	init.set("qp_type", constant("IBV_QPT_", create.GetType()))
	capacity.number("max_send_wr", create.GetCap().GetMaxSendWr())
	capacity.number("max_recv_wr", create.GetCap().GetMaxRecvWr())
	capacity.number("max_send_sge", create.GetCap().GetMaxSendSge())
	capacity.number("max_recv_sge", create.GetCap().GetMaxRecvSge())
	init.nest("cap", capacity)
	if create.GetSrq() != 0 {
		init.set("srq", s.need(wire.Object_SRQ, create.GetSrq()))
	}
	if create.GetType() == wire.QpType_XRC_RECV {
		xrcd := s.need(wire.Object_XRCD, create.GetXrcd())
		init.set("comp_mask", "IBV_QP_INIT_ATTR_XRCD")
		init.set("xrcd", xrcd)
		s.local("struct ibv_qp_init_attr_ex", "init", init)
		return s.create("ibv_create_qp_ex(%s->context, &init)", xrcd)
	}
	init.set("send_cq", s.need(wire.Object_CQ, create.GetSendCq()))
	init.set("recv_cq", s.need(wire.Object_CQ, create.GetRecvCq()))
	s.local("struct ibv_qp_init_attr", "init", init)
	return s.create("ibv_create_qp(%s, &init)", s.need(wire.Object_PD, create.GetPd()))
}

func (s *statement) modifyQP(modify *wire.ModifyQp) []string {
	qp := s.own()
	var m masked
	m.set("qp_state", constant("IBV_QPS_", modify.GetState()), "IBV_QP_STATE")
	setPresent[uint16](&m, "pkey_index", modify.PkeyIndex, "IBV_QP_PKEY_INDEX")
	if modify.PkeyIndex != nil {
		m.set("port_num", "PORT", "IBV_QP_PORT")
	}
	if modify.Access != nil {
		m.set("qp_access_flags", access(modify.GetAccess()), "IBV_QP_ACCESS_FLAGS")
	}
	setPresent[uint32](&m, "qkey", modify.Qkey, "IBV_QP_QKEY")
	if modify.GetAddress() != nil {
		m.set("ah_attr", address(modify.GetAddress()), "IBV_QP_AV")
	}
	if modify.GetPeer() != nil {
		m.set("dest_qp_num", s.qpNumber(modify.GetPeer()), "IBV_QP_DEST_QPN")
	}
	if modify.Mtu != nil {
		m.set("path_mtu", mtu(modify.GetMtu()), "IBV_QP_PATH_MTU")
	}
	setPresent[uint32](&m, "rq_psn", modify.RecvPsn, "IBV_QP_RQ_PSN")
	setPresent[uint32](&m, "sq_psn", modify.SendPsn, "IBV_QP_SQ_PSN")
	setPresent[uint8](&m, "max_dest_rd_atomic", modify.MaxDestRdAtomic, "IBV_QP_MAX_DEST_RD_ATOMIC")
	setPresent[uint8](&m, "max_rd_atomic", modify.MaxRdAtomic, "IBV_QP_MAX_QP_RD_ATOMIC")
	setPresent[uint8](&m, "min_rnr_timer", modify.MinRnrTimer, "IBV_QP_MIN_RNR_TIMER")
	setPresent[uint8](&m, "timeout", modify.Timeout, "IBV_QP_TIMEOUT")
	setPresent[uint8](&m, "retry_cnt", modify.RetryCount, "IBV_QP_RETRY_CNT")
	setPresent[uint8](&m, "rnr_retry", modify.RnrRetry, "IBV_QP_RNR_RETRY")
	s.local("struct ibv_qp_attr", "attr", m.attr)
	return s.try("ibv_modify_qp(%s, &attr, %s)", qp, m.maskText())
}

func mtu(bytes uint32) string {
	const unit, largest = 128, 5
	number := bits.TrailingZeros32(bytes / unit)
	if number < 1 || number > largest {
		return fmt.Sprint(number)
	}
	return fmt.Sprint("IBV_MTU_", unit<<number)
}

func (s *statement) qpNumber(ref *wire.QpRef) string {
	if ref.GetHandle() == 0 {
		return "0"
	}
	return s.need(wire.Object_QP, ref.GetHandle()) + "->qp_num"
}

const qpHelpers = `//@ query_qp\(

static int query_qp(struct ibv_qp *qp)
{
	struct ibv_qp_attr attr;
	struct ibv_qp_init_attr init;
	int error = ibv_query_qp(qp, &attr, IBV_QP_STATE | IBV_QP_CAP, &init);

	if (!error && !quiet)
		say("the QP is in state %d", attr.qp_state);
	return error;
}
`

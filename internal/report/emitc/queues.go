package emitc

import (
	"math/bits"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func (s *statement) createSRQ(create *wire.CreateSrq) string {
	pd := s.need(kindPD, create.GetPd())
	var attr, init fields
	attr.number("max_wr", uint64(create.GetAttr().GetMaxWr()))
	attr.number("max_sge", uint64(create.GetAttr().GetMaxSge()))
	attr.number("srq_limit", uint64(create.GetAttr().GetLimit()))
	init.nest("attr", attr)
	if create.Type == nil {
		s.local("struct ibv_srq_init_attr", "init", init)
		return s.create("ibv_create_srq(%s, &init)", pd)
	}

	mask := "IBV_SRQ_INIT_ATTR_TYPE | IBV_SRQ_INIT_ATTR_PD"
	init.set("srq_type", constant(srqTypes, create.GetType()))
	init.set("pd", pd)
	if create.GetXrcd() != 0 {
		init.set("xrcd", s.need(kindXRCD, create.GetXrcd()))
		mask += " | IBV_SRQ_INIT_ATTR_XRCD"
	}
	if create.GetCq() != 0 {
		init.set("cq", s.need(kindCQ, create.GetCq()))
		mask += " | IBV_SRQ_INIT_ATTR_CQ"
	}
	if create.GetType() == wire.SrqType_TAG_MATCHING {
		init.set("tm_cap", "{ .max_num_tags = 1, .max_ops = 1 }")
		mask += " | IBV_SRQ_INIT_ATTR_TM"
	}
	init.set("comp_mask", mask)
	s.local("struct ibv_srq_init_attr_ex", "init", init)
	return s.create("ibv_create_srq_ex(%s->context, &init)", pd)
}

func (s *statement) modifySRQ(modify *wire.ModifySrq) string {
	var m modification
	setPresent[uint32](&m, "max_wr", modify.MaxWr, "IBV_SRQ_MAX_WR")
	setPresent[uint32](&m, "srq_limit", modify.Limit, "IBV_SRQ_LIMIT")
	s.local("struct ibv_srq_attr", "attr", m.attr)
	return try("ibv_modify_srq(%s, &attr, %s)", s.own(kindSRQ), m.maskText())
}

func (s *statement) createQP(create *wire.CreateQp) string {
	var init, capacity fields
	init.set("qp_type", constant(qpTypes, create.GetType()))
	capacity.number("max_send_wr", uint64(create.GetCap().GetMaxSendWr()))
	capacity.number("max_recv_wr", uint64(create.GetCap().GetMaxRecvWr()))
	capacity.number("max_send_sge", uint64(create.GetCap().GetMaxSendSge()))
	capacity.number("max_recv_sge", uint64(create.GetCap().GetMaxRecvSge()))
	init.nest("cap", capacity)
	init.set("srq", s.optional(kindSRQ, create.GetSrq()))
	if create.GetType() == wire.QpType_XRC_RECV {
		xrcd := s.need(kindXRCD, create.GetXrcd())
		init.set("comp_mask", "IBV_QP_INIT_ATTR_XRCD")
		init.set("xrcd", xrcd)
		s.local("struct ibv_qp_init_attr_ex", "init", init)
		return s.create("ibv_create_qp_ex(%s->context, &init)", xrcd)
	}
	init.set("send_cq", s.need(kindCQ, create.GetSendCq()))
	init.set("recv_cq", s.need(kindCQ, create.GetRecvCq()))
	s.local("struct ibv_qp_init_attr", "init", init)
	return s.create("ibv_create_qp(%s, &init)", s.need(kindPD, create.GetPd()))
}

func (s *statement) modifyQP(modify *wire.ModifyQp) string {
	qp := s.own(kindQP)
	var m modification
	m.set("qp_state", constant(qpStates, modify.GetState()), "IBV_QP_STATE")
	setPresent[uint16](&m, "pkey_index", modify.PkeyIndex, "IBV_QP_PKEY_INDEX")
	if modify.PkeyIndex != nil {
		m.set("port_num", "PORT", "IBV_QP_PORT")
	}
	if modify.Access != nil {
		m.set("qp_access_flags", access(modify.GetAccess()), "IBV_QP_ACCESS_FLAGS")
	}
	setPresent[uint32](&m, "qkey", modify.Qkey, "IBV_QP_QKEY")
	if modify.GetAddress() != nil {
		m.set("ah_attr", s.address(modify.GetAddress()), "IBV_QP_AV")
	}
	if modify.GetPeer() != nil {
		m.set("dest_qp_num", s.qpNumber(modify.GetPeer()), "IBV_QP_DEST_QPN")
	}
	if modify.Mtu != nil {
		const unit = 128
		m.set("path_mtu", constant(mtus, int32(bits.TrailingZeros32(modify.GetMtu()/unit))), "IBV_QP_PATH_MTU")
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
	return try("ibv_modify_qp(%s, &attr, %s)", qp, m.maskText())
}

func (s *statement) qpNumber(ref *wire.QpRef) string {
	if ref.GetHandle() == 0 {
		return "0"
	}
	return s.need(kindQP, ref.GetHandle()) + "->qp_num"
}

// A modification is a set of attributes, and the mask that selects them.
type modification struct {
	attr fields
	mask []string
}

func (m *modification) set(field, value, bit string) {
	m.attr.set(field, value)
	m.mask = append(m.mask, bit)
}

// setPresent cuts the value to the width of the field, as the binding does.
func setPresent[Width uint8 | uint16 | uint32](m *modification, field string, value *uint32, bit string) {
	if value != nil {
		m.set(field, literal(uint64(Width(*value))), bit)
	}
}

func (m *modification) maskText() string {
	if len(m.mask) == 0 {
		return "0"
	}
	const width = 64
	return strings.Join(flow(m.mask, " |", width), "\n\t")
}

var (
	srqTypes = map[wire.SrqType]string{wire.SrqType_BASIC: "IBV_SRQT_BASIC", wire.SrqType_XRC: "IBV_SRQT_XRC",
		wire.SrqType_TAG_MATCHING: "IBV_SRQT_TM"}
	qpTypes = prefixed("IBV_QPT_", wire.QpType_RC, wire.QpType_UC, wire.QpType_UD, wire.QpType_XRC_SEND,
		wire.QpType_XRC_RECV)
	qpStates = prefixed("IBV_QPS_", wire.QpState_RESET, wire.QpState_INIT, wire.QpState_RTR, wire.QpState_RTS,
		wire.QpState_SQD, wire.QpState_SQE, wire.QpState_ERR)
	mtus = map[int32]string{1: "IBV_MTU_256", 2: "IBV_MTU_512", 3: "IBV_MTU_1024", 4: "IBV_MTU_2048",
		5: "IBV_MTU_4096"}
)

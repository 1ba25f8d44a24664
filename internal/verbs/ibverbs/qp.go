package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_qp, ibv_create_qp, (struct ibv_pd *pd, struct ibv_qp_init_attr *attr), (pd, attr))
STATUS(ibv_modify_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask), (qp, attr, mask))
STATUS(ibv_query_qp, (struct ibv_qp *qp, struct ibv_qp_attr *attr, int mask, struct ibv_qp_init_attr *init),
	(qp, attr, mask, init))
STATUS(ibv_destroy_qp, (struct ibv_qp *qp), (qp))
*/
import "C"

import (
	"math/bits"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var qpVerbs = cases{ops.On((*call).createQP), ops.On((*call).modifyQP), ops.On((*call).queryQP)}

type qp struct {
	ptr     *C.struct_ibv_qp
	context *context
}

func (q qp) destroy() *wire.Result {
	returned, err := C.ibv_destroy_qp(q.ptr)
	return status(returned, err)
}

func (c *call) createQP(create *wire.CreateQp) *wire.Result {
	x, init := c.qpInit(create)
	made, err := c.makeQP(x, &init, create)
	if made == nil {
		return nullFromVendor(err)
	}
	ptr := (*C.struct_ibv_qp)(made)
	C.tag_qp(ptr, C.uintptr_t(c.handle))
	c.keep(c.handle, qp{ptr, x})
	return qpResult(ptr.qp_num, ptr.state, init.cap)
}

func (c *call) qpInit(create *wire.CreateQp) (*context, C.struct_ibv_qp_init_attr_ex) {
	init := C.struct_ibv_qp_init_attr_ex{
		qp_type: C.enum_ibv_qp_type(create.GetType()),
		srq:     findOptional[srq](c, create.GetSrq()).ptr,
		cap: C.struct_ibv_qp_cap{
			max_send_wr:  C.uint32_t(create.GetCap().GetMaxSendWr()),
			max_recv_wr:  C.uint32_t(create.GetCap().GetMaxRecvWr()),
			max_send_sge: C.uint32_t(create.GetCap().GetMaxSendSge()),
			max_recv_sge: C.uint32_t(create.GetCap().GetMaxRecvSge()),
		},
	}
	var x *context
	if create.GetType() == wire.QpType_XRC_RECV {
		domain := find[xrcd](c, create.GetXrcd())
		x, init.xrcd, init.comp_mask = domain.context, domain.ptr, C.IBV_QP_INIT_ATTR_XRCD
	} else {
		p := find[pd](c, create.GetPd())
		x, init.pd, init.comp_mask = p.context, p.ptr, C.IBV_QP_INIT_ATTR_PD
		init.send_cq, init.recv_cq = find[cq](c, create.GetSendCq()).ptr, find[cq](c, create.GetRecvCq()).ptr
	}
	return x, init
}

func (c *call) modifyQP(modify *wire.ModifyQp) *wire.Result {
	q := find[qp](c, c.handle)
	attr, mask := c.qpAttr(q.context, modify)
	returned, err := C.ibv_modify_qp(q.ptr, &attr, mask)
	return status(returned, err)
}

func (c *call) qpAttr(x *context, modify *wire.ModifyQp) (C.struct_ibv_qp_attr, C.int) {
	attr := C.struct_ibv_qp_attr{qp_state: C.enum_ibv_qp_state(modify.GetState()), port_num: x.port}
	mask := C.IBV_QP_STATE |
		set(&attr.pkey_index, modify.PkeyIndex, C.IBV_QP_PKEY_INDEX|C.IBV_QP_PORT) |
		set(&attr.qp_access_flags, modify.Access, C.IBV_QP_ACCESS_FLAGS) |
		set(&attr.qkey, modify.Qkey, C.IBV_QP_QKEY) |
		set(&attr.rq_psn, modify.RecvPsn, C.IBV_QP_RQ_PSN) |
		set(&attr.sq_psn, modify.SendPsn, C.IBV_QP_SQ_PSN) |
		set(&attr.max_dest_rd_atomic, modify.MaxDestRdAtomic, C.IBV_QP_MAX_DEST_RD_ATOMIC) |
		set(&attr.max_rd_atomic, modify.MaxRdAtomic, C.IBV_QP_MAX_QP_RD_ATOMIC) |
		set(&attr.min_rnr_timer, modify.MinRnrTimer, C.IBV_QP_MIN_RNR_TIMER) |
		set(&attr.timeout, modify.Timeout, C.IBV_QP_TIMEOUT) |
		set(&attr.retry_cnt, modify.RetryCount, C.IBV_QP_RETRY_CNT) |
		set(&attr.rnr_retry, modify.RnrRetry, C.IBV_QP_RNR_RETRY)
	if modify.GetAddress() != nil {
		attr.ah_attr = x.addressVector(modify.GetAddress())
		mask |= C.IBV_QP_AV
	}
	if modify.GetPeer() != nil {
		attr.dest_qp_num = c.qpNumber(modify.GetPeer())
		mask |= C.IBV_QP_DEST_QPN
	}
	if modify.Mtu != nil {
		attr.path_mtu = C.enum_ibv_mtu(bits.TrailingZeros32(modify.GetMtu() / mtuUnit))
		mask |= C.IBV_QP_PATH_MTU
	}
	return attr, mask
}

func (c *call) queryQP(*wire.QueryQp) *wire.Result {
	q := find[qp](c, c.handle)
	var attr C.struct_ibv_qp_attr
	var init C.struct_ibv_qp_init_attr
	if returned, err := C.ibv_query_qp(q.ptr, &attr, C.IBV_QP_STATE|C.IBV_QP_CAP, &init); returned != 0 {
		return status(returned, err)
	}
	return qpResult(q.ptr.qp_num, attr.qp_state, attr.cap)
}

func (c *call) qpNumber(ref *wire.QpRef) C.uint32_t {
	if q := findOptional[qp](c, ref.GetHandle()); q.ptr != nil {
		return q.ptr.qp_num
	}
	return C.uint32_t(ref.GetNumber())
}

func qpResult(number C.uint32_t, state C.enum_ibv_qp_state, granted C.struct_ibv_qp_cap) *wire.Result {
	return &wire.Result{Value: &wire.Result_Qp{Qp: &wire.Qp{
		Number: uint32(number),
		State:  wire.QpState(state),
		Cap: &wire.QpCap{
			MaxSendWr:  uint32(granted.max_send_wr),
			MaxRecvWr:  uint32(granted.max_recv_wr),
			MaxSendSge: uint32(granted.max_send_sge),
			MaxRecvSge: uint32(granted.max_recv_sge),
		},
	}}}
}

package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_srq, ibv_create_srq, (struct ibv_pd *pd, struct ibv_srq_init_attr *attr), (pd, attr))
STATUS(ibv_modify_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr, int mask), (srq, attr, mask))
STATUS(ibv_query_srq, (struct ibv_srq *srq, struct ibv_srq_attr *attr), (srq, attr))
STATUS(ibv_destroy_srq, (struct ibv_srq *srq), (srq))
INLINE_VERB(struct ibv_srq *, create_srq_ex, (struct ibv_context *context, struct ibv_srq_init_attr_ex *attr),
	(context, attr))
*/
import "C"

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var srqVerbs = cases{ops.On((*call).createSRQ), ops.On((*call).modifySRQ), ops.On((*call).querySRQ)}

type srq struct{ ptr *C.struct_ibv_srq }

func (s srq) destroy() *wire.Result {
	returned, err := C.ibv_destroy_srq(s.ptr)
	return status(returned, err)
}

func (c *call) createSRQ(create *wire.CreateSrq) *wire.Result {
	p := find[pd](c, create.GetPd())
	domain, queue := findOptional[xrcd](c, create.GetXrcd()), findOptional[cq](c, create.GetCq())
	attr := C.struct_ibv_srq_attr{
		max_wr:    C.uint32_t(create.GetAttr().GetMaxWr()),
		max_sge:   C.uint32_t(create.GetAttr().GetMaxSge()),
		srq_limit: C.uint32_t(create.GetAttr().GetLimit()),
	}
	var ptr *C.struct_ibv_srq
	var err error
	if create.Type == nil {
		init := C.struct_ibv_srq_init_attr{attr: attr}
		ptr, err = C.ibv_create_srq(p.ptr, &init)
		attr = init.attr
	} else {
		init := C.struct_ibv_srq_init_attr_ex{
			attr:      attr,
			comp_mask: C.IBV_SRQ_INIT_ATTR_TYPE | C.IBV_SRQ_INIT_ATTR_PD,
			srq_type:  C.enum_ibv_srq_type(create.GetType()),
			pd:        p.ptr,
			xrcd:      domain.ptr,
			cq:        queue.ptr,
		}
		if domain.ptr != nil {
			init.comp_mask |= C.IBV_SRQ_INIT_ATTR_XRCD
		}
		if queue.ptr != nil {
			init.comp_mask |= C.IBV_SRQ_INIT_ATTR_CQ
		}
		if create.GetType() == wire.SrqType_TAG_MATCHING {
			init.comp_mask |= C.IBV_SRQ_INIT_ATTR_TM
			init.tm_cap = C.struct_ibv_tm_cap{max_num_tags: 1, max_ops: 1}
		}
		ptr, err = C.create_srq_ex(p.context.ptr, &init)
		attr = init.attr
	}
	if ptr == nil {
		return null(err)
	}
	C.tag_srq(ptr, C.uintptr_t(c.handle))
	c.keep(c.handle, srq{ptr})
	return srqResult(attr)
}

func (c *call) modifySRQ(modify *wire.ModifySrq) *wire.Result {
	s := find[srq](c, c.handle)
	var attr C.struct_ibv_srq_attr
	mask := set(&attr.max_wr, modify.MaxWr, C.IBV_SRQ_MAX_WR) | set(&attr.srq_limit, modify.Limit, C.IBV_SRQ_LIMIT)
	if returned, err := C.ibv_modify_srq(s.ptr, &attr, mask); returned != 0 {
		return status(returned, err)
	}
	return srqResult(attr)
}

func (c *call) querySRQ(*wire.QuerySrq) *wire.Result {
	s := find[srq](c, c.handle)
	var attr C.struct_ibv_srq_attr
	if returned, err := C.ibv_query_srq(s.ptr, &attr); returned != 0 {
		return status(returned, err)
	}
	return srqResult(attr)
}

func srqResult(attr C.struct_ibv_srq_attr) *wire.Result {
	return &wire.Result{Value: &wire.Result_Srq{Srq: &wire.SrqAttr{
		MaxWr: uint32(attr.max_wr), MaxSge: uint32(attr.max_sge), Limit: uint32(attr.srq_limit),
	}}}
}

// set copies an attribute that is present, and returns its bit of the mask.
func set[T ~uint8 | ~uint16 | ~uint32](field *T, value *uint32, bit C.int) C.int {
	if value == nil {
		return 0
	}
	*field = T(*value)
	return bit
}

package ibverbs

// #include "shim.h"
import "C"

import "github.com/rdmacheck/rdmacheck/harness/wire"

type srq struct{ ptr *C.struct_ibv_srq }

func (s srq) destroy() *wire.Result {
	returned, err := C.ibv_destroy_srq(s.ptr)
	return status(returned, err)
}

func (c *call) createSRQ(create *wire.CreateSrq) *wire.Result {
	p := find[pd](c, create.GetPd())
	domain, queue := findOptional[xrcd](c, create.GetXrcd()), findOptional[cq](c, create.GetCq())
	if c.err != nil {
		return nil
	}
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
	if c.err != nil {
		return nil
	}
	var attr C.struct_ibv_srq_attr
	mask := set(&attr.max_wr, modify.MaxWr, C.IBV_SRQ_MAX_WR) | set(&attr.srq_limit, modify.Limit, C.IBV_SRQ_LIMIT)
	if returned, err := C.ibv_modify_srq(s.ptr, &attr, mask); returned != 0 {
		return status(returned, err)
	}
	return srqResult(attr)
}

func (c *call) querySRQ() *wire.Result {
	s := find[srq](c, c.handle)
	if c.err != nil {
		return nil
	}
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

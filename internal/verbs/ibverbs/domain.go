package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_pd, ibv_alloc_pd, (struct ibv_context *context), (context))
STATUS(ibv_dealloc_pd, (struct ibv_pd *pd), (pd))
INLINE_VERB(struct ibv_td *, alloc_td, (struct ibv_context *context, struct ibv_td_init_attr *attr), (context, attr))
INLINE_VERB(int, dealloc_td, (struct ibv_td *td), (td))
INLINE_VERB(struct ibv_pd *, alloc_parent_domain,
	(struct ibv_context *context, struct ibv_parent_domain_init_attr *attr), (context, attr))
INLINE_VERB(struct ibv_xrcd *, open_xrcd, (struct ibv_context *context, struct ibv_xrcd_init_attr *attr),
	(context, attr))
INLINE_VERB(int, close_xrcd, (struct ibv_xrcd *xrcd), (xrcd))
*/
import "C"

import (
	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var domainVerbs = cases{ops.On((*call).allocPD), ops.On((*call).openXRCD), ops.On((*call).allocTD),
	ops.On((*call).allocParentDomain)}

type pd struct {
	ptr     *C.struct_ibv_pd
	context *context
}

func (p pd) destroy() *wire.Result {
	returned, err := C.ibv_dealloc_pd(p.ptr)
	return status(returned, err)
}

func (c *call) allocPD(alloc *wire.AllocPd) *wire.Result {
	x := find[*context](c, alloc.GetContext())
	ptr, err := C.ibv_alloc_pd(x.ptr)
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, pd{ptr, x})
	return &wire.Result{}
}

type xrcd struct {
	ptr     *C.struct_ibv_xrcd
	context *context
}

func (d xrcd) destroy() *wire.Result {
	returned, err := C.close_xrcd(d.ptr)
	return status(returned, err)
}

func (c *call) openXRCD(open *wire.OpenXrcd) *wire.Result {
	x := find[*context](c, open.GetContext())
	ptr, err := C.open_xrcd(x.ptr, &C.struct_ibv_xrcd_init_attr{
		comp_mask: C.IBV_XRCD_INIT_ATTR_FD | C.IBV_XRCD_INIT_ATTR_OFLAGS,
		fd:        -1,
		oflags:    unix.O_CREAT,
	})
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, xrcd{ptr, x})
	return &wire.Result{}
}

type td struct{ ptr *C.struct_ibv_td }

func (t td) destroy() *wire.Result {
	returned, err := C.dealloc_td(t.ptr)
	return status(returned, err)
}

func (c *call) allocTD(alloc *wire.AllocTd) *wire.Result {
	ptr, err := C.alloc_td(find[*context](c, alloc.GetContext()).ptr, &C.struct_ibv_td_init_attr{})
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, td{ptr})
	return &wire.Result{}
}

func (c *call) allocParentDomain(alloc *wire.AllocParentDomain) *wire.Result {
	p := find[pd](c, alloc.GetPd())
	ptr, err := C.alloc_parent_domain(p.context.ptr,
		&C.struct_ibv_parent_domain_init_attr{pd: p.ptr, td: findOptional[td](c, alloc.GetTd()).ptr})
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, pd{ptr, p.context})
	return &wire.Result{}
}

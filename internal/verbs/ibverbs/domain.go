package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_pd, ibv_alloc_pd, (struct ibv_context *context), (context))
STATUS(ibv_dealloc_pd, (struct ibv_pd *pd), (pd))
POINTER(struct ibv_ah, ibv_create_ah, (struct ibv_pd *pd, struct ibv_ah_attr *attr), (pd, attr))
STATUS(ibv_destroy_ah, (struct ibv_ah *ah), (ah))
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

var domainVerbs = cases{ops.On((*call).allocPD), ops.On((*call).openXRCD), ops.On((*call).createAH)}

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

type ah struct{ ptr *C.struct_ibv_ah }

func (a ah) destroy() *wire.Result {
	returned, err := C.ibv_destroy_ah(a.ptr)
	return status(returned, err)
}

func (c *call) createAH(create *wire.CreateAh) *wire.Result {
	p := find[pd](c, create.GetPd())
	attr := p.context.addressVector(create.GetAddress())
	ptr, err := C.ibv_create_ah(p.ptr, &attr)
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, ah{ptr})
	return &wire.Result{}
}

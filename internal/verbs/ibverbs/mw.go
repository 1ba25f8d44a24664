package ibverbs

/*
#include "shim.h"

INLINE_VERB(struct ibv_mw *, alloc_mw, (struct ibv_pd *pd, enum ibv_mw_type type), (pd, type))
INLINE_VERB(int, dealloc_mw, (struct ibv_mw *mw), (mw))
INLINE_VERB(int, bind_mw, (struct ibv_qp *qp, struct ibv_mw *mw, struct ibv_mw_bind *bind), (qp, mw, bind))
*/
import "C"

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var windowVerbs = cases{ops.On((*call).allocMW), ops.On((*call).bindMW)}

type mw struct {
	ptr *C.struct_ibv_mw
	// key is as an op last yielded it.
	key C.uint32_t
}

func (w mw) destroy() *wire.Result {
	returned, err := C.dealloc_mw(w.ptr)
	return status(returned, err)
}

func (c *call) allocMW(alloc *wire.AllocMw) *wire.Result {
	kind := C.IBV_MW_TYPE_1 + flag[C.enum_ibv_mw_type](alloc.GetType2(), 1)
	ptr, err := C.alloc_mw(find[pd](c, alloc.GetPd()).ptr, kind)
	if ptr == nil {
		return null(err)
	}
	return c.keyed(ptr)
}

func (c *call) bindMW(bind *wire.BindMw) *wire.Result {
	w, request := find[mw](c, c.handle), bind.GetRequest()
	returned, err := C.bind_mw(find[qp](c, bind.GetQp()).ptr, w.ptr, &C.struct_ibv_mw_bind{
		wr_id: C.uint64_t(request.GetId()), send_flags: sendFlags(request), bind_info: c.bindInfo(request)})
	if returned != 0 {
		return status(returned, err)
	}
	return c.keyed(w.ptr)
}

func (c *call) keyed(ptr *C.struct_ibv_mw) *wire.Result {
	c.keep(c.handle, mw{ptr, ptr.rkey})
	return &wire.Result{Value: &wire.Result_Key{Key: uint32(ptr.rkey)}}
}

func (c *call) bindInfo(request *wire.SendRequest) C.struct_ibv_mw_bind_info {
	span := request.GetRemote()
	m := find[mr](c, span.GetMr())
	if m.ptr == nil {
		executor.Refuse(errDeregistered)
	}
	return C.struct_ibv_mw_bind_info{mr: m.ptr, addr: m.address(span), length: C.uint64_t(span.GetLength()),
		mw_access_flags: C.uint(request.GetWindowAccess())}
}

func (c *call) remoteKey(span *wire.Span) C.uint32_t {
	key := find[mr](c, span.GetMr()).rkey
	if span.GetWindow() != 0 {
		key = find[mw](c, span.GetWindow()).key
	}
	return key ^ C.uint32_t(span.GetKeyFlip())
}

package ibverbs

/*
#include "shim.h"

INLINE_VERB(int, post_send, (struct ibv_qp *qp, struct ibv_send_wr *wr, struct ibv_send_wr **bad), (qp, wr, bad))
INLINE_VERB(int, post_recv, (struct ibv_qp *qp, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (qp, wr, bad))
INLINE_VERB(int, post_srq_recv, (struct ibv_srq *srq, struct ibv_recv_wr *wr, struct ibv_recv_wr **bad), (srq, wr, bad))
INLINE_VERB(int, get_srq_num, (struct ibv_srq *srq, uint32_t *number), (srq, number))
POINTER(struct ibv_qp_ex, ibv_qp_to_qp_ex, (struct ibv_qp *qp), (qp))

static inline int post_send_ex(struct ibv_qp *qp, struct ibv_send_wr *wr, int options)
{
	WATCHED;
	return post_extended(qp, wr, options);
}
*/
import "C"

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var postVerbs = cases{ops.On((*call).postRecv), ops.On((*call).postSend)}

var errEmptyChain = errors.New("the chain has no request")

func (c *call) postRecv(post *wire.PostRecv) *wire.Result {
	if len(post.GetRequests()) == 0 {
		executor.Refuse(errEmptyChain)
	}
	var pins runtime.Pinner
	defer pins.Unpin()
	chain := make([]C.struct_ibv_recv_wr, len(post.GetRequests()))
	pins.Pin(&chain[0])
	for i, request := range post.GetRequests() {
		chain[i].wr_id = C.uint64_t(request.GetId())
		chain[i].sg_list, chain[i].num_sge = c.entries(request.GetScatter(), false, &pins)
		if i > 0 {
			chain[i-1].next = &chain[i]
		}
	}

	var bad *C.struct_ibv_recv_wr
	var returned C.int
	var err error
	if shared, isSRQ := c.lookup(c.handle).(srq); isSRQ {
		returned, err = C.post_srq_recv(shared.ptr, &chain[0], &bad)
	} else {
		returned, err = C.post_recv(find[qp](c, c.handle).ptr, &chain[0], &bad)
	}
	return withBadRequest(status(returned, err), chain, bad)
}

func (c *call) postSend(post *wire.PostSend) *wire.Result {
	if len(post.GetRequests()) == 0 {
		executor.Refuse(errEmptyChain)
	}
	q := find[qp](c, c.handle)
	var pins runtime.Pinner
	defer pins.Unpin()
	chain := make([]C.struct_ibv_send_wr, len(post.GetRequests()))
	pins.Pin(&chain[0])
	for i, request := range post.GetRequests() {
		c.buildSend(&chain[i], request, &pins)
		if i > 0 {
			chain[i-1].next = &chain[i]
		}
	}
	result := q.post(post, chain)
	if !result.Failed() && !post.GetAbort() {
		C.note_binds(&chain[0])
	}
	return result
}

func (q qp) post(post *wire.PostSend, chain []C.struct_ibv_send_wr) *wire.Result {
	if len(q.sendOps) > 0 && !post.GetClassic() {
		return q.postExtended(post, &chain[0])
	} else if post.GetAbort() {
		executor.Refuse(errors.New("only a chain of ibv_wr_* can be aborted"))
	}
	var bad *C.struct_ibv_send_wr
	returned, err := C.post_send(q.ptr, &chain[0], &bad)
	return withBadRequest(status(returned, err), chain, bad)
}

func (q qp) postExtended(post *wire.PostSend, chain *C.struct_ibv_send_wr) *wire.Result {
	for _, request := range post.GetRequests() {
		// Its builder would be a null pointer.
		if !slices.Contains(q.sendOps, request.GetOpcode()) {
			executor.Refuse(fmt.Errorf("the QP was not made for %s", request.GetOpcode()))
		}
	}
	returned, err := C.post_send_ex(q.ptr, chain, flag[C.int](post.GetAbort(), C.ABORT)|
		flag[C.int](post.GetAsLists(), C.AS_LISTS)|flag[C.int](post.GetFlagsInline(), C.FLAGS_INLINE))
	return status(returned, err)
}

func sendFlags(request *wire.SendRequest) C.uint {
	return flag[C.uint](request.GetSignaled(), C.IBV_SEND_SIGNALED) |
		flag[C.uint](request.GetFenced(), C.IBV_SEND_FENCE) |
		flag[C.uint](request.GetSolicited(), C.IBV_SEND_SOLICITED) |
		flag[C.uint](request.GetInline(), C.IBV_SEND_INLINE)
}

func (c *call) buildSend(wr *C.struct_ibv_send_wr, request *wire.SendRequest, pins *runtime.Pinner) {
	wr.wr_id = C.uint64_t(request.GetId())
	wr.opcode = C.enum_ibv_wr_opcode(request.GetOpcode())
	wr.sg_list, wr.num_sge = c.entries(request.GetGather(), request.GetInline(), pins)
	wr.send_flags = sendFlags(request)
	C.set_immediate(wr, C.uint32_t(request.GetImmediate()))
	setRemote := func(address C.uint64_t, key C.uint32_t) {
		C.set_remote(wr, address, key, C.uint64_t(request.GetCompareOrAdd()), C.uint64_t(request.GetSwap()))
	}
	if remote := request.GetRemote(); request.GetOpcode() == wire.Opcode_BIND_MW {
		C.set_bind(wr, find[mw](c, remote.GetWindow()).ptr, c.remoteKey(remote), c.bindInfo(request))
	} else if remote != nil {
		setRemote(find[mr](c, remote.GetMr()).address(remote), c.remoteKey(remote))
	} else if foreign := request.GetForeign(); foreign != nil {
		setRemote(C.uint64_t(foreign.GetAddress()), C.uint32_t(foreign.GetKey()))
	}
	if to := request.GetDatagram(); to != nil {
		C.set_datagram(wr, find[ah](c, to.GetAh()).ptr, c.qpNumber(to.GetQp()), C.uint32_t(to.GetQkey()))
	}
	if target := findOptional[srq](c, request.GetSrq()); target.ptr != nil {
		var number C.uint32_t
		if C.get_srq_num(target.ptr, &number) != 0 {
			executor.Refuse(fmt.Errorf("the library gives no number for the SRQ #%d", request.GetSrq()))
		}
		C.set_srq(wr, number)
	}
}

// entries of inline data are read by the library, and so are addresses in the process.
func (c *call) entries(spans []*wire.Span, inline bool, pins *runtime.Pinner) (*C.struct_ibv_sge, C.int) {
	if len(spans) == 0 {
		return nil, 0
	}
	list := make([]C.struct_ibv_sge, len(spans))
	for i, span := range spans {
		if list[i] = c.entry(span); inline {
			list[i].addr = C.uint64_t(uintptr(unsafe.Pointer(unsafe.SliceData(c.bytesOf(span)))))
		}
	}
	pins.Pin(&list[0])
	return &list[0], C.int(len(list))
}

func withBadRequest[T C.struct_ibv_recv_wr | C.struct_ibv_send_wr](result *wire.Result, chain []T,
	bad *T) *wire.Result {
	for i := range chain {
		if &chain[i] == bad {
			result.BadWr = new(uint32(i))
		}
	}
	return result
}

package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_cq, ibv_create_cq,
	(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel, int vector),
	(context, entries, user, channel, vector))
STATUS(ibv_resize_cq, (struct ibv_cq *cq, int entries), (cq, entries))
STATUS(ibv_destroy_cq, (struct ibv_cq *cq), (cq))
INLINE_VERB(int, poll_cq, (struct ibv_cq *cq, int count, struct ibv_wc *wc), (cq, count, wc))
*/
import "C"

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var cqVerbs = cases{ops.On((*call).createCQ), ops.On((*call).resizeCQ), ops.On((*call).poll)}

type cq struct{ ptr *C.struct_ibv_cq }

func (q cq) destroy() *wire.Result {
	returned, err := C.ibv_destroy_cq(q.ptr)
	return status(returned, err)
}

func (c *call) createCQ(create *wire.CreateCq) *wire.Result {
	x := find[*context](c, create.GetContext())
	ptr, err := C.ibv_create_cq(x.ptr, C.int(create.GetEntries()), nil, nil, C.int(create.GetVector()))
	if ptr == nil {
		return null(err)
	}
	C.tag_cq(ptr, C.uintptr_t(c.handle))
	c.keep(c.handle, cq{ptr})
	return &wire.Result{}
}

func (c *call) resizeCQ(resize *wire.ResizeCq) *wire.Result {
	q := find[cq](c, c.handle)
	returned, err := C.ibv_resize_cq(q.ptr, C.int(resize.GetEntries()))
	return status(returned, err)
}

// pollPause leaves the CPU to a software driver between two polls.
var pollPause = unix.NsecToTimespec(int64(200 * time.Microsecond))

func (c *call) poll(poll *wire.Poll) *wire.Result {
	q := find[cq](c, c.handle)
	deadline := time.Now().Add(time.Duration(poll.GetTimeoutNs()))
	completions := &wire.Completions{}
	var batch [16]C.struct_ibv_wc
	for missing := int(poll.GetCount()); missing > 0; {
		// Read first: a thread that was held up past its deadline polls once more.
		expired := time.Now().After(deadline)
		polled, err := C.poll_cq(q.ptr, C.int(min(missing, len(batch))), &batch[0])
		if polled < 0 {
			return status(polled, err)
		}
		for i := range polled {
			completions.Entries = append(completions.Entries, completion(&batch[i]))
		}
		missing -= int(polled)
		if polled == 0 {
			if expired {
				break
			}
			_ = unix.Nanosleep(&pollPause, nil) // A signal only shortens the pause.
		}
	}
	return &wire.Result{Value: &wire.Result_Completions{Completions: completions}}
}

func completion(wc *C.struct_ibv_wc) *wire.Completion {
	entry := &wire.Completion{
		Id:          uint64(wc.wr_id),
		Status:      wire.Status(wc.status),
		QpNumber:    uint32(wc.qp_num),
		VendorError: uint32(wc.vendor_err),
	}
	// The other fields of a failed completion are undefined.
	if wc.status != C.IBV_WC_SUCCESS {
		return entry
	}
	entry.Opcode = wire.WcOpcode(wc.opcode)
	entry.Length = uint32(wc.byte_len)
	entry.SourceQpNumber = uint32(wc.src_qp)
	entry.HasGrh = wc.wc_flags&C.IBV_WC_GRH != 0
	if wc.wc_flags&C.IBV_WC_WITH_IMM != 0 {
		entry.Immediate = new(uint32(C.get_immediate(wc)))
	}
	return entry
}

package ibverbs

/*
#include "shim.h"

POINTER(struct ibv_cq, ibv_create_cq,
	(struct ibv_context *context, int entries, void *user, struct ibv_comp_channel *channel, int vector),
	(context, entries, user, channel, vector))
STATUS(ibv_resize_cq, (struct ibv_cq *cq, int entries), (cq, entries))
STATUS(ibv_destroy_cq, (struct ibv_cq *cq), (cq))
INLINE_VERB(int, poll_cq, (struct ibv_cq *cq, int count, struct ibv_wc *wc), (cq, count, wc))
INLINE_VERB(int, req_notify_cq, (struct ibv_cq *cq, int solicited_only), (cq, solicited_only))
INLINE_VERB(int, modify_cq, (struct ibv_cq *cq, struct ibv_modify_cq_attr *attr), (cq, attr))
INLINE_VERB(struct ibv_cq_ex *, create_cq_ex, (struct ibv_context *context, struct ibv_cq_init_attr_ex *attr),
	(context, attr))

static inline int poll_cq_ex(struct ibv_cq *cq, int count, struct ibv_wc *wc, uint64_t *times)
{
	WATCHED;
	return poll_extended(cq, count, wc, times);
}
*/
import "C"

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var cqVerbs = cases{ops.On((*call).createCQ), ops.On((*call).resizeCQ), ops.On((*call).poll),
	ops.On((*call).armCQ), ops.On((*call).modifyCQ)}

type cq struct {
	ptr *C.struct_ibv_cq
	// extended is nil for a classic one.
	extended *wire.ExtendedCq
}

func (q cq) destroy() *wire.Result {
	returned, err := C.ibv_destroy_cq(q.ptr)
	return status(returned, err)
}

func (c *call) createCQ(create *wire.CreateCq) *wire.Result {
	x, events := find[*context](c, create.GetContext()), findOptional[channel](c, create.GetChannel()).ptr
	var ptr *C.struct_ibv_cq
	var err error
	if create.GetExtended() == nil {
		ptr, err = C.ibv_create_cq(x.ptr, C.int(create.GetEntries()), nil, events, C.int(create.GetVector()))
	} else {
		attr := c.extendedCQ(create.GetExtended())
		attr.cqe, attr.channel, attr.comp_vector = C.uint32_t(create.GetEntries()), events,
			C.uint32_t(create.GetVector())
		var extended *C.struct_ibv_cq_ex
		extended, err = C.create_cq_ex(x.ptr, &attr)
		ptr = C.ibv_cq_ex_to_cq(extended)
	}
	if ptr == nil {
		return null(err)
	}
	C.tag_cq(ptr, C.uintptr_t(c.handle))
	c.keep(c.handle, cq{ptr, create.GetExtended()})
	return &wire.Result{}
}

func (c *call) extendedCQ(asked *wire.ExtendedCq) C.struct_ibv_cq_init_attr_ex {
	attr := C.struct_ibv_cq_init_attr_ex{wc_flags: C.IBV_WC_STANDARD_FLAGS,
		parent_domain: findOptional[pd](c, asked.GetPd()).ptr}
	if attr.parent_domain != nil {
		attr.comp_mask |= C.IBV_CQ_INIT_ATTR_MASK_PD
	}
	if asked.GetSingleThreaded() {
		attr.comp_mask, attr.flags = attr.comp_mask|C.IBV_CQ_INIT_ATTR_MASK_FLAGS, C.IBV_CREATE_CQ_ATTR_SINGLE_THREADED
	}
	if asked.GetTimestamps() {
		attr.wc_flags |= C.IBV_WC_EX_WITH_COMPLETION_TIMESTAMP
	}
	return attr
}

func (c *call) armCQ(arm *wire.ArmCq) *wire.Result {
	returned, err := C.req_notify_cq(find[cq](c, c.handle).ptr, flag[C.int](arm.GetSolicitedOnly(), 1))
	return status(returned, err)
}

func (c *call) modifyCQ(modify *wire.ModifyCq) *wire.Result {
	attr := C.struct_ibv_modify_cq_attr{attr_mask: C.IBV_CQ_ATTR_MODERATE}
	attr.moderate.cq_count = C.uint16_t(modify.GetModeration().GetCount())
	attr.moderate.cq_period = C.uint16_t(modify.GetModeration().GetMicroseconds())
	returned, err := C.modify_cq(find[cq](c, c.handle).ptr, &attr)
	return status(returned, err)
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
	var times [len(batch)]C.uint64_t
	pollOnce := func(most C.int) (C.int, error) {
		polled, err := C.poll_cq(q.ptr, most, &batch[0])
		return polled, err
	}
	if q.extended != nil && !poll.GetClassic() {
		stamps := map[bool]*C.uint64_t{true: &times[0]}[q.extended.GetTimestamps()]
		pollOnce = func(most C.int) (C.int, error) {
			polled, err := C.poll_cq_ex(q.ptr, most, &batch[0], stamps)
			return polled, err
		}
	}
	most := len(batch)
	if poll.GetSingly() {
		most = 1
	}
	for missing := int(poll.GetCount()); missing > 0; {
		// Read first: a thread that was held up past its deadline polls once more.
		expired := time.Now().After(deadline)
		polled, err := pollOnce(C.int(min(missing, most)))
		if polled < 0 {
			return status(polled, err)
		}
		for i := range polled {
			completions.Entries = append(completions.Entries, completion(&batch[i], times[i]))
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

func completion(wc *C.struct_ibv_wc, timestamp C.uint64_t) *wire.Completion {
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
	if wc.wc_flags&C.IBV_WC_WITH_INV != 0 {
		entry.InvalidatedKey = new(uint32(C.get_invalidated(wc)))
	}
	if ops.OfReceive(entry.GetOpcode()) {
		entry.SourceLid, entry.ServiceLevel, entry.PathBits = uint32(wc.slid), uint32(wc.sl), uint32(wc.dlid_path_bits)
	}
	entry.Timestamp = uint64(timestamp)
	return entry
}

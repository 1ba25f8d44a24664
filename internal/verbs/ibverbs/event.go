package ibverbs

/*
#include "shim.h"

STATUS(ibv_get_async_event, (struct ibv_context *context, struct ibv_async_event *event), (context, event))
VOID(ibv_ack_async_event, (struct ibv_async_event *event), (event))
POINTER(struct ibv_comp_channel, ibv_create_comp_channel, (struct ibv_context *context), (context))
STATUS(ibv_destroy_comp_channel, (struct ibv_comp_channel *channel), (channel))
STATUS(ibv_get_cq_event, (struct ibv_comp_channel *channel, struct ibv_cq **cq, void **user), (channel, cq, user))
VOID(ibv_ack_cq_events, (struct ibv_cq *cq, unsigned int count), (cq, count))

static inline int get_cq_event(struct ibv_comp_channel *channel, struct ibv_cq **cq, uintptr_t *handle)
{
	return ibv_get_cq_event(channel, cq, (void **)handle);
}
*/
import "C"

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var eventVerbs = cases{ops.On((*call).getEvent), ops.On((*call).ackEvent), ops.On((*call).createChannel),
	ops.On((*call).getCQEvent)}

// A heldEvent has been read, and is acknowledged when its handle ends.
type heldEvent struct {
	// One of these is set.
	async *C.struct_ibv_async_event
	cq    *C.struct_ibv_cq
}

func (e heldEvent) destroy() *wire.Result {
	if e.async != nil {
		C.ibv_ack_async_event(e.async)
	} else {
		C.ibv_ack_cq_events(e.cq, 1)
	}
	return &wire.Result{}
}

// awaitEvent returns nil once read has got an event from a file that does not block, and otherwise the op's result.
func awaitEvent(file C.int, timeoutNs int64, read func() (C.int, error)) *wire.Result {
	deadline := time.Now().Add(time.Duration(timeoutNs))
	for {
		left := time.Until(deadline)
		switch returned, err := read(); {
		case returned == 0:
			return nil
		case !errors.Is(err, unix.EAGAIN):
			return status(returned, err)
		case left <= 0:
			return &wire.Result{}
		}
		readable := []unix.PollFd{{Fd: int32(file), Events: unix.POLLIN}}
		if _, err := unix.Ppoll(readable, new(unix.NsecToTimespec(int64(left))), nil); !errors.Is(err, unix.EINTR) {
			executor.Refuse(err)
		}
	}
}

func (c *call) getEvent(get *wire.GetEvent) *wire.Result {
	x, event := find[*context](c, c.handle), heldEvent{async: new(C.struct_ibv_async_event)}
	if none := awaitEvent(x.ptr.async_fd, get.GetTimeoutNs(), func() (C.int, error) {
		returned, err := C.ibv_get_async_event(x.ptr, event.async)
		return returned, err
	}); none != nil {
		return none
	}
	// The object may be freed as soon as the event is acknowledged.
	defer c.hold(get.GetHoldAs(), event)
	return &wire.Result{Value: &wire.Result_Event{Event: &wire.Event{
		Type: wire.EventType(event.async.event_type), Object: wire.Handle(C.event_handle(event.async)),
	}}}
}

// hold acknowledges an event at once if the handle is 0.
func (c *call) hold(handle wire.Handle, event heldEvent) {
	if handle != 0 {
		c.keep(handle, event)
	} else {
		event.destroy()
	}
}

func (c *call) ackEvent(*wire.AckEvent) *wire.Result {
	find[heldEvent](c, c.handle)
	return c.destroy(&wire.Destroy{})
}

type channel struct{ ptr *C.struct_ibv_comp_channel }

func (h channel) destroy() *wire.Result {
	returned, err := C.ibv_destroy_comp_channel(h.ptr)
	return status(returned, err)
}

func (c *call) createChannel(create *wire.CreateChannel) *wire.Result {
	ptr, err := C.ibv_create_comp_channel(find[*context](c, create.GetContext()).ptr)
	if ptr == nil {
		return null(err)
	}
	c.keep(c.handle, channel{ptr})
	executor.Refuse(unix.SetNonblock(int(ptr.fd), true))
	return &wire.Result{}
}

func (c *call) getCQEvent(get *wire.GetCqEvent) *wire.Result {
	h := find[channel](c, c.handle)
	var notified *C.struct_ibv_cq
	var handle C.uintptr_t
	if none := awaitEvent(h.ptr.fd, get.GetTimeoutNs(), func() (C.int, error) {
		returned, err := C.get_cq_event(h.ptr, &notified, &handle)
		return returned, err
	}); none != nil {
		return none
	}
	c.hold(get.GetHoldAs(), heldEvent{cq: notified})
	return &wire.Result{Value: &wire.Result_Notified{Notified: wire.Handle(handle)}}
}

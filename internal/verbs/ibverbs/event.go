package ibverbs

/*
#include "shim.h"

STATUS(ibv_get_async_event, (struct ibv_context *context, struct ibv_async_event *event), (context, event))
VOID(ibv_ack_async_event, (struct ibv_async_event *event), (event))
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

var eventVerbs = cases{ops.On((*call).getEvent), ops.On((*call).ackEvent)}

// A heldEvent has been read, and is acknowledged when its handle ends.
type heldEvent struct{ ptr *C.struct_ibv_async_event }

func (e heldEvent) destroy() *wire.Result {
	C.ibv_ack_async_event(e.ptr)
	return &wire.Result{}
}

func (c *call) getEvent(get *wire.GetEvent) *wire.Result {
	x := find[*context](c, c.handle)
	deadline := time.Now().Add(time.Duration(get.GetTimeoutNs()))
	event := heldEvent{new(C.struct_ibv_async_event)}
	for {
		left := time.Until(deadline)
		returned, err := C.ibv_get_async_event(x.ptr, event.ptr)
		if returned == 0 {
			break
		}
		if !errors.Is(err, unix.EAGAIN) {
			return status(returned, err)
		}
		if left <= 0 {
			return &wire.Result{}
		}
		readable := []unix.PollFd{{Fd: int32(x.ptr.async_fd), Events: unix.POLLIN}}
		_, err = unix.Ppoll(readable, new(unix.NsecToTimespec(int64(left))), nil)
		if !errors.Is(err, unix.EINTR) {
			executor.Refuse(err)
		}
	}

	// The object may be freed as soon as the event is acknowledged.
	result := &wire.Result{Value: &wire.Result_Event{Event: &wire.Event{
		Type: wire.EventType(event.ptr.event_type), Object: wire.Handle(C.event_handle(event.ptr)),
	}}}
	if get.GetHoldAs() != 0 {
		c.keep(get.GetHoldAs(), event)
	} else {
		event.destroy()
	}
	return result
}

func (c *call) ackEvent(*wire.AckEvent) *wire.Result {
	find[heldEvent](c, c.handle)
	return c.destroy(&wire.Destroy{})
}

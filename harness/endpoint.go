package harness

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// An Endpoint is a device context with a protection domain, and memory in it.
type Endpoint struct {
	*Process
	Context, PD wire.Handle

	opened *Pending
	// spare is what is left of the last memory region.
	spare *wire.Span
	// events were read from the context, and no spec has asked for them yet.
	events *[]*wire.Event
}

// Open queues the opening of an endpoint in the spec's own process.
func (l *Lab) Open() *Endpoint { return l.Process().Open() }

// Open queues the opening of an endpoint.
func (p *Process) Open() *Endpoint { return p.OpenWithPool(nil) }

// OpenWithPool is [Process.Open] for a context that has a DCA pool, unless that is nil.
func (p *Process) OpenWithPool(pool *wire.DcaPool) *Endpoint {
	e := &Endpoint{Process: p, Context: p.NewHandle(), events: new([]*wire.Event)}
	e.opened = p.Must(e.Context, &wire.Open{Device: p.Device().GetName(), Dca: pool})
	return e.WithNewPD()
}

// Advertises reports whether this context has a feature. Unlike [Lab.Device], it
// shows the effect of [Without].
func (e *Endpoint) Advertises(feature string) bool {
	return e.opened.Result().GetDevice().Advertises(feature)
}

// WithNewPD returns an endpoint on the same context, with a PD of its own.
func (e *Endpoint) WithNewPD() *Endpoint { return e.InPD(e.Create(&wire.AllocPd{Context: e.Context})) }

// InPD returns an endpoint on the same context, with this PD or parent domain.
func (e *Endpoint) InPD(pd wire.Handle) *Endpoint {
	return &Endpoint{Process: e.Process, Context: e.Context, PD: pd, opened: e.opened, events: e.events}
}

// FullAccess allows local writes and every remote operation.
const FullAccess = uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE | wire.Access_REMOTE_READ |
	wire.Access_REMOTE_ATOMIC)

// Buffer returns zeroed, registered memory, aligned for atomics.
func (e *Endpoint) Buffer(length uint32) *wire.Span {
	const alignment = 8
	taken := (length + alignment - 1) / alignment * alignment
	e.Reserve(taken)
	buffer := &wire.Span{Mr: e.spare.GetMr(), Offset: e.spare.GetOffset(), Length: length}
	e.spare.Offset += uint64(taken)
	e.spare.Length -= taken
	return buffer
}

// Reserve makes sure that so many bytes of buffers can follow with no registration.
func (e *Endpoint) Reserve(length uint32) {
	const smallestRegion = 64 << 10
	if e.spare == nil || e.spare.GetLength() < length {
		size := max(length, smallestRegion)
		e.spare = &wire.Span{Mr: e.Create(&wire.RegMr{Pd: e.PD, Length: uint64(size),
			Access: e.Device().WidestAccess()}), Length: size}
	}
}

// eventFlood is where we stop reading from a driver that raises events without end.
const eventFlood = 1000

// AwaitEvent waits for an event about an object, acknowledges it, and reports
// whether it came.
func (e *Endpoint) AwaitEvent(object wire.Handle, kind wire.EventType) bool {
	return e.AwaitEventWithin(object, kind, e.inner().Session().Patience())
}

// AwaitEventWithin is [Endpoint.AwaitEvent] with a timeout of the spec's. The object 0 is the port.
func (e *Endpoint) AwaitEventWithin(object wire.Handle, kind wire.EventType, timeout time.Duration) bool {
	taken := false
	e.readEvents(timeout, func() bool {
		i := slices.IndexFunc(*e.events, func(event *wire.Event) bool {
			return event.GetObject() == object && event.GetType() == kind
		})
		taken = i >= 0
		if taken {
			*e.events = slices.Delete(*e.events, i, i+1)
		}
		return taken
	})
	return taken
}

// HoldEvent waits for the next event about an object, and leaves it unacknowledged
// under the handle that it returns. Events about other objects are acknowledged.
func (e *Endpoint) HoldEvent(object wire.Handle) (held wire.Handle, raised bool) {
	held = e.NewHandle()
	for range eventFlood {
		event := e.Must(e.Context, &wire.GetEvent{TimeoutNs: int64(e.inner().Session().Patience()), HoldAs: held}).
			Result().GetEvent()
		if event == nil || event.GetObject() == object {
			return held, event != nil
		}
		*e.events = append(*e.events, event)
		e.Must(held, &wire.AckEvent{})
	}
	return held, false
}

// Events watches for a quiet moment, and returns the events about an object that
// no call has returned yet.
func (e *Endpoint) Events(object wire.Handle) (kinds []wire.EventType) {
	e.readEvents(e.inner().Session().Quiet(), func() bool { return false })
	*e.events = slices.DeleteFunc(*e.events, func(event *wire.Event) bool {
		if event.GetObject() == object {
			kinds = append(kinds, event.GetType())
		}
		return event.GetObject() == object
	})
	return kinds
}

// readEvents goes by the target's clock. Once the time is up, it still takes
// whatever has arrived.
func (e *Endpoint) readEvents(timeout time.Duration, enough func() bool) {
	var deadline int64
	for left, late := int64(timeout), 0; !enough() && late < eventFlood; {
		result := e.Must(e.Context, &wire.GetEvent{TimeoutNs: left}).Result()
		if result.GetEvent() == nil {
			return
		}
		*e.events = append(*e.events, result.GetEvent())
		if deadline == 0 {
			deadline = result.GetStartNs() + left
		}
		left = max(0, deadline-result.GetEndNs())
		if left == 0 {
			late++
		}
	}
}

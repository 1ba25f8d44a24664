package emulated

import (
	"slices"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/softdevice"
)

// A Disruption is one that is under way.
type Disruption = softdevice.Disruption

// Hooks are a vendor's part in the disruptions that all emulated devices have.
type Hooks struct {
	// Vectors counts the function's interrupts.
	Vectors int
	// PowerOn returns the device to that state.
	PowerOn func()
	// OnCarrier, if set, is told that the link has come or gone.
	OnCarrier func()
	// RaisePortEvent, if set, reports whether the port has such an event.
	RaisePortEvent func(wire.EventType) bool
}

type disruptions struct {
	hooks   Hooks
	removed atomic.Bool
	// held are the answers that wait, and wipes counts the times that all answers were lost.
	held  []func()
	wipes int
}

// OfferDisruptions adds those that need no more of a vendor than its hooks.
func (d *Device) OfferDisruptions(hooks Hooks) {
	d.hooks = hooks
	for _, kind := range []wire.Disruption_Kind{wire.Disruption_SLOW_COMMANDS, wire.Disruption_STRAY_INTERRUPTS,
		wire.Disruption_EVENTS_AT_CREATE, wire.Disruption_EVENTS_AT_DESTROY, wire.Disruption_CORRUPT_RINGS} {
		d.Offer(kind, softdevice.Effect{})
	}
	d.Offer(wire.Disruption_EVENT, softdevice.Effect{Strike: d.raiseOne})
	d.OfferOnce(wire.Disruption_FUNCTION_RESET, func(*Disruption) {}, nil)
	d.OfferOnce(wire.Disruption_COMMAND_TIMEOUT, func(*Disruption) {}, d.ReleaseAnswers)
	d.OfferOnce(wire.Disruption_SURPRISE_REMOVAL, func(*Disruption) {
		d.removed.Store(true)
		hooks.PowerOn()
	}, func() { d.removed.Store(false) })
	d.OfferOnce(wire.Disruption_CARRIER_LOSS, func(*Disruption) { d.setCarrier(false) }, func() { d.setCarrier(true) })
}

// OfferOnce is for a disruption that strikes once. end may be nil.
func (d *Device) OfferOnce(kind wire.Disruption_Kind, strike func(*Disruption), end func()) {
	effect := softdevice.Effect{Strike: func(disruption *Disruption) error {
		disruption.Strikes++
		strike(disruption)
		return nil
	}}
	if end != nil {
		effect.End = func(*Disruption) { end() }
	}
	d.Offer(kind, effect)
}

// IsRemoved implements [pci.Removable].
func (d *Device) IsRemoved() bool { return d.removed.Load() }

func (d *Device) setCarrier(on bool) {
	if d.SetCarrier(on); d.hooks.OnCarrier != nil {
		d.hooks.OnCarrier()
	}
}

// Answer calls a function at once, after a delay, or for [softdevice.Held] at ReleaseAnswers.
func (d *Device) Answer(delay time.Duration, answer func()) {
	switch delay {
	case 0:
		answer()
	case softdevice.Held:
		d.held = append(d.held, answer)
	default:
		d.Later(delay, answer)
	}
}

// Later calls a function after a delay, unless the device has been wiped by then.
func (d *Device) Later(delay time.Duration, do func()) {
	wipes := d.wipes
	d.Clock.After(delay, func() {
		if d.wipes == wipes {
			do()
		}
	})
}

// ReleaseAnswers gives those that are held.
func (d *Device) ReleaseAnswers() {
	held := d.held
	d.held = nil
	for _, answer := range held {
		answer()
	}
}

// Wipe loses all objects, and the answers that are still to come.
func (d *Device) Wipe() {
	d.DropAll()
	d.held = nil
	d.wipes++
}

// Interrupt signals a vector, in whatever way the disruptions have it.
func (d *Device) Interrupt(vector int) {
	const odds, latest = 4, 2 * time.Millisecond
	stray := d.Active(wire.Disruption_STRAY_INTERRUPTS)
	strike := func(vector int) { d.Later(stray.UpTo(latest), func() { d.Bus.Interrupt(vector) }) }
	if stray.OneIn(odds) {
		strike(vector)
	} else {
		d.Bus.Interrupt(vector)
	}
	if stray.OneIn(odds) {
		strike(vector)
	}
	if stray.OneIn(2 * odds) {
		strike(stray.IntN(d.hooks.Vectors))
	}
}

// A Failer is a resource that an error leaves in error.
type Failer interface{ Fail(wire.EventType) }

// eventsOf has those that a device may raise for an object with no request to blame.
var eventsOf = map[Kind][]wire.EventType{
	wire.DeviceObject_QP: {wire.EventType_QP_FATAL, wire.EventType_QP_REQ_ERR, wire.EventType_QP_ACCESS_ERR,
		wire.EventType_COMM_EST, wire.EventType_QP_LAST_WQE_REACHED},
	wire.DeviceObject_CQ:  {wire.EventType_CQ_ERR},
	wire.DeviceObject_SRQ: {wire.EventType_SRQ_ERR, wire.EventType_SRQ_LIMIT_REACHED},
}

func (d *Device) raiseAt(moment wire.Disruption_Kind, r Resource) {
	storm, events := d.Active(moment), eventsOf[r.Head().View.GetKind()]
	if owner, raises := r.(nic.Owner); raises && events != nil && !r.Head().Abandoned && storm.OneIn(1) {
		owner.Raise(events[storm.IntN(len(events))])
	}
}

func (d *Device) raiseOne(asked *Disruption) error {
	event, kind := asked.GetEvent(), asked.GetObject()
	asked.Strikes++
	if kind == wire.DeviceObject_ANY && d.hooks.RaisePortEvent != nil && d.hooks.RaisePortEvent(event) {
		return nil
	}
	if !slices.Contains(eventsOf[kind], event) {
		return status.Errorf(codes.Unimplemented, "this device does not raise %s", event)
	}
	r := d.Lookup(kind, asked.GetNumber())
	failer, fails := r.(Failer)
	switch {
	case r == nil:
		return status.Errorf(codes.NotFound, "the device has no %s %d", d.Name(kind), asked.GetNumber())
	case fails && event != wire.EventType_COMM_EST && event != wire.EventType_QP_LAST_WQE_REACHED:
		failer.Fail(event)
	default:
		r.(nic.Owner).Raise(event)
	}
	return nil
}

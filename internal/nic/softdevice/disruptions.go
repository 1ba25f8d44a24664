package softdevice

import (
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/noise"
)

// An Effect is what a device does for one kind of disruption. Either function may be nil.
type Effect struct {
	// Strike is called at once, or at the command that it is aimed at. That command's answer is then [Held].
	Strike func(*Disruption) error
	// End is called if it has struck.
	End func(*Disruption)
}

// A Disruption is one that is under way.
type Disruption struct {
	*wire.Disruption
	*rand.Rand
	// Strikes is for its effect to count.
	Strikes uint64

	struck bool
}

// OneIn draws, and counts a strike if the draw falls so. It is false of a disruption that is not under way.
func (d *Disruption) OneIn(odds int) bool {
	hit := d != nil && d.IntN(odds) == 0
	if hit {
		d.Strikes++
	}
	return hit
}

// UpTo draws a time above 0.
func (d *Disruption) UpTo(most time.Duration) time.Duration {
	return 1 + time.Duration(d.Int64N(int64(most)))
}

type disruptions struct {
	effects map[wire.Disruption_Kind]Effect
	active  map[wire.Disruption_Kind]*Disruption
}

// Offer adds a kind to those that the device can play.
func (d *Device) Offer(kind wire.Disruption_Kind, effect Effect) { d.effects[kind] = effect }

// Active returns nil unless one of this kind is under way.
func (d *Device) Active(kind wire.Disruption_Kind) *Disruption { return d.active[kind] }

// Disrupt takes the place of any that is of the same kind, and goes on with its count.
func (d *Device) Disrupt(asked *wire.Disruption) error {
	kind := asked.GetKind()
	if _, offered := d.effects[kind]; !offered {
		return status.Errorf(codes.Unimplemented, "this device has no %s", kind.Name())
	}
	needsAim := kind == wire.Disruption_COMMAND_TIMEOUT
	if isAimed := asked.GetAt() != nil; isAimed != needsAim && !kind.IsOwnReset() {
		return status.Errorf(codes.InvalidArgument, "only a command's timeout has to be aimed at a command, and "+
			"only a reset of the device's own may be: not so %s", kind.Name())
	}
	soFar := d.End(kind)
	d.active[kind] = &Disruption{Disruption: asked, Rand: rand.New(rand.NewPCG(asked.GetSeed(), uint64(kind))),
		Strikes: soFar}
	if asked.GetAt() != nil {
		return nil
	}
	return d.strike(d.active[kind])
}

func (d *Device) strike(disruption *Disruption) error {
	disruption.struck = true
	if strike := d.effects[disruption.GetKind()].Strike; strike != nil {
		return strike(disruption)
	}
	return nil
}

// End says how often it has struck.
func (d *Device) End(kind wire.Disruption_Kind) uint64 {
	disruption := d.active[kind]
	if disruption == nil {
		return 0
	}
	delete(d.active, kind)
	if end := d.effects[kind].End; end != nil && disruption.struck {
		end(disruption)
	}
	return disruption.Strikes
}

func (d *Device) endAll() {
	for _, kind := range slices.Sorted(maps.Keys(d.active)) {
		d.End(kind)
	}
}

// Held stands for the delay of an answer that waits until its owner lets go of it.
const Held time.Duration = -1

// disrupt lets whatever is aimed at a command strike, and says how late to answer.
func (d *Device) disrupt(command *wire.Command) (delay time.Duration) {
	if len(d.active) == 0 {
		return 0
	}
	const slowOdds, slowest = 4, 4 * time.Millisecond
	if slow := d.Active(wire.Disruption_SLOW_COMMANDS); slow.OneIn(slowOdds) {
		delay = slow.UpTo(slowest)
	}
	for _, kind := range slices.Sorted(maps.Keys(d.active)) {
		switch aimed := d.active[kind]; {
		case aimed.struck || !isDue(aimed.GetAt(), command):
		case aimed.GetAfterAnswer():
			aimed.struck = true
			d.link.Clock.After(delay, func() { _ = d.strike(aimed) })
		default:
			// What a driver cannot know to have been done is best left undone.
			command.Refused = kind == wire.Disruption_COMMAND_TIMEOUT
			_ = d.strike(aimed) // Only an event can be refused.
			delay = Held
		}
	}
	return delay
}

func (d *Device) readsNonsense() bool { return d.Active(wire.Disruption_CORRUPT_RINGS) != nil }

// offerNoise is for the one disruption that needs nothing but the link.
func (d *Device) offerNoise() {
	// It is several times the link's latency, so that later packets and their answers overtake.
	const latest = 40 * time.Microsecond
	d.disruptions = disruptions{map[wire.Disruption_Kind]Effect{}, map[wire.Disruption_Kind]*Disruption{}}
	d.Offer(wire.Disruption_PACKET_NOISE, Effect{
		Strike: func(disruption *Disruption) error {
			source := noise.New(disruption.Disruption, latest)
			source.Strikes = disruption.Strikes
			d.link.Noise = func(packet *wire.Packet) []time.Duration {
				defer func() { disruption.Strikes = source.Strikes }()
				return source.Fate(packet)
			}
			return nil
		},
		End: func(*Disruption) { d.link.Noise = nil },
	})
}

// SetCarrier says whether the link carries packets.
func (d *Device) SetCarrier(on bool) { d.link.Down = !on }

// KeepInside takes the packets of some QPs off the link.
func (d *Device) KeepInside(isInner func(qp uint32) bool) {
	d.link.StaysInside = func(packet *wire.Packet) bool { return isInner(packet.GetSourceQp()) }
}

// HasCarrier reports that.
func (d *Device) HasCarrier() bool { return !d.link.Down }

package nic

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

// latency is longer than a verb takes, so that verbs meet packets in flight.
const latency = 5 * time.Microsecond

// A Link leads from a port back to that port.
type Link struct {
	Clock   sim.Clock
	Deliver func(*wire.Packet)
	// Record, if set, is told of each packet as it is sent.
	Record func(*wire.Flight)
	// Fate, if set, gives how late each copy of a packet arrives. With none, it is lost.
	Fate func(*wire.Packet) []time.Duration
	// Noise, if set, takes its place, unless Staged says that someone counts on just that and the switch.
	Noise  func(*wire.Packet) []time.Duration
	Staged bool
	// Down says that all are lost.
	Down bool
	// StaysInside, if set, picks the packets that never leave the device, and so meet neither of the two.
	StaysInside func(*wire.Packet) bool
	// Switch may be nil.
	Switch *wire.Switch

	// departures has the time at which each packet in the switch's buffer leaves it.
	departures []time.Duration
}

// OnTime is the fate of a packet to which nothing happens.
var OnTime = []time.Duration{0}

// Send carries a packet.
func (l *Link) Send(packet *wire.Packet) {
	now, copies := l.Clock.Now(), OnTime
	if l.Fate != nil {
		copies = l.Fate(packet)
	}
	switch {
	case l.StaysInside != nil && l.StaysInside(packet):
	case l.Down:
		copies = nil
	case l.Noise != nil && !l.Staged:
		copies = l.Noise(packet)
	}
	flight := &wire.Flight{Packet: packet, PayloadBytes: uint32(len(packet.GetPayload())), SentNs: int64(now)}
	for _, late := range copies {
		wait, held := l.throughSwitch(packet)
		if !held {
			flight.DroppedBySwitch = true
			continue
		}
		delay := wait + latency + late
		flight.ArrivalsNs = append(flight.ArrivalsNs, int64(now+delay))
		l.Clock.After(delay, func() { l.Deliver(packet) })
	}
	if l.Record != nil {
		l.Record(flight)
	}
}

func (l *Link) throughSwitch(packet *wire.Packet) (wait time.Duration, held bool) {
	if !slices.Contains(l.Switch.GetSourceQps(), packet.GetSourceQp()) {
		return 0, true
	}
	now := l.Clock.Now()
	for len(l.departures) > 0 && l.departures[0] <= now {
		l.departures = l.departures[1:]
	}
	if len(l.departures) >= int(l.Switch.GetBufferPackets()) {
		return 0, false
	}
	if len(l.departures) > 0 {
		wait = l.departures[len(l.departures)-1] - now
	}
	wait += wireTime(packet) * time.Duration(max(l.Switch.GetSlowdown(), 1))
	l.departures = append(l.departures, now+wait)
	return wait, true
}

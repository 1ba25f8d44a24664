// Package nic is the software NIC: one port with RC, XRC and UD transports, as a state
// machine on an injected clock. It knows no queue format. Its owner supplies
// queues and memory, calls it from the clock's own thread, and chooses all numbers.
package nic

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

// Config is what a NIC is made from.
type Config struct {
	Clock sim.Clock
	// Transmit puts a packet on the link. Neither side changes it afterwards.
	Transmit func(*wire.Packet)
	// MTU bounds a datagram. A connection has an MTU of its own.
	MTU uint32
	// ReceiveFailure, if set, is how a receive ends that has a bad key or is too
	// short, for a device that does not tell the two apart.
	ReceiveFailure wire.Status
	// FlushesOnRequest leaves the queues of a QP that has failed as they are, until it is modified to ERR.
	FlushesOnRequest bool
}

// A NIC has one port.
type NIC struct {
	config  Config
	qps     map[uint32]*QP
	regions map[uint32]Region
	// ready holds the QPs that may have a packet to send. They take turns.
	ready   []*QP
	sending bool
}

// New returns a NIC with no objects.
func New(config Config) *NIC {
	return &NIC{config: config, qps: map[uint32]*QP{}, regions: map[uint32]Region{}}
}

// An Owner is told of an object's asynchronous events.
type Owner interface{ Raise(wire.EventType) }

// Deliver takes a packet from the link.
func (n *NIC) Deliver(packet *wire.Packet) {
	qp := n.qps[packet.GetDestinationQp()]
	if qp == nil || (qp.state != wire.QpState_RTR && qp.state != wire.QpState_RTS) {
		return
	}
	switch datagram := packet.GetOpcode() >= wire.Packet_DATAGRAM; {
	case datagram != (qp.Type == wire.QpType_UD):
	case datagram:
		qp.onDatagram(packet)
	case packet.IsResponse():
		qp.onResponse(packet)
	default:
		qp.onRequest(packet)
	}
}

func (n *NIC) wake(qp *QP) {
	if !qp.queued {
		qp.queued, n.ready = true, append(n.ready, qp)
	}
	if !n.sending {
		n.sending = true
		n.config.Clock.After(0, n.transmit)
	}
}

func (n *NIC) transmit() {
	for len(n.ready) > 0 {
		qp := n.ready[0]
		qp.queued, n.ready = false, n.ready[1:]
		if packet := qp.nextPacket(); packet != nil {
			packet.SourceQp = qp.Number
			n.config.Transmit(packet)
			n.wake(qp)
			n.config.Clock.After(wireTime(packet), n.transmit)
			return
		}
	}
	n.sending = false
}

// headerBytes stands for all headers of a RoCEv2 frame.
const headerBytes = 80

// wireTime is how long a packet holds a port of 100 Gb/s.
func wireTime(packet *wire.Packet) time.Duration {
	return time.Duration(headerBytes+len(packet.GetPayload())) * 8 / 100
}

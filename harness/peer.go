package harness

import (
	"fmt"
	"math"
	"net/netip"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/ops/roce"
)

// A Peer is the other end of a software driver's wire, which a spec plays packet by packet. It answers nothing of
// itself. Each call first runs the ops that are queued.
type Peer struct {
	// Own is the address that its packets come from, and Driver the one that they go to.
	Own, Driver netip.Addr

	session *session.Session
}

// An Arrival is a packet of the driver's.
type Arrival struct {
	*wire.Packet
	// At is by the guest's clock.
	At time.Duration
}

// ScriptedPeer ends the spec as unsupported unless the target is a guest with a software driver of RoCE.
func (l *Lab) ScriptedPeer() *Peer {
	l.Disrupt(&wire.Disruption{Kind: wire.Disruption_SCRIPTED_PEER})
	return &Peer{netip.MustParseAddr(agentpb.PeerAddress), netip.MustParseAddr(agentpb.GuestAddress), l.session()}
}

// OverIPv6 returns the same peer under its other address.
func (p *Peer) OverIPv6() *Peer {
	return &Peer{netip.MustParseAddr(agentpb.PeerAddress6), netip.MustParseAddr(agentpb.GuestAddress6), p.session}
}

// Address is the peer's, for a QP or an address handle.
func (p *Peer) Address() *wire.Address {
	gid := p.Own.As16()
	return &wire.Address{Gid: gid[:]}
}

// Headers gives the transport headers of a packet with its payload, for a spec to spoil.
func (*Peer) Headers(packet *wire.Packet) []byte { return roce.Transport(packet) }

// Datagram puts such bytes behind the headers of IP and UDP, and adds the invariant CRC.
func (p *Peer) Datagram(transport []byte) []byte {
	const sourcePort = 0xc000
	return roce.Datagram(p.Own, p.Driver, sourcePort, transport)
}

// Send returns the time just before the last packet left, by the guest's clock.
func (p *Peer) Send(packets ...*wire.Packet) time.Duration {
	return p.SendDatagrams(lists.Map(packets, func(packet *wire.Packet) []byte {
		return p.Datagram(p.Headers(packet))
	})...)
}

// SendDatagrams is Send for any bytes.
func (p *Peer) SendDatagrams(datagrams ...[]byte) (last time.Duration) {
	for _, frame := range p.exchange(&agentpb.ExchangeRequest{Datagrams: datagrams}).GetSent() {
		p.note("the peer sends", frame)
		last = time.Duration(frame.GetNs())
	}
	return last
}

// Now reads the guest's clock.
func (p *Peer) Now() time.Duration {
	return time.Duration(p.exchange(&agentpb.ExchangeRequest{}).GetStartNs())
}

// Discard takes whatever comes for a time, and judges none of it.
func (p *Peer) Discard(d time.Duration) {
	p.exchange(&agentpb.ExchangeRequest{Count: math.MaxInt32, TimeoutNs: int64(d)})
}

// DriverGID waits for the driver's address to become a GID of RoCE v2, and returns its index.
func (p *Peer) DriverGID() uint32 {
	p.session.Flush()
	node := p.session.Lab.Info().Node
	gid, err := target.Call(node, 0, node.Agent.AwaitGid, &agentpb.IP{Address: p.Driver.String()})
	p.session.BreakOn(err)
	return gid.GetIndex()
}

// Receive waits up to timeout for so many packets, and returns those that came. One that is malformed fails the spec.
func (p *Peer) Receive(count int, timeout time.Duration) []Arrival {
	frames := p.exchange(&agentpb.ExchangeRequest{Count: uint32(count), TimeoutNs: int64(timeout)})
	return lists.Map(frames.GetReceived(), func(frame *agentpb.Frame) Arrival {
		p.note("the peer gets", frame)
		packet, err := roce.Decode(frame.GetDatagram())
		if err == nil {
			err = roce.Check(frame.GetDatagram())
		}
		if err != nil {
			p.session.Violated(session.Required, "a packet of the driver's is well formed", "no fault", err.Error())
		}
		return Arrival{packet, time.Duration(frame.GetNs())}
	})
}

func (p *Peer) exchange(request *agentpb.ExchangeRequest) *agentpb.Frames {
	p.session.Flush()
	frames, err := p.session.Lab.Faults().Disruptions.Exchange(request)
	p.session.BreakOn(err)
	return frames
}

func (p *Peer) note(what string, frame *agentpb.Frame) {
	packet, err := roce.Decode(frame.GetDatagram())
	if err != nil {
		p.session.Note(fmt.Sprintf("%s %d bytes, and %v", what, len(frame.GetDatagram()), err))
	} else {
		p.session.Note(fmt.Sprintf("%s %s", what, ops.DescribePacket(packet)))
	}
}

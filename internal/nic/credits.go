package nic

import (
	"math"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Credits is one QP's end-to-end flow control on one connection, for both of its roles.
type Credits interface {
	// Room says how many packets the requester may send from this one on. It is not
	// asked about a retransmission.
	Room(Next) int64
	// Spend is told of each packet that goes out for the first time.
	Spend(Next)
	// Credit is told of each ACK, a late or repeated one too.
	Credit(Grant)
	// Code is what the responder advertises, with so many receives posted.
	Code(receives int, shared bool) uint32
}

// Next is the packet that a requester is about to send.
type Next struct {
	// Packet counts those before it on this connection.
	Packet int64
	// Starts is set for the first packet of a message.
	Starts bool
	// TakesReceive says that the message is a send, or a write with immediate.
	TakesReceive bool
}

// A Grant is what an ACK says.
type Grant struct {
	// Packets counts those that it acknowledges, from the connection's start.
	Packets   int64
	MSN, Code uint32
}

// codeFor rounds a count down to a credit code.
func codeFor(credits int) (code uint32) {
	for code+1 < wire.NoCreditLimit && wire.CreditsOf(code+1) <= int64(credits) {
		code++
	}
	return code
}

// MessageCredits is the standard mode: one credit for each posted receive.
type MessageCredits struct {
	// Started and Limit count messages: the SSN and the LSN.
	Started, Limit int64
	Unlimited      bool
}

// Room lets one message past the limit, whose ACK or RNR NAK then brings news.
func (c *MessageCredits) Room(next Next) int64 {
	if next.Starts && next.TakesReceive && !c.Unlimited && c.Started > c.Limit {
		return 0
	}
	return math.MaxInt64
}

// Spend raises the limit for a message that needs no receive, since the MSN counts it too.
func (c *MessageCredits) Spend(next Next) {
	if next.Starts {
		c.Started++
		if !next.TakesReceive {
			c.Limit++
		}
	}
}

// Credit never lowers the limit.
func (c *MessageCredits) Credit(grant Grant) {
	c.Unlimited = grant.Code == wire.NoCreditLimit
	if !c.Unlimited {
		c.Limit = max(c.Limit, fromWire(grant.MSN, 0, c.Started)+wire.CreditsOf(grant.Code))
	}
}

// Code counts the receives, unless other QPs may take them.
func (c *MessageCredits) Code(receives int, shared bool) uint32 {
	if shared {
		return wire.NoCreditLimit
	}
	return codeFor(receives)
}

// packetWindow is what a responder in packet mode grants.
const packetWindow = 16

// NewCredits starts the account of a connection in one mode or the other.
func NewCredits(byPacket bool) Credits {
	if byPacket {
		return &PacketCredits{Window: packetWindow}
	}
	return &MessageCredits{}
}

// PacketCredits is our reading of packet-based mode, whose wire form is not public.
// An ACK's code counts the packets that may follow the one that it acknowledges.
// The grant is thus a position, which a lost or repeated ACK cannot falsify.
type PacketCredits struct {
	// Window is what the responder grants.
	Window int
	// Limit is the first packet that the requester may not send yet.
	Limit int64
}

// Room allows one packet before the first grant.
func (c *PacketCredits) Room(next Next) int64 { return max(c.Limit, 1) - next.Packet }

// Spend has nothing to count.
func (*PacketCredits) Spend(Next) {}

// Credit takes a grant of nothing for one packet. Only a peer in the other mode
// sends that, and no later ACK would come to raise it.
func (c *PacketCredits) Credit(grant Grant) {
	c.Limit = max(c.Limit, grant.Packets+max(wire.CreditsOf(grant.Code), 1))
}

// Code grants the window, whatever is posted.
func (c *PacketCredits) Code(int, bool) uint32 { return codeFor(c.Window) }

package wire

import "slices"

// A PacketKind is what is true of one packet opcode. The zero value stands for an unknown one.
type PacketKind struct {
	// One of these names the operation, unless the packet is a bare acknowledgement.
	Send, Write, Read, Atomic, Datagram bool
	// Response says that a responder sends it, and not a requester.
	Response bool
	// First and Last give its place in its message.
	First, Last bool
	// Immediate and Invalidate say that it carries an immediate, or a key to invalidate.
	Immediate, Invalidate bool
}

var packetKinds = []PacketKind{
	Packet_SEND_FIRST:           {Send: true, First: true},
	Packet_SEND_MIDDLE:          {Send: true},
	Packet_SEND_LAST:            {Send: true, Last: true},
	Packet_SEND_LAST_IMM:        {Send: true, Last: true, Immediate: true},
	Packet_SEND_ONLY:            {Send: true, First: true, Last: true},
	Packet_SEND_ONLY_IMM:        {Send: true, First: true, Last: true, Immediate: true},
	Packet_WRITE_FIRST:          {Write: true, First: true},
	Packet_WRITE_MIDDLE:         {Write: true},
	Packet_WRITE_LAST:           {Write: true, Last: true},
	Packet_WRITE_LAST_IMM:       {Write: true, Last: true, Immediate: true},
	Packet_WRITE_ONLY:           {Write: true, First: true, Last: true},
	Packet_WRITE_ONLY_IMM:       {Write: true, First: true, Last: true, Immediate: true},
	Packet_READ_REQUEST:         {Read: true, First: true, Last: true},
	Packet_READ_FIRST:           {Read: true, Response: true, First: true},
	Packet_READ_MIDDLE:          {Read: true, Response: true},
	Packet_READ_LAST:            {Read: true, Response: true, Last: true},
	Packet_READ_ONLY:            {Read: true, Response: true, First: true, Last: true},
	Packet_ACKNOWLEDGE:          {Response: true, First: true, Last: true},
	Packet_ATOMIC_ACKNOWLEDGE:   {Atomic: true, Response: true, First: true, Last: true},
	Packet_COMPARE_SWAP:         {Atomic: true, First: true, Last: true},
	Packet_FETCH_ADD:            {Atomic: true, First: true, Last: true},
	Packet_SEND_LAST_INVALIDATE: {Send: true, Last: true, Invalidate: true},
	Packet_SEND_ONLY_INVALIDATE: {Send: true, First: true, Last: true, Invalidate: true},
	Packet_DATAGRAM:             {Datagram: true, First: true, Last: true},
	Packet_DATAGRAM_IMM:         {Datagram: true, First: true, Last: true, Immediate: true},
}

// Kind looks the packet's opcode up.
func (p *Packet) Kind() PacketKind {
	if uint(p.GetOpcode()) >= uint(len(packetKinds)) {
		return PacketKind{}
	}
	return packetKinds[p.GetOpcode()]
}

// Opcode returns the first that is of this kind. Only the two atomic requests share one.
func (k PacketKind) Opcode() Packet_Opcode { return Packet_Opcode(slices.Index(packetKinds, k)) }

// IsResponse reports whether a responder sends the packet, and not a requester.
func (p *Packet) IsResponse() bool { return p.Kind().Response }

// HasAnswer reports whether the packet carries answer, code and msn.
func (p *Packet) HasAnswer() bool { return p.IsResponse() && p.GetOpcode() != Packet_READ_MIDDLE }

// IsACK reports whether it carries an answer that is no NAK of either kind.
func (p *Packet) IsACK() bool { return p.HasAnswer() && p.GetAnswer() == Packet_ACK }

// HasImmediate reports whether the packet carries an immediate.
func (p *Packet) HasImmediate() bool { return p.Kind().Immediate }

// NoCreditLimit is the credit code that gives no information, and so sets no limit.
const NoCreditLimit = 31

// CreditsOf decodes a credit code below [NoCreditLimit]: 0, 1, 2, 3, 4, 6, 8, 12 and so on.
func CreditsOf(code uint32) int64 {
	if code < 2 {
		return int64(code)
	}
	return int64(2+code%2) << (code/2 - 1)
}

package wire

// IsResponse reports whether a responder sends the packet, and not a requester.
func (p *Packet) IsResponse() bool {
	return p.GetOpcode() >= Packet_READ_FIRST && p.GetOpcode() <= Packet_ATOMIC_ACKNOWLEDGE
}

// HasAnswer reports whether the packet carries answer, code and msn.
func (p *Packet) HasAnswer() bool { return p.IsResponse() && p.GetOpcode() != Packet_READ_MIDDLE }

// HasImmediate reports whether the packet carries an immediate.
func (p *Packet) HasImmediate() bool {
	switch p.GetOpcode() {
	case Packet_SEND_LAST_IMM, Packet_SEND_ONLY_IMM, Packet_WRITE_LAST_IMM, Packet_WRITE_ONLY_IMM, Packet_DATAGRAM_IMM:
		return true
	}
	return false
}

package nic

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Each end counts its packets from 0, in 64 bits. A PSN is that count plus the
// connection's first PSN, in the 24 bits that the wire has.
const sequenceMask = 1<<24 - 1

func onWire(first uint32, count int64) uint32 { return (first + uint32(count)) & sequenceMask }

// fromWire returns the count that a 24-bit number stands for: the one nearest to near.
func fromWire(number, first uint32, near int64) int64 {
	return near + int64(int32((number-onWire(first, near))<<8)>>8)
}

// maxMessage keeps the packets of one message well inside half of the PSN space.
const maxMessage = 1 << 30

func (q *QP) packetsFor(length uint64) int64 {
	mtu := uint64(max(q.attr.GetMtu(), 1))
	return int64(max((length+mtu-1)/mtu, 1))
}

// packetSpan gives the bytes of a message that its packet of this index carries.
func (q *QP) packetSpan(length uint64, index int64) (offset, size uint64) {
	mtu := uint64(q.attr.GetMtu())
	offset = uint64(index) * mtu
	return offset, min(mtu, length-offset)
}

// A family has the opcodes of one kind of message, by a packet's place in it.
type family struct{ first, middle, last, only wire.Packet_Opcode }

var (
	families = map[wire.Opcode]family{
		wire.Opcode_SEND: {wire.Packet_SEND_FIRST, wire.Packet_SEND_MIDDLE, wire.Packet_SEND_LAST,
			wire.Packet_SEND_ONLY},
		wire.Opcode_SEND_WITH_IMM: {wire.Packet_SEND_FIRST, wire.Packet_SEND_MIDDLE, wire.Packet_SEND_LAST_IMM,
			wire.Packet_SEND_ONLY_IMM},
		wire.Opcode_RDMA_WRITE: {wire.Packet_WRITE_FIRST, wire.Packet_WRITE_MIDDLE, wire.Packet_WRITE_LAST,
			wire.Packet_WRITE_ONLY},
		wire.Opcode_RDMA_WRITE_WITH_IMM: {wire.Packet_WRITE_FIRST, wire.Packet_WRITE_MIDDLE, wire.Packet_WRITE_LAST_IMM,
			wire.Packet_WRITE_ONLY_IMM},
	}
	readResponses = family{wire.Packet_READ_FIRST, wire.Packet_READ_MIDDLE, wire.Packet_READ_LAST,
		wire.Packet_READ_ONLY}
)

func (f family) opcode(starts, ends bool) wire.Packet_Opcode {
	switch {
	case starts && ends:
		return f.only
	case starts:
		return f.first
	case ends:
		return f.last
	}
	return f.middle
}

// place says where a request packet stands in its message.
func place(opcode wire.Packet_Opcode) (starts, ends bool) {
	switch opcode {
	case wire.Packet_SEND_FIRST, wire.Packet_WRITE_FIRST:
		return true, false
	case wire.Packet_SEND_MIDDLE, wire.Packet_WRITE_MIDDLE:
		return false, false
	case wire.Packet_SEND_LAST, wire.Packet_SEND_LAST_IMM, wire.Packet_WRITE_LAST, wire.Packet_WRITE_LAST_IMM:
		return false, true
	}
	return true, true
}

// The causes of a NAK.
const (
	nakSequence = iota
	nakInvalidRequest
	nakAccess
	nakOperation
)

// unlimitedRNRRetries is the retry count that never gives up.
const unlimitedRNRRetries = 7

// rnrDelay decodes the timer of an RNR NAK. Its steps are those of the credit
// codes, in units of 10 µs, and 0 is the longest.
func rnrDelay(code uint32) time.Duration {
	if code == 0 {
		code = 32
	}
	return time.Duration(CreditsOf(code)) * 10 * time.Microsecond
}

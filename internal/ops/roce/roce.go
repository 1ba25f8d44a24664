// Package roce turns packets into the IP datagrams of RoCE v2, and back.
package roce

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"net/netip"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	// Port is that of UDP.
	Port = 4791
	// BaseBytes is the size of the base transport header.
	BaseBytes = 12

	ipv4Bytes, ipv6Bytes, udpBytes, icrcBytes = 20, 40, 8, 4
	udp, hopLimit                             = 17, 64
	defaultPKey, unreliable                   = 0xffff, 32
	solicited, ackRequest, numberMask         = 1 << 7, 1 << 31, 1<<24 - 1
)

var big = binary.BigEndian

// A field is one of those in the headers after the base. One of its two pointers is set.
type field struct {
	narrow *uint32
	wide   *uint64
}

// fieldsOf lists those that the opcode adds, in their order. syndrome stands for the answer, the code and the MSN.
func fieldsOf(p *wire.Packet, syndrome *uint32) (fields []field) {
	kind, address, key := p.Kind(), field{wide: &p.Address}, field{narrow: &p.Key}
	switch {
	case kind.Write && kind.First, kind.Read && !kind.Response:
		fields = []field{address, key, {narrow: &p.Length}}
	case kind.Atomic && !kind.Response:
		fields = []field{address, key, {wide: &p.SwapOrAdd}, {wide: &p.Compare}}
	case kind.Datagram:
		fields = []field{{narrow: &p.Qkey}, {narrow: &p.SourceQp}}
	case p.HasAnswer():
		fields = []field{{narrow: syndrome}}
	}
	switch {
	case kind.Atomic && kind.Response:
		return append(fields, field{wide: &p.Original})
	case kind.Immediate:
		return append(fields, field{narrow: &p.Immediate})
	case kind.Invalidate:
		return append(fields, field{narrow: &p.InvalidatedKey})
	}
	return fields
}

// Transport gives a packet's headers, its payload and the padding. The last packet of an RC request asks for an ACK.
func Transport(p *wire.Packet) []byte {
	kind, opcode, padding, psn := p.Kind(), byte(p.GetOpcode()), -len(p.GetPayload())&3, p.GetPsn()&numberMask
	if p.GetUnreliable() {
		opcode += unreliable
	} else if kind.Last && !kind.Response && !kind.Datagram {
		psn |= ackRequest
	}
	flags := byte(padding << 4)
	if p.GetSolicited() {
		flags |= solicited
	}
	b := big.AppendUint32(big.AppendUint32(big.AppendUint16([]byte{opcode, flags}, defaultPKey),
		p.GetDestinationQp()), psn)
	for _, f := range fieldsOf(p, new(uint32(p.GetAnswer())<<29|p.GetCode()<<24|p.GetMsn())) {
		if f.wide != nil {
			b = big.AppendUint64(b, *f.wide)
		} else {
			b = big.AppendUint32(b, *f.narrow)
		}
	}
	return slices.Concat(b, p.GetPayload(), make([]byte, padding))
}

// Datagram adds the headers of IP and UDP, and the invariant CRC. Both addresses are of one family.
func Datagram(from, to netip.Addr, sourcePort uint16, transport []byte) []byte {
	length := uint16(udpBytes + len(transport) + icrcBytes)
	b := []byte{0x60, 0, 0, 0, byte(length >> 8), byte(length), udp, hopLimit}
	if from.Is4() {
		const dontFragment = 0x40
		b = append(big.AppendUint16([]byte{0x45, 0}, ipv4Bytes+length), 0, 0, dontFragment, 0, hopLimit, udp, 0, 0)
	}
	if b = slices.Concat(b, from.AsSlice(), to.AsSlice()); from.Is4() {
		big.PutUint16(b[10:], checksum(b))
	}
	// RoCE leaves the checksum of UDP 0.
	b = append(big.AppendUint16(big.AppendUint16(big.AppendUint16(b, sourcePort), Port), length), 0, 0)
	b = append(b, transport...)
	return binary.LittleEndian.AppendUint32(b, invariantCRC(b))
}

func checksum(header []byte) uint16 {
	var sum uint32
	for word := range slices.Chunk(header, 2) {
		sum += uint32(big.Uint16(word))
	}
	sum = sum>>16 + sum&0xffff
	return ^uint16(sum + sum>>16)
}

// EtherType gives the two bytes that come before a datagram in its frame.
func EtherType(datagram []byte) []byte {
	if len(datagram) > 0 && ipBytes(datagram) == ipv6Bytes {
		return []byte{0x86, 0xdd}
	}
	return []byte{0x08, 0x00}
}

func ipBytes(datagram []byte) int {
	if datagram[0]>>4 == 6 {
		return ipv6Bytes
	}
	return ipv4Bytes
}

// invariantCRC has ones for what a router may change, and for the link header that InfiniBand would have.
func invariantCRC(datagram []byte) uint32 {
	const linkHeader = 8
	whole := slices.Concat(bytes.Repeat([]byte{0xff}, linkHeader), datagram)
	masked, ip := whole[linkHeader:], ipBytes(datagram)
	variant := []int{1, 8, 10, 11}
	if ip == ipv6Bytes {
		masked[0] |= 0x0f
		variant = []int{1, 2, 3, 7}
	}
	// The checksum of UDP, and the base header's bits for congestion.
	for _, offset := range append(variant, ip+6, ip+7, ip+udpBytes+4) {
		if offset < len(masked) {
			masked[offset] = 0xff
		}
	}
	return crc32.ChecksumIEEE(whole)
}

// What is wrong with a datagram.
var (
	ErrNotRoCE = errors.New("it is not of RoCE v2")
	ErrShort   = errors.New("it is too short for its headers")
	ErrOpcode  = errors.New("its opcode is unknown")
	ErrCRC     = errors.New("its invariant CRC is wrong")
)

// Destination returns the address that a datagram of RoCE is for, or else one that is not valid.
func Destination(datagram []byte) netip.Addr {
	if len(datagram) < ipv4Bytes || len(datagram) < ipBytes(datagram)+udpBytes {
		return netip.Addr{}
	}
	ip, protocol, to := ipBytes(datagram), datagram[9], datagram[16:ipv4Bytes]
	if ip == ipv6Bytes {
		protocol, to = datagram[6], datagram[24:ipv6Bytes]
	}
	if protocol != udp || big.Uint16(datagram[ip+2:]) != Port {
		return netip.Addr{}
	}
	address, _ := netip.AddrFromSlice(to)
	return address
}

// Check reports whether a datagram of RoCE has the right CRC.
func Check(datagram []byte) error {
	if end := len(datagram) - icrcBytes; binary.LittleEndian.Uint32(datagram[end:]) != invariantCRC(datagram[:end]) {
		return ErrCRC
	}
	return nil
}

// Decode returns a packet that shares the datagram's payload. It does not [Check] it.
func Decode(datagram []byte) (*wire.Packet, error) {
	if !Destination(datagram).IsValid() {
		return nil, ErrNotRoCE
	}
	b := datagram[ipBytes(datagram)+udpBytes:]
	if len(b) < BaseBytes+icrcBytes {
		return nil, ErrShort
	}
	p := &wire.Packet{Opcode: wire.Packet_Opcode(b[0]), Solicited: b[1]&solicited != 0,
		DestinationQp: big.Uint32(b[4:]) & numberMask, Psn: big.Uint32(b[8:]) & numberMask}
	if p.Unreliable = b[0]/unreliable == 1; p.GetUnreliable() {
		p.Opcode -= unreliable
	}
	if p.Kind() == (wire.PacketKind{}) {
		return nil, ErrOpcode
	}
	rest, padding, syndrome := b[BaseBytes:len(b)-icrcBytes], int(b[1]>>4&3), uint32(0)
	for _, f := range fieldsOf(p, &syndrome) {
		switch {
		case f.wide != nil && len(rest) >= 8:
			*f.wide, rest = big.Uint64(rest), rest[8:]
		case f.narrow != nil && len(rest) >= 4:
			*f.narrow, rest = big.Uint32(rest), rest[4:]
		default:
			return nil, ErrShort
		}
	}
	if len(rest) < padding {
		return nil, ErrShort
	}
	p.Answer, p.Code, p.Msn = wire.Packet_Answer(syndrome>>29), syndrome>>24&31, syndrome&numberMask
	p.Payload = rest[:len(rest)-padding]
	return p, nil
}

package wire

import (
	"encoding/binary"
	"net/netip"
)

// A RouteHeader is what the first 40 bytes of a datagram's receive say.
type RouteHeader struct {
	// Source and Destination are GIDs.
	Source, Destination               []byte
	HopLimit, TrafficClass, FlowLabel uint32
	// IPv4 has no flow label. OverUDP is true of RoCEv2.
	IPv4, OverUDP bool
	// Length counts the bytes of the packet that follow this header.
	Length uint32
}

// ParseRouteHeader takes a GRH, or an IPv4 header in the last 20 bytes, before which there may be anything. It reports
// false for what is neither.
func ParseRouteHeader(room []byte) (RouteHeader, bool) {
	const roomBytes, ipBytes, udp = 40, 20, 17
	if len(room) != roomBytes {
		return RouteHeader{}, false
	}
	big, ip := binary.BigEndian, room[ipBytes:]
	var sum uint32
	for i := 0; i < ipBytes; i += 2 {
		sum += uint32(big.Uint16(ip[i:]))
		sum = sum&0xffff + sum>>16
	}
	// The bytes of a GID may look like the start of an IPv4 header, but hardly have its checksum too.
	if first := big.Uint32(room); first>>28 == 6 && (ip[0] != 0x45 || sum != 0xffff) {
		return RouteHeader{Source: room[8:24], Destination: room[24:], HopLimit: uint32(room[7]),
			TrafficClass: first >> 20 & 0xff, FlowLabel: first & 0xfffff, OverUDP: room[6] == udp,
			Length: uint32(big.Uint16(room[4:]))}, true
	}
	gid := func(address []byte) []byte { return new(netip.AddrFrom4([4]byte(address)).As16())[:] }
	return RouteHeader{Source: gid(ip[12:]), Destination: gid(ip[16:]), HopLimit: uint32(ip[8]),
		TrafficClass: uint32(ip[1]), IPv4: true, OverUDP: ip[9] == udp,
		Length: uint32(big.Uint16(ip[2:])) - ipBytes}, ip[0] == 0x45
}

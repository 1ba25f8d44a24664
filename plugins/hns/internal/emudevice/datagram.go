package emudevice

import (
	"encoding/binary"
	"net/netip"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/nic"
)

const gidBytes = 16

// A gid is an entry of the table that the driver fills from the interface's addresses.
type gid struct {
	address netip.Addr
	version uint32
}

// The versions of a GID.
const roceV1, overIPv4 = 0, 1

var gidVersion, gidIndex = field{129, 128}, field{71, 64}

func addressOf(bytes []byte) netip.Addr { return netip.AddrFrom16([gidBytes]byte(bytes)) }

// setGID removes one by giving it the address 0.
func (d *device) setGID(c command) result {
	if len(c.bodies) < 2 {
		return badParameter
	}
	d.gids[gidIndex.get(c.bodies[1])] = gid{addressOf(c.bodies[0]), gidVersion.get(c.bodies[0])}
	return succeeded
}

// route gives the NIC's number for a destination. That of another port is one that no QP has.
func (d *device) route(destination []byte, number uint32) uint32 {
	for _, own := range d.gids {
		if own.address == addressOf(destination) && !own.address.IsUnspecified() {
			return number
		}
	}
	return 0
}

var (
	datagramQKey, datagramQP      = word(6), field{247, 224}
	datagramHopLimit, datagramGID = field{279, 272}, field{375, 368}
	datagramClass, datagramFlow   = field{287, 280}, field{307, 288}
	datagramInlineLength          = field{47, 32}
	datagramInlineBytes           = []int{6, 7, 15, 16, 17, 18, 20, 21}
)

const datagramPeerGID = 48

// decodeDatagram finds all gather entries among the extra ones. Up to 8 inline bytes take the places of fields that
// they leave unused.
func (q *qp) decodeDatagram(send *nic.Send, wqe []byte) error {
	length, room := wqeLength.get(wqe), make([]byte, len(datagramInlineBytes))
	for i, at := range datagramInlineBytes {
		room[i] = wqe[at]
	}
	if wqeIsInline.is(wqe) {
		length = datagramInlineLength.get(wqe)
	}
	send.DestinationQP, send.QKey = q.route(wqe[datagramPeerGID:], datagramQP.get(wqe)), datagramQKey.get(wqe)
	send.RouteHeader = routeHeader(q.gids[datagramGID.get(wqe)], wqe, length)
	return q.decodeData(send, wqe, room, length, 0)
}

// routeHeader is what tells a receiver whom to answer: a GRH, or an IP header at the end of as many bytes.
func routeHeader(source gid, wqe []byte, length uint32) []byte {
	// The transport headers and the CRC, and what UDP adds.
	const transportBytes, udpBytes, udp, baseTransport = 24, 8, 17, 0x1b
	big, from, to := binary.BigEndian, source.address.As16(), wqe[datagramPeerGID:]
	class, hops, next := datagramClass.get(wqe), byte(datagramHopLimit.get(wqe)), byte(baseTransport)
	length = (length+3)&^3 + transportBytes
	if source.version != roceV1 {
		length, next = length+udpBytes, udp
	}
	if source.version != overIPv4 {
		head := big.AppendUint16(big.AppendUint32(nil, 6<<28|class<<20|datagramFlow.get(wqe)), uint16(length))
		return slices.Concat(head, []byte{next, hops}, from[:], to)
	}
	const ipBytes, dontFragment, checksumAt = 20, 0x40, 10
	header := slices.Concat(big.AppendUint16([]byte{0x45, byte(class)}, uint16(length+ipBytes)),
		[]byte{0, 0, dontFragment, 0, hops, next, 0, 0}, from[12:], to[12:])
	var sum uint32
	for pair := range slices.Chunk(header, 2) {
		sum += uint32(big.Uint16(pair))
		sum = sum&0xffff + sum>>16
	}
	big.PutUint16(header[checksumAt:], ^uint16(sum))
	return append(make([]byte, ipBytes), header...)
}

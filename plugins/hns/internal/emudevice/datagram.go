package emudevice

import (
	"net/netip"

	"github.com/rdmacheck/rdmacheck/harness/wire"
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
	source := q.gids[datagramGID.get(wqe)]
	send.RouteHeader = nic.Header{OverUDP: source.version != roceV1, Source: source.address,
		Destination: addressOf(wqe[datagramPeerGID:]), Route: &wire.Route{HopLimit: datagramHopLimit.get(wqe),
			TrafficClass: datagramClass.get(wqe), FlowLabel: datagramFlow.get(wqe)}}.For(length)
	return q.decodeData(send, wqe, room, length, 0)
}

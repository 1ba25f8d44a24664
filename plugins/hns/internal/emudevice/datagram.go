package emudevice

import (
	"errors"

	"github.com/rdmacheck/rdmacheck/internal/nic"
)

var (
	datagramPD, datagramQKey, datagramQP = field{119, 96}, word(6), field{247, 224}
	datagramLevel                        = field{311, 308}
	datagramPath                         = path{
		source: field{375, 368}, hopLimit: field{279, 272}, class: field{287, 280}, flow: field{307, 288},
		level: datagramLevel, udpPort: field{191, 176}, vlan: field{271, 256}, mac: macAt(10), destination: 48,
	}
	datagramInlineLength = field{47, 32}
	datagramInlineBytes  = []int{6, 7, 15, 16, 17, 18, 20, 21}

	datagramChecked = covering(wqeBytes, wqeHead, wqeLength, wqeImmediate, datagramPD, wqeSegments, wqeFirstExtra,
		wqeIsInlineInExtras, field{175, 160}, datagramQKey, datagramQP, datagramPath)
)

// errForeignAddress blames no driver, since the library leaves that check to the device.
var errForeignAddress = errors.New("the address handle is of another PD")

// decodeDatagram finds all gather entries among the extra ones. Up to 8 inline bytes take the places of fields that
// they leave unused.
func (q *qp) decodeDatagram(send *nic.Send, wqe []byte) error {
	if datagramPD.get(wqe) != q.onNIC.PD {
		return errForeignAddress
	}
	length, room := wqeLength.get(wqe), make([]byte, len(datagramInlineBytes))
	for i, at := range datagramInlineBytes {
		room[i] = wqe[at]
	}
	if wqeIsInline.is(wqe) {
		length = datagramInlineLength.get(wqe)
	}
	q.checkPath(sendName, datagramPath, wqe)
	send.DestinationQP, send.QKey = q.route(datagramPath, wqe, datagramQP.get(wqe)), datagramQKey.get(wqe)
	source, address := q.gids[datagramPath.source.get(wqe)], q.address(datagramPath, wqe)
	send.ServiceLevel = address.GetServiceLevel()
	send.RouteHeader = nic.Header{OverUDP: source.version != roceV1, Source: source.address,
		Destination: addressOf(address.GetGid()), Route: address.GetRoute()}.For(length)
	return q.decodeData(send, wqe, room, length, 0)
}

// versionOf tells which kind of GID a route header was sent from.
func versionOf(header []byte) uint32 {
	const overIPv6, nextHeader, udp = 2, 6, 17
	switch {
	case header[0] == 0:
		return overIPv4
	case header[nextHeader] == udp:
		return overIPv6
	}
	return roceV1
}

package emudevice

import (
	"bytes"
	"net/netip"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// Where a QP's context has its paths, and where a path has these addresses.
const primaryPath, alternatePath, pathGID, pathMAC = 24, 68, 16, 38

var (
	pathPKey, pathPort, pathTimeout = field{0x10, 16}, field{0x128, 8}, field{0x40, 5}
	pathIsGlobal, pathLID           = field{0x28, 1}, field{0x30, 16}
	pathSource, pathRate, pathHops  = field{0x48, 8}, field{0x54, 4}, field{0x58, 8}
	pathClass, pathFlow             = field{0x64, 8}, field{0x6c, 20}
	pathDSCP, pathUDPPort           = field{0x10a, 6}, field{0x110, 16}
	pathPriority, pathLevel         = field{0x121, 3}, field{0x124, 4}

	// The port has one LID, so the bits that choose among its LIDs count for nothing.
	pathLIDBits = field{0x29, 7}

	pathAddress = slices.Concat(run(pathGID, gidBytes), []field{{8 * pathMAC, 16}, {8*pathMAC + 16, 32}, pathIsGlobal,
		pathLID, pathLIDBits, pathSource, pathRate, pathHops, pathClass, pathFlow, pathDSCP, pathUDPPort, pathPriority,
		pathLevel})
)

// The address of a datagram. On Ethernet its LID is the UDP source port.
const datagramBytes, datagramMAC, datagramGID = 48, 20, 32

var (
	datagramQKey, datagramIsLong, datagramQP = field{0x00, 32}, field{0x40, 1}, field{0x48, 24}
	datagramRate, datagramLevel              = field{0x60, 4}, field{0x64, 4}
	datagramLIDBits, datagramLID             = field{0x69, 7}, field{0x70, 16}
	datagramClass, datagramHops              = field{0xd0, 8}, field{0xd8, 8}
	datagramIsGlobal                         = field{0xe1, 1}
	datagramSource, datagramFlow             = field{0xe4, 8}, field{0xec, 20}

	datagramChecked = maskOf(datagramBytes, run(datagramMAC, 8), run(datagramGID, gidBytes), []field{datagramQKey,
		datagramIsLong, datagramQP, datagramRate, datagramLevel, datagramLIDBits, datagramLID, datagramIsGlobal,
		datagramSource, datagramFlow})
)

// An address has no route unless its packets have a route header.
type address struct {
	*wire.Address
	mac []byte
}

// rateOf gives the verbs' code for a limit on the rate.
func rateOf(code uint32) uint32 {
	const offset = 5
	return max(code, offset) - offset
}

func (d *device) pathOf(path []byte) address {
	to := &wire.Address{Lid: pathLID.get(path), ServiceLevel: pathLevel.get(path), Port: pathPort.get(path),
		StaticRate: rateOf(pathRate.get(path)), Gid: slices.Clone(path[pathGID:][:gidBytes])}
	if d.roce {
		to.ServiceLevel = pathPriority.get(path)
	}
	if d.roce || pathIsGlobal.is(path) {
		to.Route = &wire.Route{HopLimit: pathHops.get(path), TrafficClass: pathClass.get(path),
			FlowLabel: pathFlow.get(path), SourceGidIndex: new(pathSource.get(path))}
	}
	return address{to, path[pathMAC:][:macBytes]}
}

// firstUDPPort is the lowest that RoCEv2 sends from.
const firstUDPPort = 0xc000

// checkPath compares what a path of RoCEv2 has besides the verbs' attributes.
func (d *device) checkPath(path []byte) error {
	if !d.sourceOf(pathSource.get(path)).overUDP {
		return nil
	}
	if class, dscp := pathClass.get(path), pathDSCP.get(path); dscp != class>>2 {
		return emulated.Malformedf("its DSCP is %#x, and its traffic class %#x", dscp, class)
	}
	return checkUDPPort(pathUDPPort.get(path))
}

func checkUDPPort(port uint32) error {
	if port < firstUDPPort {
		return emulated.Malformedf("its UDP source port is %d", port)
	}
	return nil
}

func (q *qp) decodeDatagram(send *nic.Send, body *segments) (header *nic.Header) {
	vector := make([]byte, datagramBytes)
	copy(vector, body.next(segmentBytes))
	if datagramIsLong.is(vector) {
		copy(vector[segmentBytes:], body.next(datagramBytes-segmentBytes))
	}
	q.Account("the address of a datagram", vector, datagramChecked)
	to := address{&wire.Address{Lid: datagramLID.get(vector), Gid: vector[datagramGID:]},
		vector[datagramMAC:][:macBytes]}
	send.QKey, send.ServiceLevel = datagramQKey.get(vector), datagramLevel.get(vector)
	send.DestinationQP = q.route(to, datagramQP.get(vector))
	if !q.roce && !datagramIsGlobal.is(vector) {
		return nil
	}
	const firstGroupLID = 0xc000
	from, gid := q.sourceOf(datagramSource.get(vector)), netip.AddrFrom16([gidBytes]byte(to.Gid))
	if gid.Unmap().IsMulticast() && (q.roce || to.Lid >= firstGroupLID) {
		send.Group = to.Gid
	}
	if q.roce {
		send.ServiceLevel = from.headerKind()
	}
	if from.overUDP && body.err == nil {
		body.err = checkUDPPort(to.Lid)
	}
	return &nic.Header{OverUDP: from.overUDP, Source: from.gid, Destination: gid, Route: &wire.Route{
		HopLimit: datagramHops.get(vector), TrafficClass: datagramClass.get(vector),
		FlowLabel: datagramFlow.get(vector)}}
}

// managementQP is what others call the QP of the general services, whatever its number is.
const managementQP = 1

// route gives the NIC's number for a destination. That of another port is one that no QP has.
func (d *device) route(to address, number uint32) uint32 {
	switch {
	case !d.isOwn(to):
		return 0
	case number == managementQP && d.gsi != nil:
		return d.gsi.Number()
	}
	return number
}

func (d *device) isOwn(to address) bool {
	if !d.roce {
		return to.Lid == lid
	}
	return slices.ContainsFunc(d.sources[:], func(own source) bool {
		return bytes.Equal(own.gid.AsSlice(), to.Gid) && bytes.Equal(own.mac[:], to.mac)
	})
}

func (d *device) numberOnWire(number uint32) uint32 {
	if d.gsi != nil && number == d.gsi.Number() {
		return managementQP
	}
	return number
}

const logMaxGroups, maxMembers = 6, 16

// attach takes a QP that is a member already.
func (q *qp) attach(c call) error {
	group := c.in[bare:][:gidBytes]
	if q.onNIC.Type != wire.QpType_UD || q.Abandoned || !capMembers.is(q.offered[generalCapabilities]) {
		return badParameter
	}
	q.onNIC.Leave(group)
	if members := q.NIC.Members(group); members == maxMembers || members == 0 && q.NIC.Groups() == 1<<logMaxGroups {
		return limitExceeded
	}
	q.onNIC.Join(group)
	return nil
}

func (q *qp) detach(c call) error {
	if !q.onNIC.Leave(c.in[bare:][:gidBytes]) {
		return badParameter
	}
	return nil
}

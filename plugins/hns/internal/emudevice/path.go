package emudevice

import (
	"net/netip"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const gidBytes, ecnBits = 16, 2

// A gid is an entry of the table that the driver fills from the interface's addresses.
type gid struct {
	address netip.Addr
	version uint32
	// mac and vlan are in a HIP09's entry alone.
	mac  uint64
	vlan uint32
}

// The versions of a GID.
const roceV1, overIPv4 = 0, 1

var (
	gidVersion, gidVLAN, gidIndex, gidMAC = field{129, 128}, field{155, 144}, field{71, 64}, macAt(0)
	hip08GIDIndex, hip08GIDVersion        = field{7, 0}, field{161, 160}
)

func macAt(index uint) wideField {
	return wideField{word(index), field{32*index + 47, 32*index + 32}, 0}
}

func addressOf(bytes []byte) netip.Addr { return netip.AddrFrom16([gidBytes]byte(bytes)) }

// setGID removes one by giving it the address 0.
func (d *device) setGID(c command) result {
	switch first := c.bodies[0]; {
	case d.isHIP08:
		d.gids[hip08GIDIndex.get(first)] = gid{address: addressOf(first[4:]), version: hip08GIDVersion.get(first)}
	case len(c.bodies) < 2:
		return badParameter
	default:
		d.gids[gidIndex.get(c.bodies[1])] = gid{addressOf(first), gidVersion.get(first), gidMAC.get(c.bodies[1]),
			gidVLAN.get(first)}
	}
	return succeeded
}

// A path names the fields in which a context or a request says where its packets go.
type path struct {
	source, hopLimit, class, flow, level, udpPort, vlan field
	mac                                                 wideField
	// destination is the offset of a GID.
	destination int
}

func (p path) cover(mask []byte) {
	for _, each := range []part{p.source, p.hopLimit, p.class, p.flow, p.level, p.udpPort, p.vlan, p.mac} {
		each.cover(mask)
	}
	for i := range gidBytes {
		mask[p.destination+i] = 0xff
	}
}

// address decodes a path. Over UDP, its class is only the DSCP, and silicon adds the two bits of ECN.
func (d *device) address(p path, structure []byte) *wire.Address {
	destination, class := addressOf(structure[p.destination:]), p.class.get(structure)
	if d.gids[p.source.get(structure)].version != roceV1 {
		class = class << ecnBits & 0xff
	}
	return &wire.Address{Gid: destination.AsSlice(), ServiceLevel: p.level.get(structure), Route: &wire.Route{
		HopLimit: p.hopLimit.get(structure), TrafficClass: class, FlowLabel: p.flow.get(structure),
		SourceGidIndex: new(p.source.get(structure)),
	}}
}

// own finds the entry that has a path's destination.
func (d *device) own(p path, structure []byte) (gid, bool) {
	for _, own := range d.gids {
		if own.address == addressOf(structure[p.destination:]) && !own.address.IsUnspecified() {
			return own, true
		}
	}
	return gid{}, false
}

// route gives the NIC's number for a destination. That of another port is one that no QP has.
func (d *device) route(p path, structure []byte, number uint32) uint32 {
	if _, isOwn := d.own(p, structure); !isOwn {
		return 0
	}
	return number
}

// checkPath is for the headers below the GIDs, which the NIC does not have.
func (d *device) checkPath(subject string, p path, structure []byte) {
	const firstUDPPort = 0xc000
	source := d.gids[p.source.get(structure)]
	if port := p.udpPort.get(structure); source.version != roceV1 && port < firstUDPPort {
		d.Remarkf(subject+" has a UDP port that is not for RoCE", "%#x", port)
	}
	if class := p.class.get(structure); source.version != roceV1 && class<<ecnBits > 0xff {
		d.Remarkf(subject+" has a DSCP that is too large", "%#x", class)
	}
	if own, isOwn := d.own(p, structure); isOwn && own.address == source.address && !d.macChanges {
		if d.isHIP08 {
			source.mac = d.mac
		}
		if mac := p.mac.get(structure); mac != source.mac {
			d.Remarkf(subject+" has the port's own GID with another MAC", "%#x, for %#x", mac, source.mac)
		}
	}
	if p == qpPath && !d.isHIP08 && source.address.IsValid() && !source.address.IsUnspecified() {
		d.agree(subject, "VLAN", p.vlan.get(structure), source.vlan)
	}
}

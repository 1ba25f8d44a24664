package emudevice

import (
	"net/netip"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The port is alone in its subnet.
const (
	mtu  = 4096
	lid  = 1
	guid = 0x0200_00ff_fe00_0001

	defaultPartition = 0xffff

	portContextBytes, gidBytes, pkeyBytes = 512, 16, 4
	macBytes, gidEntries                  = 6, 16
)

var (
	portPhysicalState, portState, portVirtualState = field{0x110, 4}, field{0x118, 4}, field{0x11c, 4}
	portSystemGUID, portGUID, portNodeGUID         = wideField{0x140}, wideField{0x180}, wideField{0x1c0}
	portFlags, portFlagsChosen                     = field{0x200, 32}, field{0x220, 32}
	portLID, portManagerLID                        = field{0x300, 16}, field{0x320, 16}

	tableIndex, gidCount = field{0x70, 16}, field{0x60, 16}
)

// hasConnectionManager is the one flag of the port that a driver may set.
const hasConnectionManager = 1 << 16

func (d *device) queryPort(c call) error {
	const polling, linkUp, down, active = 2, 5, 1, 4
	physical, state := uint32(polling), uint32(down)
	if d.HasCarrier() {
		physical, state = linkUp, active
	}
	context := values{
		portPhysicalState: physical, portState: state, portVirtualState: state, portLID: lid, portManagerLID: lid,
		portFlags: d.portFlags, portFlagsChosen: hasConnectionManager,
	}.writeTo(c.out[bare:])
	for _, f := range []wideField{portSystemGUID, portGUID, portNodeGUID} {
		f.set(context, guid)
	}
	return nil
}

func (d *device) modifyPort(c call) error {
	context := c.in[bare:]
	chosen := portFlagsChosen.get(context) & hasConnectionManager
	d.portFlags = d.portFlags&^chosen | portFlags.get(context)&chosen
	return nil
}

// A source is one of the port's GIDs.
type source struct {
	gid     netip.Addr
	mac     [macBytes]byte
	overUDP bool
}

// sourceOf gives zeros for an empty entry.
func (d *device) sourceOf(index uint32) source {
	const linkLocal = 0xfe80 << 48
	switch {
	case d.roce && index < gidEntries:
		return d.sources[index]
	case d.roce || index > 0:
		return source{}
	}
	return source{gid: netip.AddrFrom16([gidBytes]byte(big.AppendUint64(big.AppendUint64(nil, linkLocal), guid)))}
}

// queryGID and queryPKey have tables whose entries past the first are empty.
func (d *device) queryGID(c call) error {
	gidCount.set(c.out, 1)
	copy(c.out[bare:], d.sourceOf(tableIndex.get(c.in)).gid.AsSlice())
	return nil
}

func (*device) queryPKey(c call) error {
	if tableIndex.get(c.in) == 0 {
		big.PutUint32(c.out[bare:], defaultPartition)
	}
	return nil
}

// answerMAD knows the one that the driver sends as it loads.
func (*device) answerMAD(c call) error {
	const extendedPortInfo, response, unsupportedAttribute = 0xff90, 0x81, 0x0c
	method, outcome, attribute := field{0x18, 8}, field{0x20, 16}, field{0x80, 16}
	if id := attribute.get(c.in[bare:]); id != extendedPortInfo {
		return emulated.Unmodelledf("for the attribute %#x", id)
	}
	copy(c.out[bare:], c.in[bare:])
	values{method: response, outcome: unsupportedAttribute}.writeTo(c.out[bare:])
	return nil
}

const hostEndianness, nodeDescription = 0x7004, 0x6001

// registers has what each of the others reads as.
var registers = map[uint32]values{
	timeoutsRegister: timeouts(),

	0x5003: {{0x20, 16}: mtu, {0x60, 16}: mtu},         // The largest MTU, and the one in use.
	0x5004: {{0x140, 16}: 1 << 2, {0x150, 16}: 1 << 5}, // Four lanes of EDR.
	0x5008: {},                                         // The counts of the link's errors.
	0x500f: {{0x3c, 4}: 1},                             // One virtual lane.
}

func (d *device) accessRegister(c call) error {
	const longest = 64
	id, reads := field{0x50, 16}.get(c.in), c.modifier() == 1
	contents := make([]byte, longest)
	switch {
	case (id == hostEndianness || id == nodeDescription) && !reads:
	case id == nodeDescription:
		copy(contents, "rdmacheck's emulated ConnectX")
	case d.roce && d.accessEthernetRegister(id, c.in[bare:], contents, reads):
	case registers[id] != nil && reads:
		registers[id].writeTo(contents)
	default:
		return emulated.Unmodelledf("for the register %#x", id)
	}
	copy(c.out[bare:], contents)
	return nil
}

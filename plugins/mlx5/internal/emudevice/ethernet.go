package emudevice

import (
	"cmp"
	"net/netip"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// The driver takes the GIDs of RoCE from its network interface. No frame ever arrives there, so
// all that would receive or steer one is only a number.

const macAddress = 0x0200_0000_0001

// The kinds of capability that only Ethernet has.
const offloadCapabilities, roceCapabilities, steeringCapabilities = 1, 4, 7

// addEthernet offers what the driver demands of a port before it makes an interface.
func addEthernet(offered map[uint16][]byte) {
	const ethernet, bothFamilies, bothVersions, rocePort = 1, 0b110, 0b101, 4791
	values{
		capVirtualPort: 0, {0x1b6, 2}: ethernet,
		{0x21c, 1}: 1, {0x21d, 1}: 1, {0x1a6, 1}: 1, // Offloads, RoCE, steering.
		{0x3db, 5}: logMaxDepth, {0x393, 5}: 3, // The sizes of a queue, and of a table of them: at most 8 channels.
		{0x3f3, 5}: 8, {0x3fb, 5}: 8, // Those of the lists of multicast and other addresses.
		capMaxSendBytes: 16 * blockBytes,
	}.writeTo(offered[generalCapabilities])
	for kind, fields := range map[uint16]values{
		// Checksums, VLANs, a switch for loopback, segmentation, no inline headers, and the table of queues.
		offloadCapabilities: {{0x00, 1}: 1, {0x01, 1}: 1, {0x08, 1}: 1, {0x0b, 5}: 16, {0x12, 2}: 2, {0x14, 4}: 8},
		roceCapabilities: {{0x8c, 4}: bothFamilies, {0x98, 8}: bothVersions, {0xb0, 16}: rocePort,
			{0xc0, 16}: 0xffff, {0xd0, 16}: firstUDPPort, {0xf0, 16}: gidEntries},
		// Tables for what is received, and their sizes and levels.
		steeringCapabilities: {{0x200, 1}: 1, {0x222, 6}: 24, {0x238, 8}: 0xff},
	} {
		offered[kind] = fields.writeTo(make([]byte, capabilityBytes))
	}
}

func numbering(name string) command {
	return command{name, create, noKind, bare, bare, func(d *device, c call) error {
		d.newNumber(c)
		return nil
	}}
}

func (d *device) newNumber(c call) uint32 {
	d.lastNumber++
	objectNumber.set(c.out, d.lastNumber)
	return d.lastNumber
}

func accepting(name string) command { return command{name, other, noKind, 8, 8, acknowledge} }

const sourceOffset, sourceBytes = 16, 32

var ethernetCommands = map[uint32]command{
	0x750: {"QUERY_VPORT_STATE", query, noKind, bare, bare, func(d *device, c call) error {
		const up = 1
		values{{0x78, 4}: up, {0x7c, 4}: emulated.Bit(d.HasCarrier())}.writeTo(c.out)
		return nil
	}},
	0x754: {"QUERY_NIC_VPORT_CONTEXT", query, noKind, bare, full, (*device).queryInterface},
	0x761: {"SET_ROCE_ADDRESS", modify, noKind, sourceOffset + sourceBytes, bare, (*device).setSource},

	0x908: {"CREATE_RQ", create, noKind, full, bare, (*device).createRQ},
	0x909: {"MODIFY_RQ", modify, noKind, full, bare, onRQ((*queueState).modify)},
	0x90a: {"DESTROY_RQ", destroy, noKind, bare, bare, (*device).destroyRQ},
	0x90b: {"QUERY_RQ", query, noKind, bare, full, onRQ((*queueState).query)},

	0x751: accepting("MODIFY_VPORT_STATE"), 0x755: accepting("MODIFY_NIC_VPORT_CONTEXT"),
	0x816: numbering("ALLOC_TRANSPORT_DOMAIN"), 0x817: accepting("DEALLOC_TRANSPORT_DOMAIN"),
	0x900: numbering("CREATE_TIR"), 0x901: accepting("MODIFY_TIR"), 0x902: accepting("DESTROY_TIR"),
	0x912: numbering("CREATE_TIS"), 0x914: accepting("DESTROY_TIS"),
	0x916: numbering("CREATE_RQT"), 0x917: accepting("MODIFY_RQT"), 0x918: accepting("DESTROY_RQT"),
	0x930: numbering("CREATE_FLOW_TABLE"), 0x931: accepting("DESTROY_FLOW_TABLE"),
	0x92f: accepting("SET_FLOW_TABLE_ROOT"), 0x93c: accepting("MODIFY_FLOW_TABLE"),
	0x933: numbering("CREATE_FLOW_GROUP"), 0x934: accepting("DESTROY_FLOW_GROUP"),
	0x936: accepting("SET_FLOW_TABLE_ENTRY"), 0x938: accepting("DELETE_FLOW_TABLE_ENTRY"),
}

// A queueState is that of an SQ or an RQ, from which the driver works out that of a raw packet QP.
type queueState struct{ state uint32 }

func (s *queueState) modify(c call) error {
	s.state = rmpState.get(c.in[rmpOffset:])
	return nil
}

func (s *queueState) query(c call) error {
	rmpState.set(c.out[rmpOffset:], s.state)
	return nil
}

func (d *device) createRQ(c call) error {
	const most = 1 << 12
	if len(d.receiveQueues) == most {
		return noResources
	}
	q := &queueState{}
	d.receiveQueues[d.newNumber(c)] = q
	return q.modify(c)
}

func onRQ(run func(*queueState, call) error) func(*device, call) error {
	return func(d *device, c call) error {
		if q := d.receiveQueues[c.number()]; q != nil {
			return run(q, c)
		}
		return badResource.because(emulated.Violationf("names an unknown RQ", "number %d", c.number()))
	}
}

func (d *device) destroyRQ(c call) error {
	defer delete(d.receiveQueues, c.number())
	return onRQ(func(*queueState, call) error { return nil })(d, c)
}

// queryInterface has no MTU, so the driver asks the port for that.
func (*device) queryInterface(c call) error {
	context := c.out[contextOffset:]
	wideField{0x7a0}.set(context, macAddress)
	for _, f := range []wideField{portSystemGUID, portGUID, portNodeGUID} {
		f.set(context, guid)
	}
	return nil
}

var sourceIndex, sourceFamily, sourceVersion = field{0x40, 16}, field{0xd4, 4}, field{0xd8, 8}

func (d *device) setSource(c call) error {
	const macOffset, version2, ipv6 = 18, 2, 1
	index, entry := sourceIndex.get(c.in), c.in[sourceOffset:]
	s := source{netip.AddrFrom16([gidBytes]byte(entry)), [macBytes]byte(entry[macOffset:]),
		sourceVersion.get(entry) == version2}
	switch {
	case index >= gidEntries:
		return emulated.Malformedf("it sets GID %d of %d", index, gidEntries)
	case s.gid.IsUnspecified():
		s = source{}
	case s.overUDP && s.gid.Is4In6() == (sourceFamily.get(entry) == ipv6):
		return emulated.Malformedf("%s is not of the family %d", s.gid, sourceFamily.get(entry))
	}
	d.sources[index] = s
	return nil
}

// headerKind is what a CQE has in place of a service level on Ethernet.
func (s source) headerKind() uint32 {
	const grh, ipv6, ipv4 = 0, 1, 2
	switch {
	case !s.overUDP:
		return grh
	case s.gid.Is4In6():
		return ipv4
	}
	return ipv6
}

// accessEthernetRegister knows those that the interface needs. It keeps what is written to the MTU.
func (d *device) accessEthernetRegister(id uint32, given, contents []byte, reads bool) bool {
	const mtuRegister, speeds, status, pause = 0x5003, 0x5004, 0x5006, 0x5007
	const largestFrame, usualFrame, hundredGigabits = 10000, 1522, 1 << 20
	wanted := field{0x40, 16}
	switch id {
	case mtuRegister:
		if !reads && len(given) >= bare {
			d.frameBytes = wanted.get(given)
		}
		now := cmp.Or(d.frameBytes, usualFrame)
		values{{0x20, 16}: largestFrame, wanted: now, {0x60, 16}: now}.writeTo(contents)
	case speeds:
		values{{0x60, 32}: hundredGigabits, {0xc0, 32}: hundredGigabits, {0x120, 32}: hundredGigabits}.writeTo(contents)
	case status, pause:
	default:
		return false
	}
	return true
}

package emudevice

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A page fault names a request, whose entries the driver reads for itself, or the target of a remote access.
var (
	faultIsRemote, faultBytesDone = field{0x18, 8}, field{0x100, 32}
	faultType, faultQP            = field{0x1c0, 8}, field{0x1c8, 24}
	faultIndex, faultToken        = field{0x130, 16}, field{0x160, 32}
	faultKey, faultLength         = field{0x120, 32}, field{0x160, 32}
	faultAddress                  = wideField{0x180}

	resumeDenies, resumeType, resumeToken = field{0x40, 1}, field{0x45, 3}, field{0x68, 24}
)

// The bits of a fault's type.
const byRequester, forWriting, byRemoteAccess = 1, 2, 4

// raiseFault gives the QP's number as the token, which the driver hands back.
func (q *qp) raiseFault(fault nic.Fault) bool {
	switch transport := q.onNIC.Type; {
	case transport == wire.QpType_XRC_SEND, transport == wire.QpType_XRC_RECV:
		q.Lack("a page fault of an XRC QP")
		return false
	case transport == wire.QpType_UC:
		return false
	case !fault.Requester && fault.Remote == nil && q.onNIC.SRQ != nil:
		q.Lack("a page fault in a receive of an SRQ")
		return false
	case q.eqFor(faultEvent) == nil:
		q.Note("a request", errNoFaults)
		return false
	}
	kind := emulated.Bit(fault.Requester)*byRequester | emulated.Bit(fault.Writes)*forWriting
	event := values{faultBytesDone: uint32(fault.Done), faultQP: q.Number()}
	if target := fault.Remote; target != nil {
		kind |= byRemoteAccess
		halves := faultAddress.halves()
		event[faultIsRemote], event[faultKey], event[faultLength] = 1, target.Key, target.Length
		event[halves[0]], event[halves[1]] = uint32(target.Address>>32), uint32(target.Address)
	} else {
		event[faultIndex], event[faultToken] = uint32(emulated.TagOf(fault.ID).Index), q.Number()
	}
	event[faultType] = kind
	q.raise(faultEvent, event)
	return true
}

var errNoFaults = emulated.Violation{What: "has a page that is not present", Detail: "and no EQ takes page faults"}

// resume blames nobody for a QP that has gone, since a fault may outlive it.
func (d *device) resume(c call) error {
	if token := resumeToken.get(c.in); token != c.number() {
		return emulated.Violationf("has another token than its fault", "%d, for QP %d", token, c.number())
	}
	if q := qps.Lookup(d.Device, c.number()); q != nil {
		q.onNIC.Resume(resumeType.get(c.in)&byRequester != 0, resumeDenies.is(c.in))
	}
	return nil
}

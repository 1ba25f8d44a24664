package harness

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// QKey is the key of every UD QP that a [Path] brings up.
const QKey = 0x11111111

// RNRForever is the retry count that never gives up on a receiver that is not ready.
const RNRForever = ops.RNRForever

// A Path has what it takes to bring up a QP. Both ends of a connection use the same.
type Path struct {
	Type    wire.QpType
	Address *wire.Address
	// MTU is in bytes.
	MTU uint32
	// PSN is the first packet sequence number, in both directions.
	PSN uint32
	// RNRRetry is how often an RC sender retries a receiver that is not ready.
	RNRRetry uint32
	// RNRTimer is the code of the wait that a receiver which is not ready asks for. 0 stands for 14, which is 1.28 ms.
	RNRTimer uint32
	// AckTimeout is 4.096 µs times 2 to this power.
	AckTimeout uint32
	// Reads is how many reads and atomics may be outstanding in each direction. 0 stands for 1.
	Reads uint32
	// NoAtomics leaves out the right to them, which a driver may refuse on a device that has none.
	NoAtomics bool
}

// Path returns a path from the device's port to itself, with a random first PSN. On
// an iWARP device, it ends the spec as unsupported.
func (l *Lab) Path(transport wire.QpType) Path {
	device := l.Device()
	if device.GetIwarp() {
		l.session().NotRun(report.Unsupported, "an iWARP device connects only through rdma_cm, and not by hand")
	}
	path := NewPath(device, transport)
	path.PSN = l.Rand().Uint32N(ops.PSNs)
	return path
}

// NewPath returns a path from a device's port to itself, which asks for nothing that the device lacks.
func NewPath(device *wire.Device, transport wire.QpType) Path {
	return Path{Type: transport, Address: device.GetAddress(), MTU: device.GetMtu(), RNRRetry: RNRForever,
		AckTimeout: ops.AmpleAckTimeout, NoAtomics: !device.Advertises(wire.FeatureAtomics)}
}

// Connect returns the ops that take a QP from RESET through INIT and RTR to RTS.
// A UD QP has no use for peer.
func (p Path) Connect(qp, peer wire.Handle) []*wire.Op {
	const retries, rnrTimer = 7, 14
	init := &wire.ModifyQp{State: wire.QpState_INIT, PkeyIndex: new(uint32(0))}
	rtr := &wire.ModifyQp{State: wire.QpState_RTR}
	rts := &wire.ModifyQp{State: wire.QpState_RTS, SendPsn: &p.PSN}
	if p.Type == wire.QpType_UD {
		init.Qkey = new(uint32(QKey))
	} else {
		init.Access = new(FullAccess)
		if p.NoAtomics {
			*init.Access &^= uint32(wire.Access_REMOTE_ATOMIC)
		}
		rtr.Address, rtr.Peer, rtr.Mtu, rtr.RecvPsn = p.Address, wire.QP(peer), &p.MTU, &p.PSN
	}
	reads := max(p.Reads, 1)
	if p.Type == wire.QpType_RC || p.Type == wire.QpType_XRC_RECV {
		rtr.MaxDestRdAtomic, rtr.MinRnrTimer, rts.Timeout = &reads, new(cmp.Or(p.RNRTimer, rnrTimer)), &p.AckTimeout
	}
	if p.Type == wire.QpType_RC || p.Type == wire.QpType_XRC_SEND {
		rts.MaxRdAtomic, rts.Timeout = &reads, &p.AckTimeout
		rts.RetryCount, rts.RnrRetry = new(uint32(retries)), &p.RNRRetry
	}
	return []*wire.Op{wire.On(qp, init), wire.On(qp, rtr), wire.On(qp, rts)}
}

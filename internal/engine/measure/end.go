package measure

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const kibibyte = 1 << 10

// An end is a device context with a PD, on one side of a trial's connections.
type end struct {
	trial       *trial
	process     string
	device      *wire.Device
	context, pd wire.Handle
}

// open opens an end on the target. The pool may be nil.
func (t *trial) open(pool *wire.DcaPool) end { return t.openIn(lab.Main, t.study.device, pool) }

// openReceiving opens one on the peer, if there is a peer.
func (t *trial) openReceiving() end {
	if !t.study.hasPeer {
		return t.open(nil)
	}
	return t.openIn(lab.Far, t.study.receiving, nil)
}

func (t *trial) openIn(process string, device *wire.Device, pool *wire.DcaPool) end {
	e := end{trial: t, process: process, device: device}
	e.context, _ = e.create(&wire.Open{Device: device.GetName(), Dca: pool})
	e.pd, _ = e.create(&wire.AllocPd{Context: e.context})
	return e
}

func (e end) run(batch ...*wire.Op) []*wire.Result { return e.trial.run(e.process, batch...) }

func (e end) create(verb wire.Verb) (wire.Handle, *wire.Result) {
	handle := e.trial.newHandle()
	return handle, e.run(wire.On(handle, verb))[0]
}

func (e end) newCQ(entries, vector int) wire.Handle {
	cq, _ := e.create(&wire.CreateCq{Context: e.context, Entries: uint32(entries), Vector: uint32(vector)})
	return cq
}

func (e end) register(bytes int) (wire.Handle, *wire.Result) {
	return e.create(&wire.RegMr{Pd: e.pd, Length: uint64(bytes), Access: harness.FullAccess})
}

// pinnedKiB is the VmPin of the end's process.
func (e end) pinnedKiB() float64 {
	return float64(e.run(wire.On(0, &wire.QueryPinned{}))[0].GetPinnedBytes()) / kibibyte
}

// poll is the op that waits for so many completions.
func (e end) poll(cq wire.Handle, count int) *wire.Op {
	return wire.On(cq, &wire.Poll{Count: uint32(count), TimeoutNs: e.trial.patience()})
}

type qp struct {
	handle wire.Handle
	number uint32
}

// rc asks for an RC QP with no receive queue.
func (e end) rc(cq wire.Handle, sends int) *wire.CreateQp {
	return &wire.CreateQp{Pd: e.pd, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
		Cap: &wire.QpCap{MaxSendWr: uint32(sends), MaxSendSge: 1}}
}

// newQPs makes so many alike.
func (e end) newQPs(count int, request *wire.CreateQp) []qp {
	batch, qps := e.trial.creates(count, request), make([]qp, count)
	for i, result := range e.run(batch...) {
		qps[i] = qp{batch[i].GetHandle(), result.GetQp().GetNumber()}
	}
	return qps
}

// path leaves the address and the MTU to connect.
func (t *trial) path() harness.Path {
	return harness.Path{Type: wire.QpType_RC, PSN: t.rand.Uint32N(ops.PSNs), RNRRetry: ops.RNRForever,
		AckTimeout: ops.AmpleAckTimeout}
}

// connect takes each QP to RTS, with the peer of the same index at the other end.
func (e end) connect(qps []qp, other end, peers []qp, path harness.Path) {
	path.Address, path.MTU = other.device.GetAddress(), min(e.device.GetMtu(), other.device.GetMtu())
	var batch []*wire.Op
	for i, each := range qps {
		for _, op := range path.Connect(each.handle, 0) {
			if modify := op.GetModifyQp(); modify.GetPeer() != nil {
				modify.Peer = &wire.QpRef{By: &wire.QpRef_Number{Number: peers[i].number}}
			}
			batch = append(batch, op)
		}
	}
	e.run(batch...)
}

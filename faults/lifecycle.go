package faults

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A site is where one worker makes its QPs.
type site struct {
	lab     *harness.Lab
	process *harness.Process
	pd, cq  wire.Handle
	// srq is 0 unless the QPs attach to one of the spec's.
	srq wire.Handle
	// dca has the QPs borrow from their context's pool.
	dca bool
	// sink is a QP that stays in RESET, and so answers nothing. Sending to a made-up
	// number instead could reach a QP of the spec's.
	sink wire.Handle
}

const cqEntries = 16

func newSite(lab *harness.Lab, endpoint *harness.Endpoint) site {
	s := site{lab: lab, process: endpoint.Process, pd: endpoint.PD}
	s.cq = endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: cqEntries})
	s.sink = endpoint.Create(s.qp(wire.QpType_RC))
	return s
}

func (s site) qp(transport wire.QpType) *wire.CreateQp {
	return &wire.CreateQp{
		Pd: s.pd, Type: transport, SendCq: s.cq, RecvCq: s.cq, Srq: s.srq, Dca: s.dca,
		Cap: &wire.QpCap{MaxSendWr: 4, MaxRecvWr: 4, MaxSendSge: 1, MaxRecvSge: 1},
	}
}

// A lifecycle gives the ops between a QP's first RTS and its destruction.
type lifecycle struct {
	transport wire.QpType
	middle    func(s site, qp wire.Handle) []*wire.Op
}

var (
	plainLifecycle = lifecycle{wire.QpType_RC, func(site, wire.Handle) []*wire.Op { return nil }}
	// quietLifecycles send nothing, and so cannot take a receive from an SRQ.
	quietLifecycles = []lifecycle{
		plainLifecycle,
		{wire.QpType_RC, enterError},
		{wire.QpType_UD, enterError},
		{wire.QpType_RC, func(s site, qp wire.Handle) []*wire.Op {
			return append([]*wire.Op{wire.On(qp, &wire.ModifyQp{State: wire.QpState_RESET})},
				s.lab.Path(wire.QpType_RC).Connect(qp, s.sink)...)
		}},
	}
	sendingLifecycles = []lifecycle{
		{wire.QpType_RC, sendUnacknowledged},
		{wire.QpType_RC, func(s site, qp wire.Handle) []*wire.Op {
			return append(sendUnacknowledged(s, qp), enterError(s, qp)...)
		}},
	}
	allLifecycles = slices.Concat(quietLifecycles, sendingLifecycles)
)

func enterError(_ site, qp wire.Handle) []*wire.Op {
	return []*wire.Op{wire.On(qp, &wire.ModifyQp{State: wire.QpState_ERR})}
}

func sendUnacknowledged(_ site, qp wire.Handle) []*wire.Op {
	return []*wire.Op{wire.On(qp, &wire.PostSend{Requests: []*wire.SendRequest{
		{Opcode: wire.Opcode_SEND, Signaled: true},
		{Opcode: wire.Opcode_SEND_WITH_IMM, Signaled: true},
	}})}
}

// begin returns a lifecycle's ops up to, but without, the destroy.
func (s site) begin(l lifecycle, qp wire.Handle) []*wire.Op {
	return slices.Concat([]*wire.Op{wire.On(qp, s.qp(l.transport))}, s.lab.Path(l.transport).Connect(qp, s.sink),
		l.middle(s, qp))
}

// round returns the ops of the lifecycles, one QP after another in a seeded order.
func (s site) round(lifecycles []lifecycle) (ops []*wire.Op) {
	qp := s.process.NewHandle()
	for _, i := range s.lab.Rand().Perm(len(lifecycles)) {
		ops = append(append(ops, s.begin(lifecycles[i], qp)...), wire.On(qp, &wire.Destroy{}))
	}
	if s.srq == 0 && len(lifecycles) > 1 {
		// Flushed sends would overrun the CQ in time.
		ops = append(ops, wire.On(s.cq, &wire.Poll{Count: cqEntries}))
	}
	return wire.StopOnFailure(ops...)
}

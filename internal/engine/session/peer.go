package session

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// ends lets a spec treat its own process and the far one as one. They share their handles, each
// op goes to where its object is, and ops run in the order in which they were queued.
type ends struct {
	session *Session
	handles wire.Handle
	owners  map[wire.Handle]*Process
	// made has the op that made each object or last changed a region or window, by whose result the other end names it.
	made map[wire.Handle]*Pending
}

// End returns the process for one end of a connection. It is the spec's own, unless a peer has that end.
func (s *Session) End(responding bool) *Process {
	if s.FarDevice == nil || responding == s.Responds {
		return s.Process(lab.Main)
	}
	return s.Process(lab.Far)
}

// Device is what the process's machine has.
func (p *Process) Device() *wire.Device {
	if p.name == lab.Far {
		return p.session.FarDevice
	}
	return p.session.Lab.Info().Device
}

// Need is [Session.Need] for the process's machine.
func (p *Process) Need(features ...string) {
	p.session.Need(features...)
	if p.name == lab.Far {
		p.session.needOf("the device at the other end", p.Device(), features)
	}
}

// isEnd reports whether the process is one of two ends.
func (p *Process) isEnd() bool {
	return p.session.FarDevice != nil && (p.name == lab.Main || p.name == lab.Far)
}

func (e *ends) newHandle(owner *Process) wire.Handle {
	e.handles++
	e.owners[e.handles] = owner
	return e.handles
}

func (e *ends) queue(asked *Process, op *wire.Op) *Pending {
	p := e.place(asked, op)
	for _, other := range e.session.processes {
		if other != p && other.isEnd() {
			other.flush()
		}
	}
	pending := p.enqueue(e.translate(p, op))
	if d := ops.Of(op); d.GetMakes() != wire.Object_NONE || d.GetChanges() == wire.Object_MR ||
		d.GetChanges() == wire.Object_MW {
		e.made[op.GetHandle()] = pending
	}
	return pending
}

// place moves a new object to its parent, and a task to the objects of its ops.
func (e *ends) place(asked *Process, op *wire.Op) *Process {
	var places []*Process
	for _, inner := range op.GetStart().GetOps() {
		if inner.GetSleep() == nil {
			places = append(places, e.place(asked, inner))
		}
	}
	places = slices.Compact(places)
	if len(places) > 1 {
		e.session.NotRun(report.Skipped, "one thread of this spec drives both ends, which --peer keeps apart")
	}
	places = append(places, e.owners[parentOf(op)], e.owners[op.GetHandle()], asked)
	p := places[slices.IndexFunc(places, func(p *Process) bool { return p != nil })]
	if op.GetHandle() != 0 {
		e.owners[op.GetHandle()] = p
	}
	return p
}

// parentOf is the object in which an op creates, or the region on which it acts, or else 0.
func parentOf(op *wire.Op) wire.Handle {
	d := ops.Of(op)
	if refs := ops.Refs(op); len(refs) > 0 && d.Subject() == d.GetMakes() {
		return refs[0].Handle
	}
	return 0
}

// translate names the other end's objects as a peer must: by their numbers, keys and addresses.
func (e *ends) translate(p *Process, op *wire.Op) *wire.Op {
	foreign := func(handle wire.Handle) *wire.Result {
		if made := e.made[handle]; made != nil && made.process != p {
			return made.call.Result
		}
		return nil
	}
	byNumber := func(qp *wire.QpRef) {
		if made := foreign(qp.GetHandle()); made != nil {
			qp.By = &wire.QpRef_Number{Number: made.GetQp().GetNumber()}
		}
	}
	op = proto.CloneOf(op)
	for i, inner := range op.GetStart().GetOps() {
		op.GetStart().Ops[i] = e.translate(p, inner)
	}
	if modify := op.GetModifyQp(); modify.GetAddress() != nil {
		if owner := e.owners[modify.GetPeer().GetHandle()]; owner != nil {
			to := owner.Device().GetAddress()
			modify.Address.Gid, modify.Address.Lid = to.GetGid(), to.GetLid()
		}
	}
	byNumber(op.GetModifyQp().GetPeer())
	for _, request := range op.GetPostSend().GetRequests() {
		byNumber(request.GetDatagram().GetQp())
		remote := request.GetRemote()
		if made := foreign(remote.GetMr()); made != nil {
			request.Remote, request.Foreign = nil, &wire.ForeignMemory{Address: made.GetAddress() + remote.GetOffset(),
				Key: cmp.Or(foreign(remote.GetWindow()), made).GetKey() ^ remote.GetKeyFlip()}
		}
	}
	return op
}

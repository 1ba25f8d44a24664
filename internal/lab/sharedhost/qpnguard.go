package sharedhost

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A QPNGuard keeps our packets from the number of a QP that has been destroyed, which another user of
// a shared machine may have got since.
//
// A task runs unseen, so one that destroys a QP has to stop that QP's senders itself.
type QPNGuard struct {
	execute func(process string, batch []*wire.Op) ([]*wire.Result, error)
	// port gives the address of a process's QPs.
	port      func(process string) *wire.Address
	processes trackers[qpState]
	numbered  map[qpAddress]*object
	// stopped has the QPs that we moved to ERR. Their flushed requests may outlast them in a CQ.
	stopped map[qpAddress]bool
}

type qpAddress struct {
	gid         string
	lid, number uint32
}

func addressOf(port *wire.Address, number uint32) qpAddress {
	return qpAddress{string(port.GetGid()), port.GetLid(), number}
}

type object = ops.Object[qpState]

type qpState struct {
	address qpAddress
	// peer is nil for a QP that sends to none: it is not connected, or in ERR.
	peer *ops.Object[qpState]
	// due counts the signalled sends that have not completed. unseen says that others may be under way.
	due    int
	unseen bool
	// stopped says that it is in ERR by our doing.
	stopped bool
}

const errStray = LimitError("sending to a QP that is not ours, or is no more, needs --dedicated")

// NewQPNGuard is given what runs a batch, and what gives the address of a process's QPs.
func NewQPNGuard(execute func(string, []*wire.Op) ([]*wire.Result, error), port func(string) *wire.Address) *QPNGuard {
	return &QPNGuard{execute, port, nil, map[qpAddress]*object{}, map[qpAddress]bool{}}
}

// Execute refuses a send to a number that is not ours. Before a QP is destroyed, it moves to ERR each
// one that still has requests under way to it, and would retry them. The driver is not
// to be judged by what comes of that, so whoever looks at it gets the same refusal.
func (f *QPNGuard) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	first := func(rest []*wire.Op) []*wire.Op { return f.firstPart(process, rest) }
	return ops.InParts(batch, first, func(part []*wire.Op) ([]*wire.Result, error) {
		if f.strays(process, part) {
			return nil, errStray
		}
		ending := map[*object]int{}
		for i, op := range part {
			for _, qp := range f.endedBy(process, op) {
				ending[qp] = i
			}
		}
		if err := f.stopSenders(ending); err != nil {
			return nil, err
		}
		results, err := f.execute(process, part)
		showsStop := f.record(process, part, results)
		if showsStop && err == nil {
			err = errStray
		}
		return results, err
	})
}

// firstPart ends before an op that cannot be judged without the results of those before it.
func (f *QPNGuard) firstPart(process string, batch []*wire.Op) []*wire.Op {
	var rewired, worked bool
	made := map[wire.Handle]bool{}
	for i, op := range batch {
		sends := op.GetPostSend() != nil || op.GetStart() != nil
		ends := op.GetDestroy() != nil && (made[op.GetHandle()] || len(f.endedBy(process, op)) > 0)
		if (sends && rewired) || (ends && worked) {
			return batch[:i]
		}
		changes := ops.Of(op).GetChanges() == wire.Object_QP || op.GetAwait() != nil
		rewired, worked = rewired || changes || ends, worked || changes || sends || op.GetPoll() != nil
		if kind := ops.Of(op).GetMakes(); kind == wire.Object_QP || kind == wire.Object_CONTEXT {
			made[op.GetHandle()] = true
		}
	}
	return batch
}

func isQP(o *object) bool { return o != nil && o.Kind == wire.Object_QP }

// endedBy gives the QP that an op destroys, or those of the context that it closes.
func (f *QPNGuard) endedBy(process string, op *wire.Op) []*object {
	objects := f.processes.of(process)
	switch subject := objects.Get(op.GetHandle()); {
	case op.GetDestroy() == nil || subject == nil:
	case isQP(subject):
		return []*object{subject}
	case subject.Kind == wire.Object_CONTEXT:
		return objects.Live(func(o *object) bool { return isQP(o) && o.Held(wire.Object_CONTEXT) == subject })
	}
	return nil
}

func (f *QPNGuard) strays(process string, batch []*wire.Op) bool {
	// Only in a task does a send follow its QP's change.
	modified := map[wire.Handle]bool{}
	for _, op := range batch {
		if op.GetModifyQp() != nil {
			modified[op.GetHandle()] = true
		}
		if f.strays(process, op.GetStart().GetOps()) {
			return true
		}
		qp := f.processes.of(process).Get(op.GetHandle())
		for _, request := range op.GetPostSend().GetRequests() {
			if to := request.GetDatagram(); to != nil && to.GetQp().GetHandle() == 0 &&
				!f.hasNumber(to.GetQp().GetNumber()) {
				return true
			}
			if qp != nil && qp.State.peer != nil && qp.State.peer.Gone && !modified[op.GetHandle()] {
				return true
			}
		}
	}
	return false
}

func (f *QPNGuard) hasNumber(number uint32) bool {
	for address := range f.numbered {
		if address.number == number {
			return true
		}
	}
	return false
}

// stopSenders is told in what order QPs are about to end. It leaves a sender that does not outlast its peer.
func (f *QPNGuard) stopSenders(ending map[*object]int) error {
	if len(ending) == 0 {
		return nil
	}
	for _, process := range slices.Sorted(maps.Keys(f.processes)) {
		senders := f.processes[process].Live(func(qp *object) bool {
			peerTurn, peerEnds := ending[qp.State.peer]
			turn, ends := ending[qp]
			return peerEnds && (!ends || turn > peerTurn) && (qp.State.due > 0 || qp.State.unseen)
		})
		if len(senders) == 0 {
			continue
		}
		toERR := &wire.ModifyQp{State: wire.QpState_ERR}
		stops := lists.Map(senders, func(qp *object) *wire.Op { return wire.On(qp.Handle, toERR) })
		results, err := f.execute(process, stops)
		f.record(process, stops, results)
		if err != nil {
			return err
		}
		for _, qp := range senders {
			qp.State.stopped, f.stopped[qp.State.address] = true, true
		}
	}
	return nil
}

// showsStop reports whether a result is shaped by a move to ERR that its reader did not ask for.
func (f *QPNGuard) showsStop(process string, op *wire.Op, result *wire.Result) bool {
	subject := result.GetEvent().GetObject()
	if ops.Of(op).GetUses() == wire.Object_QP {
		subject = op.GetHandle()
	}
	qp := f.processes.of(process).Get(subject)
	return (qp != nil && qp.State.stopped) ||
		slices.ContainsFunc(result.GetCompletions().GetEntries(), func(c *wire.Completion) bool {
			return c.GetStatus() == wire.Status_WR_FLUSH_ERR && f.stopped[addressOf(f.port(process), c.GetQpNumber())]
		})
}

// record enters what a batch did, and reports whether any result shows a stop.
func (f *QPNGuard) record(process string, batch []*wire.Op, results []*wire.Result) (shown bool) {
	for i, result := range results[:min(len(results), len(batch))] {
		for op, result := range f.processes.of(process).Expand(batch[i], result) {
			shown = shown || f.showsStop(process, op, result)
			f.enter(process, op, result)
		}
	}
	return shown
}

func (f *QPNGuard) enter(process string, op *wire.Op, result *wire.Result) {
	objects := f.processes.of(process)
	if !result.Failed() {
		f.remove(process, f.endedBy(process, op))
	}
	objects.Enter(op, result)
	switch qp := objects.Get(op.GetHandle()); {
	case op.GetPostSend() != nil && isQP(qp):
		// A chain that was refused may have been posted in part.
		for _, request := range op.GetPostSend().GetRequests() {
			qp.State.unseen = !request.GetSignaled()
			if request.GetSignaled() {
				qp.State.due++
			}
		}
	case result.Failed():
	case ops.Of(op).GetMakes() == wire.Object_QP:
		qp.State.address = addressOf(f.port(process), result.GetQp().GetNumber())
		// If the number is taken, this QP came and went in a task.
		f.numbered[qp.State.address] = cmp.Or(f.numbered[qp.State.address], qp)
	case op.GetModifyQp() != nil && isQP(qp):
		f.modify(process, &qp.State, op.GetModifyQp())
	case op.GetStart() != nil:
		f.startTask(process, op.GetStart().GetOps())
	}
	for _, completion := range result.GetCompletions().GetEntries() {
		sender := f.numbered[addressOf(f.port(process), completion.GetQpNumber())]
		if sender != nil && completion.GetStatus() == wire.Status_SUCCESS && !ops.OfReceive(completion.GetOpcode()) {
			sender.State.due = max(sender.State.due-1, 0)
		}
	}
}

func (f *QPNGuard) modify(process string, qp *qpState, modify *wire.ModifyQp) {
	notOurs := &object{Gone: true}
	switch peer := modify.GetPeer(); {
	case modify.GetState() == wire.QpState_RESET, modify.GetState() == wire.QpState_ERR:
		*qp = qpState{address: qp.address}
	case peer.GetHandle() != 0:
		qp.peer = cmp.Or(f.processes.of(process).Get(peer.GetHandle()), notOurs)
	case peer != nil:
		qp.peer = cmp.Or(f.numbered[addressOf(modify.GetAddress(), peer.GetNumber())], notOurs)
	}
}

// startTask takes a task's sends for never ending, and leaves alone from now on the QPs that it destroys.
func (f *QPNGuard) startTask(process string, task []*wire.Op) {
	const endless = 1 << 30
	for _, op := range task {
		if qp := f.processes.of(process).Get(op.GetHandle()); qp != nil && op.GetPostSend() != nil {
			qp.State.due = endless
		}
		f.remove(process, f.endedBy(process, op))
	}
}

func (f *QPNGuard) remove(process string, qps []*object) {
	for _, qp := range qps {
		f.processes.of(process).Enter(wire.On(qp.Handle, &wire.Destroy{}), nil)
		if f.numbered[qp.State.address] == qp {
			delete(f.numbered, qp.State.address)
		}
	}
}

// BeforeKill stops the other processes' senders. The victim's own end with it. A nil guard does nothing.
func (f *QPNGuard) BeforeKill(process string) error {
	if f == nil {
		return nil
	}
	qps, ending := f.processes.of(process).Live(isQP), map[*object]int{}
	for _, qp := range qps {
		ending[qp] = 0
	}
	f.remove(process, qps)
	delete(f.processes, process)
	return f.stopSenders(ending)
}

// Clear is for when all QPs have gone. A nil guard does nothing.
func (f *QPNGuard) Clear() {
	if f != nil {
		*f = *NewQPNGuard(f.execute, f.port)
	}
}

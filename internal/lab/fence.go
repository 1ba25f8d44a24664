package lab

import (
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/shared"
)

// A fence keeps our packets from the number of a QP that has been destroyed, which another user of
// a shared machine may have got since.
//
// A task runs unseen, so one that destroys a QP has to stop that QP's senders itself.
type fence struct {
	execute func(process string, ops []*wire.Op) ([]*wire.Result, error)
	// port gives the address of a process's QPs.
	port     func(process string) *wire.Address
	qps      map[owned]*fencedQP
	numbered map[qpAddress]*fencedQP
	// contexts has that of each PD, and of each context itself.
	contexts map[owned]wire.Handle
	tasks    map[owned][]*wire.Op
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

type fencedQP struct {
	address qpAddress
	context wire.Handle
	gone    bool
	// peer is nil for a QP that sends to none: it is not connected, or in ERR.
	peer *fencedQP
	// due counts the signalled sends that have not completed. unseen says that others may be under way.
	due    int
	unseen bool
	// stopped says that it is in ERR by our doing.
	stopped bool
}

const errStray = shared.LimitError("sending to a QP that is not ours, or is no more, needs --dedicated")

func newFence(execute func(string, []*wire.Op) ([]*wire.Result, error), port func(string) *wire.Address) *fence {
	return &fence{execute, port, map[owned]*fencedQP{}, map[qpAddress]*fencedQP{}, map[owned]wire.Handle{},
		map[owned][]*wire.Op{}, map[qpAddress]bool{}}
}

// run refuses a send to a number that is not ours. Before a QP is destroyed, it moves to ERR each
// one that still has requests under way to it, and would retry them. The driver is not
// to be judged by what comes of that, so whoever looks at it gets the same refusal.
func (f *fence) run(process string, ops []*wire.Op) (all []*wire.Result, err error) {
	for len(ops) > 0 {
		part := f.firstPart(process, ops)
		if f.strays(process, part) {
			return all, errStray
		}
		doomed := map[*fencedQP]int{}
		for i, op := range part {
			for _, key := range f.endedBy(process, op) {
				doomed[f.qps[key]] = i
			}
		}
		if err := f.stopSenders(doomed); err != nil {
			return all, err
		}
		results, err := f.execute(process, part)
		if f.enter(process, part, results) && err == nil {
			err = errStray
		}
		all, ops = append(all, results...), ops[len(part):]
		if last := len(results) - 1; err != nil || (part[last].GetStopOnFailure() && results[last].Failed()) {
			return all, err
		}
	}
	return all, nil
}

// firstPart ends before an op that cannot be judged without the results of those before it.
func (f *fence) firstPart(process string, ops []*wire.Op) []*wire.Op {
	var rewired, worked bool
	made := map[wire.Handle]bool{}
	for i, op := range ops {
		sends := op.GetPostSend() != nil || op.GetStart() != nil
		ends := op.GetDestroy() != nil && (made[op.GetHandle()] || len(f.endedBy(process, op)) > 0)
		if (sends && rewired) || (ends && worked) {
			return ops[:i]
		}
		changes := op.GetModifyQp() != nil || op.GetAwait() != nil
		rewired, worked = rewired || changes || ends, worked || changes || sends || op.GetPoll() != nil
		if op.GetCreateQp() != nil || op.GetOpen() != nil {
			made[op.GetHandle()] = true
		}
	}
	return ops
}

// endedBy gives the QP that an op destroys, or those of the context that it closes.
func (f *fence) endedBy(process string, op *wire.Op) (qps []owned) {
	switch key := (owned{process, op.GetHandle()}); {
	case op.GetDestroy() == nil:
	case f.qps[key] != nil:
		return []owned{key}
	case f.contexts[key] == key.handle:
		for other, q := range f.qps {
			if other.process == process && q.context == key.handle {
				qps = append(qps, other)
			}
		}
	}
	return qps
}

func (f *fence) strays(process string, ops []*wire.Op) bool {
	// Only in a task does a send follow its QP's change.
	modified := map[wire.Handle]bool{}
	for _, op := range ops {
		if op.GetModifyQp() != nil {
			modified[op.GetHandle()] = true
		}
		if f.strays(process, op.GetStart().GetOps()) {
			return true
		}
		q := f.qps[owned{process, op.GetHandle()}]
		for _, request := range op.GetPostSend().GetRequests() {
			if to := request.GetDatagram(); to != nil && to.GetQp().GetHandle() == 0 &&
				!f.hasNumber(to.GetQp().GetNumber()) {
				return true
			}
			if q != nil && q.peer != nil && q.peer.gone && !modified[op.GetHandle()] {
				return true
			}
		}
	}
	return false
}

func (f *fence) hasNumber(number uint32) bool {
	for address := range f.numbered {
		if address.number == number {
			return true
		}
	}
	return false
}

// stopSenders is told in what order QPs are about to end. It leaves a sender that does not outlast its peer.
func (f *fence) stopSenders(doomed map[*fencedQP]int) error {
	if len(doomed) == 0 {
		return nil
	}
	senders := map[string][]wire.Handle{}
	for key, q := range f.qps {
		peerTurn, peerEnds := doomed[q.peer]
		if turn, ends := doomed[q]; peerEnds && (!ends || turn > peerTurn) && (q.due > 0 || q.unseen) {
			senders[key.process] = append(senders[key.process], key.handle)
		}
	}
	for _, process := range slices.Sorted(maps.Keys(senders)) {
		var ops []*wire.Op
		for _, handle := range slices.Sorted(slices.Values(senders[process])) {
			ops = append(ops, wire.On(handle, &wire.ModifyQp{State: wire.QpState_ERR}))
		}
		results, err := f.execute(process, ops)
		if f.enter(process, ops, results); err != nil {
			return err
		}
		for _, handle := range senders[process] {
			q := f.qps[owned{process, handle}]
			q.stopped, f.stopped[q.address] = true, true
		}
	}
	return nil
}

// showsStop reports whether a result is shaped by a move to ERR that its reader did not ask for.
func (f *fence) showsStop(process string, op *wire.Op, result *wire.Result) bool {
	subject := result.GetEvent().GetObject()
	if op.GetQueryQp() != nil || op.GetPostSend() != nil || op.GetPostRecv() != nil {
		subject = op.GetHandle()
	}
	q := f.qps[owned{process, subject}]
	return (q != nil && q.stopped) ||
		slices.ContainsFunc(result.GetCompletions().GetEntries(), func(c *wire.Completion) bool {
			return c.GetStatus() == wire.Status_WR_FLUSH_ERR && f.stopped[addressOf(f.port(process), c.GetQpNumber())]
		})
}

// enter keeps the books, and reports whether any result shows a stop.
func (f *fence) enter(process string, ops []*wire.Op, results []*wire.Result) (shown bool) {
	for i, result := range results[:min(len(results), len(ops))] {
		op := ops[i]
		shown = shown || f.showsStop(process, op, result)
		key := owned{process, op.GetHandle()}
		switch q := f.qps[key]; {
		case op.GetPostSend() != nil && q != nil:
			// A chain that was refused may have been posted in part.
			for _, request := range op.GetPostSend().GetRequests() {
				if q.unseen = !request.GetSignaled(); request.GetSignaled() {
					q.due++
				}
			}
		case result.Failed():
		case op.GetOpen() != nil:
			f.contexts[key] = key.handle
		case op.GetAllocPd() != nil:
			f.contexts[key] = op.GetAllocPd().GetContext()
		case op.GetCreateQp() != nil:
			q = &fencedQP{address: addressOf(f.port(process), result.GetQp().GetNumber()),
				context: f.contexts[owned{process, op.GetCreateQp().GetPd()}]}
			// If the number is taken, this QP came and went in a task.
			if f.qps[key] = q; f.numbered[q.address] == nil {
				f.numbered[q.address] = q
			}
		case op.GetModifyQp() != nil && q != nil:
			f.modify(process, q, op.GetModifyQp())
		case op.GetDestroy() != nil:
			f.remove(f.endedBy(process, op)...)
			delete(f.contexts, key)
		case op.GetPoll() != nil:
			for _, completion := range result.GetCompletions().GetEntries() {
				sender := f.numbered[addressOf(f.port(process), completion.GetQpNumber())]
				if sender != nil && completion.GetStatus() == wire.Status_SUCCESS &&
					completion.GetOpcode() < wire.WcOpcode_WC_RECV {
					sender.due = max(sender.due-1, 0)
				}
			}
		case op.GetStart() != nil:
			f.tasks[key] = op.GetStart().GetOps()
			f.lend(process, f.tasks[key])
		case result.GetTask().GetDone():
			shown = f.enter(process, f.tasks[key], result.GetTask().GetResults()) || shown
			delete(f.tasks, key)
		}
	}
	return shown
}

func (f *fence) modify(process string, q *fencedQP, modify *wire.ModifyQp) {
	switch peer := modify.GetPeer(); {
	case modify.GetState() == wire.QpState_RESET, modify.GetState() == wire.QpState_ERR:
		q.peer, q.due, q.unseen, q.stopped = nil, 0, false, false
	case peer != nil:
		if q.peer = f.qps[owned{process, peer.GetHandle()}]; peer.GetHandle() == 0 {
			q.peer = f.numbered[addressOf(modify.GetAddress(), peer.GetNumber())]
		}
		if q.peer == nil {
			q.peer = &fencedQP{gone: true}
		}
	}
}

// lend takes a task's sends for never ending, and leaves alone from now on the QPs that it destroys.
func (f *fence) lend(process string, ops []*wire.Op) {
	const endless = 1 << 30
	for _, op := range ops {
		if q := f.qps[owned{process, op.GetHandle()}]; q != nil && op.GetPostSend() != nil {
			q.due = endless
		}
		f.remove(f.endedBy(process, op)...)
	}
}

func (f *fence) remove(qps ...owned) {
	for _, key := range qps {
		q := f.qps[key]
		q.gone = true
		if delete(f.qps, key); f.numbered[q.address] == q {
			delete(f.numbered, q.address)
		}
	}
}

// beforeKill stops the other processes' senders. The victim's own end with it.
func (f *fence) beforeKill(process string) error {
	if f == nil {
		return nil
	}
	doomed := map[*fencedQP]int{}
	for key, q := range f.qps {
		if key.process == process {
			doomed[q] = 0
			f.remove(key)
		}
	}
	return f.stopSenders(doomed)
}

// clear is for when all QPs have gone.
func (f *fence) clear() {
	if f != nil {
		*f = *newFence(f.execute, f.port)
	}
}

package faults

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// lodgers are the workers whose QPs attach to the spec's own SRQs. They live in
// the spec's process, and follow its ops to know when to come and go.
type lodgers struct {
	churn *churn
	// contexts gives the context of each of the spec's PDs.
	contexts map[wire.Handle]wire.Handle
	present  []lodger
}

type lodger struct {
	*worker
	site
}

type runner = func([]*wire.Op) []*wire.Result

func (l *lodgers) around(ops []*wire.Op, next runner) []*wire.Result {
	l.evict(next, func(srq wire.Handle) bool { return destroys(ops, srq) })
	results := next(ops)
	for i, result := range results {
		switch op := ops[i]; {
		case result.Failed():
		case op.GetAllocPd() != nil:
			l.contexts[op.GetHandle()] = op.GetAllocPd().GetContext()
		case op.GetCreateSrq() != nil && op.GetCreateSrq().GetType() == wire.SrqType_BASIC && !destroys(ops[i:], op.GetHandle()):
			l.moveIn(next, op.GetHandle(), op.GetCreateSrq().GetPd())
		}
	}
	return results
}

func destroys(ops []*wire.Op, handle wire.Handle) bool {
	return slices.ContainsFunc(ops, func(op *wire.Op) bool { return op.GetHandle() == handle && op.GetDestroy() != nil })
}

func (l *lodgers) moveIn(run runner, srq, pd wire.Handle) {
	context, ok := l.contexts[pd]
	if !ok {
		return // The PD was made while the fault was paused.
	}
	lab := l.churn.lab
	s := site{lab: lab, process: lab.Process(), pd: pd, srq: srq, cq: lab.Process().NewHandle(), sink: lab.Process().NewHandle()}
	w := newWorker(s, quietLifecycles)
	l.present = append(l.present, lodger{w, s})
	l.must(run, wire.On(s.cq, &wire.CreateCq{Context: context, Entries: 1}), wire.On(s.sink, s.qp(wire.QpType_RC)), l.churn.start(w))
}

func (l *lodgers) evict(run runner, from func(srq wire.Handle) bool) {
	l.present = slices.DeleteFunc(l.present, func(guest lodger) bool {
		if !from(guest.srq) {
			return false
		}
		l.churn.account(guest.worker, l.must(run, l.churn.stop(guest.worker))[0].GetTask())
		l.must(run, wire.On(guest.sink, &wire.Destroy{}), wire.On(guest.cq, &wire.Destroy{}))
		return true
	})
}

// evictAll is for when no batch is being intercepted.
func (l *lodgers) evictAll() {
	process := l.churn.lab.Process()
	l.evict(func(ops []*wire.Op) []*wire.Result {
		return []*wire.Result{process.MustAll(ops...).Result()}
	}, func(wire.Handle) bool { return true })
}

func (l *lodgers) must(run runner, ops ...*wire.Op) []*wire.Result {
	results := run(wire.StopOnFailure(ops...))
	l.churn.requireSuccess(ops, results)
	return results
}

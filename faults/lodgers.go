package faults

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// lodgers are the workers whose QPs use the spec's own SRQs and DCA pools. They live
// in the spec's process, and follow its ops to know when to come and go.
type lodgers struct {
	churn *churn
	// contexts gives the context of each of the spec's PDs.
	contexts map[wire.Handle]wire.Handle
	present  []lodger
}

type lodger struct {
	*worker
	// host is the SRQ or the context that it uses.
	host wire.Handle
	// belongings are in the order of their creation.
	belongings []wire.Handle
}

type runner = func([]*wire.Op) []*wire.Result

func (l *lodgers) around(ops []*wire.Op, next runner) []*wire.Result {
	l.evict(next, func(host wire.Handle) bool { return destroys(ops, host) })
	lab, results := l.churn.lab, next(ops)
	for i, result := range results {
		op := ops[i]
		pool, srq := op.GetOpen().GetDca(), op.GetCreateSrq()
		lendsPool := pool != nil && pool.MaxBytes == nil && lab.LendsDCAPools()
		lendsSRQ := srq != nil && srq.GetType() == wire.SrqType_BASIC && lab.LendsSRQs()
		switch {
		case result.Failed():
		case op.GetAllocPd() != nil:
			l.contexts[op.GetHandle()] = op.GetAllocPd().GetContext()
		case lendsPool && !destroys(ops[i:], op.GetHandle()):
			l.moveIn(next, op.GetHandle(), op.GetHandle(), site{dca: true}, allLifecycles)
		// The context is unknown if the PD was made while the fault was paused.
		case lendsSRQ && !destroys(ops[i:], op.GetHandle()) && l.contexts[srq.GetPd()] != 0:
			l.moveIn(next, op.GetHandle(), l.contexts[srq.GetPd()], site{pd: srq.GetPd(), srq: op.GetHandle()},
				quietLifecycles)
		}
	}
	return results
}

func destroys(ops []*wire.Op, handle wire.Handle) bool {
	return slices.ContainsFunc(ops, func(op *wire.Op) bool {
		return op.GetHandle() == handle && op.GetDestroy() != nil
	})
}

// moveIn completes the site, and starts a worker there.
func (l *lodgers) moveIn(run runner, host, context wire.Handle, s site, lifecycles []lifecycle) {
	s.lab, s.process = l.churn.lab, l.churn.lab.Process()
	guest := lodger{host: host}
	var ops []*wire.Op
	create := func(verb wire.Verb) wire.Handle {
		handle := s.process.NewHandle()
		ops, guest.belongings = append(ops, wire.On(handle, verb)), append(guest.belongings, handle)
		return handle
	}
	if s.pd == 0 {
		s.pd = create(&wire.AllocPd{Context: context})
	}
	s.cq = create(&wire.CreateCq{Context: context, Entries: cqEntries})
	s.sink = create(s.qp(wire.QpType_RC))
	guest.worker = newWorker(s, lifecycles)
	l.present = append(l.present, guest)
	l.must(run, append(ops, l.churn.start(guest.worker))...)
}

func (l *lodgers) evict(run runner, from func(host wire.Handle) bool) {
	l.present = slices.DeleteFunc(l.present, func(guest lodger) bool {
		if !from(guest.host) {
			return false
		}
		l.churn.account(guest.worker, l.must(run, l.churn.stop(guest.worker))[0].GetTask())
		var destroys []*wire.Op
		for _, handle := range slices.Backward(guest.belongings) {
			destroys = append(destroys, wire.On(handle, &wire.Destroy{}))
		}
		l.must(run, destroys...)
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

package session

import (
	"cmp"
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A kind of object. They are listed in the order in which they can be destroyed.
type kind int

const (
	// An unacknowledged event would block a destroy, and so a task.
	kindEvent kind = iota + 1
	kindTask
	kindQP
	kindAH
	kindPool
	kindSRQ
	kindMR
	kindCQ
	kindXRCD
	kindPD
	kindContext
)

// A ledger follows ops and their results, and knows what is alive in a process.
type ledger struct {
	objects map[wire.Handle]kind
	// tasks has the ops of each running task.
	tasks map[wire.Handle][]*wire.Op
	// pools has the SRQs that each pool last said it had.
	pools map[wire.Handle][]wire.Handle
}

func newLedger() ledger {
	return ledger{map[wire.Handle]kind{}, map[wire.Handle][]*wire.Op{}, map[wire.Handle][]wire.Handle{}}
}

func (l ledger) update(op *wire.Op, result *wire.Result) {
	handle := op.GetHandle()
	if pool := result.GetPool(); pool != nil {
		for _, srq := range l.pools[handle] {
			delete(l.objects, srq)
		}
		l.pools[handle] = slices.Concat(pool.GetFree(), pool.GetBorrowed())
		for _, srq := range l.pools[handle] {
			l.objects[srq] = kindSRQ
		}
	}
	if result.Failed() {
		return
	}
	switch verb := op.GetVerb().(type) {
	case *wire.Op_Destroy, *wire.Op_AckEvent:
		delete(l.objects, handle)
	case *wire.Op_GetEvent:
		if held := verb.GetEvent.GetHoldAs(); held != 0 && result.GetEvent() != nil {
			l.objects[held] = kindEvent
		}
	case *wire.Op_Start:
		l.objects[handle], l.tasks[handle] = kindTask, verb.Start.GetOps()
	case *wire.Op_Await:
		if task := result.GetTask(); task.GetDone() {
			delete(l.objects, handle)
			for i, result := range task.GetResults() {
				l.update(l.tasks[handle][i], result)
			}
		}
	default:
		if made := kindMadeBy(op); made != 0 {
			l.objects[handle] = made
		}
	}
}

func kindMadeBy(op *wire.Op) kind {
	switch op.GetVerb().(type) {
	case *wire.Op_CreateQp:
		return kindQP
	case *wire.Op_CreateAh:
		return kindAH
	case *wire.Op_CreatePool:
		return kindPool
	case *wire.Op_CreateSrq:
		return kindSRQ
	case *wire.Op_RegMr:
		return kindMR
	case *wire.Op_CreateCq:
		return kindCQ
	case *wire.Op_OpenXrcd:
		return kindXRCD
	case *wire.Op_AllocPd:
		return kindPD
	case *wire.Op_Open:
		return kindContext
	}
	return 0
}

// between lists the live objects of the kinds from first to last, in the order
// in which to destroy them.
func (l ledger) between(first, last kind) []wire.Handle {
	handles := slices.DeleteFunc(slices.Collect(maps.Keys(l.objects)), func(handle wire.Handle) bool {
		return l.objects[handle] < first || l.objects[handle] > last
	})
	slices.SortFunc(handles, func(a, b wire.Handle) int {
		return cmp.Or(cmp.Compare(l.objects[a], l.objects[b]), cmp.Compare(b, a))
	})
	return handles
}

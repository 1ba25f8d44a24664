package ops

import (
	"cmp"
	"iter"
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// An Object is what a tracker knows of a handle.
type Object[S any] struct {
	Kind   wire.Object_Kind
	Handle wire.Handle
	// Op made it, and Result is that op's, or nil if its success was assumed.
	Op     *wire.Op
	Result *wire.Result
	// Serial counts the objects that were made before it.
	Serial int
	// Holds are the objects that it is in or uses, and Users counts those that hold it.
	Holds []*Object[S]
	Users int
	// Retired says that only the handle is left, and Gone that not even that is.
	Retired, Gone bool
	// Members are the SRQs of a pool.
	Members []wire.Handle
	// State is whatever else the tracker's owner keeps.
	State S
}

// Held returns the first object of a kind among itself and what it holds, directly or not. It may be nil.
func (o *Object[S]) Held(kind wire.Object_Kind) *Object[S] {
	if o == nil || o.Kind == kind {
		return o
	}
	for _, held := range o.Holds {
		if found := held.Held(kind); found != nil {
			return found
		}
	}
	return nil
}

// A Tracker follows the ops of one process, and knows what is alive there. It goes by their
// declarations alone. The zero value is ready.
type Tracker[S any] struct {
	objects map[wire.Handle]*Object[S]
	// Made counts the objects so far, and so is the Serial of the next.
	Made int
}

// Objects is a tracker whose owner keeps nothing more.
type Objects = Tracker[struct{}]

// Get returns nil unless the handle names something.
func (t *Tracker[S]) Get(handle wire.Handle) *Object[S] { return t.objects[handle] }

// All yields the live objects in no order.
func (t *Tracker[S]) All() iter.Seq[*Object[S]] { return maps.Values(t.objects) }

// Live lists the objects that are wanted in an order in which they can be destroyed: by kind, and then the newest
// first.
func (t *Tracker[S]) Live(wanted func(*Object[S]) bool) []*Object[S] {
	live := slices.DeleteFunc(slices.Collect(t.All()), func(o *Object[S]) bool { return !wanted(o) })
	slices.SortFunc(live, func(a, b *Object[S]) int {
		if a.Kind == b.Kind {
			return cmp.Compare(b.Serial, a.Serial)
		}
		kinds := a.Kind.Descriptor().Values()
		return cmp.Compare(kinds.ByNumber(a.Kind.Number()).Index(), kinds.ByNumber(b.Kind.Number()).Index())
	})
	return live
}

// Fits reports whether each handle of an op names what the op declares, or is free if the op makes it.
func (t *Tracker[S]) Fits(op *wire.Op) bool {
	d, subject := Of(op), t.Get(op.GetHandle())
	switch {
	case d.Declaration == nil:
		return false
	case d.GetMakes() != wire.Object_NONE:
		if subject != nil || op.GetHandle() == 0 {
			return false
		}
	case d.Subject() != wire.Object_NONE && (subject == nil || !d.Takes(subject.Kind)):
		return false
	}
	return !slices.ContainsFunc(Refs(op), func(ref Ref) bool {
		named := t.Get(ref.Handle)
		if ref.Role == Makes {
			return named != nil
		}
		return named == nil || named.Kind != ref.Kind
	})
}

// Record enters an op and, if it saw a task end, that task's last round. A nil result stands for success.
func (t *Tracker[S]) Record(op *wire.Op, result *wire.Result) {
	for op, result := range t.Expand(op, result) {
		t.Enter(op, result)
	}
}

// Expand yields the ops of the task whose end an op saw, if any, and then the op itself.
func (t *Tracker[S]) Expand(op *wire.Op, result *wire.Result) iter.Seq2[*wire.Op, *wire.Result] {
	return func(yield func(*wire.Op, *wire.Result) bool) {
		if task := t.Get(op.GetHandle()); task != nil && result.GetTask().GetDone() {
			ops, results := task.Op.GetStart().GetOps(), result.GetTask().GetResults()
			for i := range min(len(ops), len(results)) {
				if !yield(ops[i], results[i]) {
					return
				}
			}
		}
		yield(op, result)
	}
}

// Enter is [Tracker.Record] for one op of those that [Tracker.Expand] yields.
func (t *Tracker[S]) Enter(op *wire.Op, result *wire.Result) {
	d, subject := Of(op), t.Get(op.GetHandle())
	// A pool says which SRQs it has, after a failure too.
	if pool := result.GetPool(); pool != nil && subject != nil {
		t.setMembers(subject, op, slices.Concat(pool.GetFree(), pool.GetBorrowed()))
	}
	switch {
	case result.Failed():
	case d.GetMakes() != wire.Object_NONE:
		t.hold(t.add(d.GetMakes(), op.GetHandle(), op, result), op)
	case subject == nil:
	case d.GetChanges() != wire.Object_NONE:
		t.hold(subject, op)
	case d.GetRetires() != wire.Object_NONE:
		subject.Retired = true
		subject.release(func(*Object[S]) bool { return true })
	case d.GetDestroys() != wire.Object_NONE && (result.GetTask() == nil || result.GetTask().GetDone()):
		t.remove(subject)
	case HeldEvent(op) != 0 && (result == nil || result.GetValue() != nil):
		t.add(wire.Object_EVENT, HeldEvent(op), op, result)
	}
}

// HeldEvent is the handle under which an op keeps the event that it may get, or 0.
func HeldEvent(op *wire.Op) wire.Handle {
	return cmp.Or(op.GetGetEvent().GetHoldAs(), op.GetGetCqEvent().GetHoldAs())
}

func (t *Tracker[S]) add(kind wire.Object_Kind, handle wire.Handle, op *wire.Op, result *wire.Result) *Object[S] {
	if t.objects == nil {
		t.objects = map[wire.Handle]*Object[S]{}
	}
	o := &Object[S]{Kind: kind, Handle: handle, Op: op, Result: result, Serial: t.Made}
	t.objects[handle] = o
	t.Made++
	return o
}

func (t *Tracker[S]) hold(o *Object[S], op *wire.Op) {
	var taken []*Object[S]
	for _, ref := range Refs(op) {
		if held := t.Get(ref.Handle); ref.Role == Holds && held != nil {
			o.release(func(old *Object[S]) bool { return old.Kind == held.Kind })
			taken = append(taken, held)
		}
	}
	o.take(taken)
}

func (o *Object[S]) take(others []*Object[S]) {
	for _, held := range others {
		held.Users++
	}
	o.Holds = append(o.Holds, others...)
}

func (o *Object[S]) release(which func(*Object[S]) bool) {
	o.Holds = slices.DeleteFunc(o.Holds, func(held *Object[S]) bool {
		if !which(held) {
			return false
		}
		held.Users--
		return true
	})
}

func (t *Tracker[S]) remove(o *Object[S]) {
	// The kernel frees what a context still has.
	if o.Kind == wire.Object_CONTEXT && o.Users > 0 {
		for _, child := range t.Live(func(c *Object[S]) bool { return c != o && c.Held(wire.Object_CONTEXT) == o }) {
			t.remove(child)
		}
	}
	for _, held := range o.Holds {
		held.Users--
	}
	o.Gone = true
	delete(t.objects, o.Handle)
}

func (t *Tracker[S]) setMembers(pool *Object[S], op *wire.Op, members []wire.Handle) {
	gone := map[wire.Handle]bool{}
	for _, handle := range pool.Members {
		gone[handle] = true
	}
	for _, handle := range slices.Sorted(slices.Values(members)) {
		delete(gone, handle)
		if t.Get(handle) == nil {
			t.add(wire.Object_SRQ, handle, op, nil).take(pool.Holds)
		}
	}
	for handle := range gone {
		if srq := t.Get(handle); srq != nil {
			t.remove(srq)
		}
	}
	pool.Members = members
}

package checker

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var windowRules = []rule{ops.On((*Call).allocMW), ops.On((*Call).bindMW)}

// A Window is bound, and no request goes through it.
type Window struct {
	Object
	// regions are all that it was bound to, since a bind may have been flushed.
	regions []*Object
	binds   []*send
}

// binding lists the QPs that would fail if the window went now.
func (w *Window) binding() []*QP {
	waiting := lists.Keep(w.binds, func(bind *send) bool { return slices.Contains(bind.from.Sends, bind) })
	return stillSending(lists.Map(waiting, func(bind *send) *Life { return bind.from }))
}

func (c *Call) allocMW(alloc *wire.AllocMw) bool {
	c.mayBeLacking()
	return !alloc.GetType2() && c.create(&Window{})
}

// takesLongRequests reports whether a request may outgrow its place in the queue, which can spoil a later bind.
func takesLongRequests(q *QP) bool {
	return q.Asked.GetCap().GetMaxSendSge() > 2 || q.Asked.GetCap().GetMaxInlineData() > 32
}

func (c *Call) bindMW(bind *wire.BindMw) bool {
	const bindable = uint32(wire.Access_MW_BIND | wire.Access_LOCAL_WRITE)
	// After a bind that has not succeeded, the library has another key for the window than the device.
	unconfirmed := func(earlier *send) bool { return !earlier.delivered }
	w, request := c.subject.(*Window), bind.GetRequest()
	q, m := Find[*QP](c.State, c.Process, bind.GetQp()), Find[*MR](c.State, c.Process, request.GetRemote().GetMr())
	if q == nil || m == nil || q.Partner == nil || q.SendRoom() == 0 || q.SendCQ.Load >= q.SendCQ.Entries ||
		q.PD() != w.PD() || !m.Covers(request.GetRemote(), w.PD(), bindable) ||
		slices.ContainsFunc(w.binds, unconfirmed) ||
		((len(q.Sends) > 0 || takesLongRequests(q)) && c.Spares("MEM-7")) ||
		!c.takeID(request.GetId()) {
		return false
	}
	c.Alone, c.Drain = true, len(c.ended) > 0
	c.enter = func() {
		posted := &send{SendRequest: request, Opcode: ops.OpcodeOf(wire.Opcode_BIND_MW), from: q.Life}
		w.regions, w.binds = append(w.regions, &m.Object), append(w.binds, posted)
		m.pins++
		c.enterSend(posted)
	}
	return c.fits() && c.attach(q)
}

package checker

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var eventRules = []rule{
	ops.On((*Call).getEvent), ops.On((*Call).ackEvent), ops.On((*Call).startDestroy), ops.On((*Call).awaitDestroy),
}

var channelRules = []rule{ops.On((*Call).armCQ), ops.On((*Call).getCQEvent)}

func (c *Call) armCQ(*wire.ArmCq) bool {
	q := c.subject.(*CQ)
	c.claim(q.Handle, condition, uses)
	c.enter = func() { q.armings++ }
	return true
}

func (c *Call) getCQEvent(get *wire.GetCqEvent) bool {
	c.Alone, c.check = true, func(result *wire.Result) {
		if result.GetValue() == nil {
			return
		}
		q, isCQ := c.Get(result.GetNotified()).(*CQ)
		if c.require(isCQ && q.Op.GetCreateCq().GetChannel() == c.Op.GetHandle() && q.armings > 0,
			"a completion event is raised with no cause", "for #%d", result.GetNotified()) {
			q.armings--
		}
	}
	return get.GetHoldAs() == 0
}

func (o *Object) oweEvent() { o.Context.Owing = lists.Union(o.Context.Owing, o) }

func (o *Object) oweNothing() {
	o.Context.Owing = slices.DeleteFunc(o.Context.Owing, func(other *Object) bool { return other == o })
}

func (c *Call) getEvent(get *wire.GetEvent) bool {
	x, wait := c.context, time.Duration(get.GetTimeoutNs())
	c.Await, c.check = true, func(result *wire.Result) {
		switch owing := x.Owing; {
		case result.GetEvent() != nil:
			c.hear(result.GetEvent())
			c.hold(result.GetEvent(), get.GetHoldAs())
		case len(owing) == 0 || wait < c.Patience():
		case owing[0].Kind == wire.Object_SRQ:
			c.require(false, "an SRQ falls below its limit and raises no event", "#%d, after %s", owing[0].Handle, wait)
		default:
			c.require(false, "a QP with an SRQ enters ERR and raises no event", "#%d, after %s", owing[0].Handle, wait)
		}
	}
	return true
}

// hold leaves an event unacknowledged for the destruction of its object, unless a pool destroys that.
func (c *Call) hold(event *wire.Event, held wire.Handle) {
	switch about := c.Get(event.GetObject()); {
	case held == 0:
	case about != nil && about.Base().pins == 0:
		about.Base().heldEvents = append(about.Base().heldEvents, held)
	default:
		c.wanted = append(c.wanted, Probe(c.Process, held, &wire.AckEvent{}))
	}
}

func (s *State) hear(event *wire.Event) {
	var expected bool
	switch about := s.Get(event.GetObject()).(type) {
	case *SRQ:
		expected = event.GetType() == wire.EventType_SRQ_LIMIT_REACHED && about.allowed > 0
		about.allowed--
		about.heard = true
		about.oweNothing()
	case *QP:
		switch event.GetType() {
		case wire.EventType_COMM_EST:
			expected = true
		case wire.EventType_QP_LAST_WQE_REACHED:
			expected = about.everBroken
			about.oweNothing()
		case wire.EventType_QP_FATAL, wire.EventType_QP_REQ_ERR, wire.EventType_QP_ACCESS_ERR:
			expected = about.everBroken
		}
		if !expected && s.lowMemory {
			s.Abandoned = "a QP fails"
		}
	default:
		// A port may change for reasons of its own.
		expected = event.GetObject() == 0 && event.GetType() != wire.EventType_DEVICE_FATAL
	}
	s.require(expected, event.GetType().String()+" is raised with no cause", "on #%d", event.GetObject())
}

// startDestroy takes a task that destroys an object whose events are held, and no other.
func (c *Call) startDestroy(start *wire.Start) bool {
	if c.Purpose == history.Purpose_STEP || len(start.GetOps()) != 1 {
		return false
	}
	op := start.GetOps()[0]
	destroy := &Call{State: c.State, Record: &history.Record{Process: c.Process, Op: op}, declared: ops.Of(op)}
	c.enter = func() {
		destroy.apply()
		c.destroying = destroy
	}
	return op.GetDestroy() != nil && destroy.findSubject() && destroy.destroy(nil) && len(destroy.HeldEvents) > 0
}

func (c *Call) ackEvent(*wire.AckEvent) bool {
	c.enter = func() {
		if c.destroying != nil && slices.Contains(c.destroying.HeldEvents, c.Op.GetHandle()) {
			c.destroying.HeldEvents = c.destroying.HeldEvents[1:]
		}
	}
	return true
}

func (c *Call) awaitDestroy(await *wire.Await) bool {
	destroy := c.destroying
	c.check = func(result *wire.Result) {
		done, held, handle := result.GetTask().GetDone(), len(destroy.HeldEvents), destroy.Op.GetHandle()
		for _, result := range result.GetTask().GetResults() {
			destroy.judge(result)
		}
		c.require(!done || held == 0, destroy.Verb+" returns before its events are acknowledged", "#%d had %d",
			handle, held)
		c.require(done || held > 0 || await.GetTimeoutNs() < c.PatienceNs,
			destroy.Verb+" does not return once its events are acknowledged", "#%d", handle)
	}
	return destroy != nil
}

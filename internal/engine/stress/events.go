package stress

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A debtor returns the symptom if the event that it owes never comes, or nothing.
type debtor interface {
	thing
	debt() string
}

func (s *srq) debt() string {
	if s.owes {
		return "an SRQ falls below its limit and raises no event"
	}
	return ""
}

func (q *qp) debt() string {
	if q.owesLastWQE {
		return "a QP with an SRQ enters ERR and raises no event"
	}
	return ""
}

// getEventStep reads one event if there is one. With hold_as it settles, and acknowledges nothing.
func (p *player) getEventStep(op *wire.Op) bool {
	x := find[*deviceContext](p, op.GetHandle())
	switch {
	case x == nil:
		return false
	case op.GetGetEvent().GetHoldAs() != 0:
		p.settle(true)
	default:
		p.claim(on(&x.object, existence, uses))
		p.must(op.Name(), wire.On(x.handle, &wire.GetEvent{}), func(result *wire.Result) { p.hear(result.GetEvent()) })
		if p.thread == 0 {
			p.flush()
		}
	}
	return true
}

func (p *player) awaitEvents(x *deviceContext, hold bool) {
	for !p.ended() {
		x.owing = slices.DeleteFunc(x.owing, func(d debtor) bool { return d.base().gone || d.debt() == "" })
		// A batch reads many, since each of a crowd's QPs may owe one.
		count, wait, heard := min(len(x.owing)+1, maxBatch), time.Duration(0), 0
		if len(x.owing) > 0 {
			wait = p.patience()
		}
		for i := range count {
			get := &wire.GetEvent{}
			if i == 0 {
				get.TimeoutNs = int64(wait)
			}
			if hold {
				get.HoldAs = p.newHandle()
			}
			p.must("", wire.On(x.handle, get), func(result *wire.Result) {
				if event := result.GetEvent(); event != nil {
					heard++
					p.hear(event)
					p.keep(x, event, get.GetHoldAs())
				}
			})
		}
		if p.flush(); heard == 0 && len(x.owing) > 0 {
			p.require(false, x.owing[0].debt(), "#%d, after %s", x.owing[0].base().handle, wait)
		}
		if heard == 0 {
			return
		}
	}
}

// keep leaves an event unacknowledged for the destruction of its object, unless a pool destroys that.
func (p *player) keep(x *deviceContext, event *wire.Event, held wire.Handle) {
	if held == 0 {
		return
	}
	if about := p.objects[event.GetObject()]; about != nil && about.base().pins == 0 {
		about.base().heldEvents = append(about.base().heldEvents, held)
	} else {
		p.followUps = append(p.followUps, p.sure(x.process, "", wire.On(held, &wire.AckEvent{}), nil))
	}
}

func (p *player) hear(event *wire.Event) {
	if event == nil {
		return
	}
	p.totals.Events++
	expected := true
	switch about := p.objects[event.GetObject()].(type) {
	case *srq:
		expected = event.GetType() == wire.EventType_SRQ_LIMIT_REACHED && about.allowed > 0
		about.allowed--
		about.heard, about.owes = true, false
	case *qp:
		switch event.GetType() {
		case wire.EventType_COMM_EST:
		case wire.EventType_QP_LAST_WQE_REACHED:
			expected, about.owesLastWQE = about.everSpoilt, false
		case wire.EventType_QP_FATAL, wire.EventType_QP_REQ_ERR, wire.EventType_QP_ACCESS_ERR:
			expected = about.everSpoilt
		default:
			expected = false
		}
		if !expected && p.squeezed {
			p.abandoned = "a QP fails"
		}
	default:
		// A port may change for reasons of its own.
		expected = event.GetObject() == 0 && event.GetType() != wire.EventType_DEVICE_FATAL
	}
	p.require(expected, fmt.Sprintf("%s is raised with no cause", event.GetType()), "on #%d", event.GetObject())
}

// destroyUnderEvents acknowledges one by one, while another thread waits in the destroy.
func (p *player) destroyUnderEvents(o *object) {
	task, verb := p.newHandle(), "destroy_"+string(o.kind)
	destroy := p.sure(o.process, verb, wire.On(o.handle, &wire.Destroy{}), nil)
	p.must("", wire.On(task, &wire.Start{Ops: []*wire.Op{destroy.op}}), nil)
	for _, held := range o.heldEvents {
		early := p.try(wire.On(task, &wire.Await{TimeoutNs: int64(p.lab.Info().Scale(time.Millisecond))})).GetTask()
		if early.GetDone() {
			destroy.judge(early.GetResults()[0])
			p.require(false, verb+" returns before its events are acknowledged", "#%d had %d", o.handle,
				len(o.heldEvents))
		}
		p.must("", wire.On(held, &wire.AckEvent{}), nil)
	}
	done := p.try(wire.On(task, &wire.Await{TimeoutNs: int64(p.patience())})).GetTask()
	if p.require(done.GetDone(), verb+" does not return once its events are acknowledged", "#%d", o.handle) {
		destroy.judge(done.GetResults()[0])
	}
}

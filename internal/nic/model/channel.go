package model

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var channelVerbs = cases{ops.On((*Call).createChannel), ops.On((*Call).armCQ), ops.On((*Call).getCQEvent)}

// A Channel has the completion events of some CQs.
type Channel struct {
	Object
	// Events have been raised and not read, oldest first.
	Events []*CQ
	raised sim.Signal
}

func (c *Call) createChannel(create *wire.CreateChannel) *wire.Result {
	return c.create(&Channel{Object: c.newObject(wire.Object_CHANNEL, find[*Context](c, create.GetContext()))})
}

func (c *Call) armCQ(arm *wire.ArmCq) *wire.Result {
	subject[*CQ](c).OnNIC.Arm(arm.GetSolicitedOnly())
	return &wire.Result{}
}

// Notify is how the NIC raises a completion event.
func (q *CQ) Notify() {
	if q.Channel != nil {
		q.Channel.Events = append(q.Channel.Events, q)
		q.Channel.raised.Broadcast()
	}
}

func (q *CQ) unplug(*Call) {
	if q.Channel != nil {
		q.Channel.Events = slices.DeleteFunc(q.Channel.Events, func(of *CQ) bool { return of == q })
	}
}

func (c *Call) getCQEvent(get *wire.GetCqEvent) *wire.Result {
	h := subject[*Channel](c)
	if !c.World.Await(&h.raised, time.Duration(get.GetTimeoutNs()), func() bool { return len(h.Events) > 0 }) {
		return &wire.Result{}
	}
	cq := h.Events[0]
	h.Events = h.Events[1:]
	c.hold(get.GetHoldAs(), &cq.Object)
	return &wire.Result{Value: &wire.Result_Notified{Notified: cq.Handle}}
}

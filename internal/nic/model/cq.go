package model

import (
	"errors"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

var cqVerbs = cases{ops.On((*Call).createCQ), ops.On((*Call).resizeCQ), ops.On((*Call).poll),
	ops.On((*Call).modifyCQ)}

// A CQ is a completion queue.
type CQ struct {
	Object
	Depth uint32
	// Completions have not been polled, oldest first.
	Completions []nic.Completion
	// Channel may be nil.
	Channel *Channel
	OnNIC   nic.CQ

	timestamps bool
	filled     sim.Signal
}

const cqeBytes = 64

func (c *Call) createCQ(create *wire.CreateCq) *wire.Result {
	x := find[*Context](c, create.GetContext())
	if create.GetEntries() == 0 || create.GetEntries() > maxCQE || create.GetVector() >= vectors {
		return Null(wire.Errno_EINVAL)
	}
	cq := &CQ{Object: c.newObject(wire.Object_CQ, x), Depth: create.GetEntries(),
		Channel: findOptional[*Channel](c, create.GetChannel()), timestamps: create.GetExtended().GetTimestamps()}
	if cq.timestamps && !c.Device.Can(wire.FeatureTimestamps) {
		return Null(wire.Errno_EOPNOTSUPP)
	}
	if cq.Channel != nil {
		cq.Holds = append(cq.Holds, &cq.Channel.Object)
	}
	if parent := create.GetExtended().GetPd(); parent != 0 {
		cq.Holds = append(cq.Holds, &c.findDomain(wire.Object_PD, parent).Object)
	}
	cq.View.Vector = create.GetVector()
	cq.Bytes, cq.OnNIC.Owner = WholePages(uint64(cq.Depth)*cqeBytes), cq
	return c.create(cq)
}

// resizeCQ keeps the CQ's memory as it is.
func (c *Call) resizeCQ(resize *wire.ResizeCq) *wire.Result {
	cq := subject[*CQ](c)
	switch entries := resize.GetEntries(); {
	case entries == 0, entries > maxCQE, int(entries) < len(cq.Completions):
		return Status(wire.Errno_EINVAL)
	case !c.command(wire.Command_MODIFY, &cq.Object):
		return Status(wire.Errno_EIO)
	}
	cq.Depth = resize.GetEntries()
	return &wire.Result{}
}

// modifyCQ only tells the device, since a moderation allows events to be late and ours never are.
func (c *Call) modifyCQ(modify *wire.ModifyCq) *wire.Result {
	switch cq, asked := subject[*CQ](c), modify.GetModeration(); {
	case !c.Device.Can(wire.FeatureCQModeration):
		return Status(wire.Errno_EOPNOTSUPP)
	case max(asked.GetCount(), asked.GetMicroseconds()) > maxModeration:
		return Status(wire.Errno_EINVAL)
	case !c.command(wire.Command_MODIFY, &cq.Object):
		return Status(wire.Errno_EIO)
	default:
		cq.View.Moderation = asked
		return &wire.Result{}
	}
}

// Push is how the NIC stores a completion.
func (q *CQ) Push(completion nic.Completion) bool {
	return q.Lost || q.Context.Process.Complete(q, completion)
}

func (q *CQ) store(completion nic.Completion) bool {
	if len(q.Completions) == int(q.Depth) {
		return false
	}
	if q.timestamps {
		completion.Timestamp = uint64(q.Context.Process.World.Now())
	}
	q.Completions = append(q.Completions, completion)
	q.filled.Broadcast()
	return true
}

// poll sleeps between completions, where a real one would spin.
func (c *Call) poll(poll *wire.Poll) *wire.Result {
	cq := subject[*CQ](c)
	polled := &wire.Completions{}
	c.World.Await(&cq.filled, time.Duration(poll.GetTimeoutNs()), func() bool {
		if cq.removed {
			executor.Refuse(errors.New("the CQ was destroyed during the poll"))
		}
		polled.Entries = append(polled.Entries, c.pollOnce(cq, int(poll.GetCount())-len(polled.Entries))...)
		return len(polled.Entries) == int(poll.GetCount())
	})
	return &wire.Result{Value: &wire.Result_Completions{Completions: polled}}
}

func (c *Call) pollOnce(cq *CQ, most int) (polled []*wire.Completion) {
	var qps []*QP
	for _, completion := range cq.Completions[:min(most, len(cq.Completions))] {
		polled = append(polled, completion.Completion)
		if qp := c.QPs[completion.GetQpNumber()]; qp != nil {
			qps = append(qps, qp)
			if completion.IsSend {
				qp.SQ.Freed = completion.Retired
			}
		}
	}
	cq.Completions = cq.Completions[len(polled):]
	c.Driver.Polled(c, cq.Context, qps)
	return polled
}

// clean drops the completions of a QP that is reset or destroyed.
func (q *CQ) clean(qp *QP) {
	if q != nil {
		q.Completions = slices.DeleteFunc(q.Completions, func(c nic.Completion) bool {
			return c.GetQpNumber() == qp.Number
		})
	}
}

package stress

import (
	"fmt"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A call is an op on its way to a process.
type call struct {
	process string
	op      *wire.Op
	// verb names it among the latencies and in a symptom. It is empty for what is no verb, or waits.
	verb   string
	judge  func(*wire.Result)
	result *wire.Result
}

const (
	maxBatch = 256
	// keptCalls is how many of the last calls a finding shows.
	keptCalls = 80
)

// A caller batches calls, since a round trip costs milliseconds. After the first trouble it makes no more.
type caller struct {
	lab    lab.Lab
	totals *Totals
	onTrip func()
	// process and thread are those of the step that is being played.
	process string
	thread  uint32

	queue []*call
	// followUps come from judges, which must not disturb the queue.
	followUps []*call
	race      race
	// trips counts the round trips, and lastHandle the handles that no step names.
	trips      int
	lastHandle wire.Handle
	recent     []*call
	// delay is what the device is armed to add to a command.
	delay time.Duration

	// symptom is the check that failed, in words that are the same from run to run.
	symptom, detail string
	// abandoned says that something failed which cannot be held against the driver.
	abandoned string
	// err is the lab's.
	err error
}

func (c *caller) ended() bool { return c.symptom != "" || c.abandoned != "" || c.err != nil }

// require notes the symptom unless the condition holds.
func (c *caller) require(holds bool, symptom, format string, arguments ...any) bool {
	if !holds && !c.ended() {
		c.symptom, c.detail = symptom, fmt.Sprintf(format, arguments...)
	}
	return holds
}

// ownHandles is where the handles start that steps may not use.
const ownHandles = 1 << 30

func (c *caller) newHandle() wire.Handle {
	c.lastHandle++
	return ownHandles + c.lastHandle
}

// patience is how long nothing may happen before that is a symptom.
func (c *caller) patience() time.Duration { return c.lab.Info().Scale(3 * time.Second) }

// add puts a call on the step's thread.
func (c *caller) add(next *call) {
	if c.thread != 0 {
		c.race.add(c.thread, next)
		return
	}
	c.join("")
	c.enqueue(next)
}

func (c *caller) enqueue(next *call) {
	if len(c.queue) >= maxBatch || (len(c.queue) > 0 && c.queue[0].process != next.process) {
		c.flush()
	}
	c.queue = append(c.queue, next)
}

// catchUp has all calls so far made and judged, and keeps the rest of the step out of any race.
func (c *caller) catchUp() {
	c.thread = 0
	c.join("")
	c.flush()
}

func (c *caller) flush() {
	for len(c.queue)+len(c.followUps) > 0 {
		if len(c.queue) == 0 {
			process := c.followUps[0].process
			var others []*call
			for _, next := range c.followUps {
				if next.process == process && len(c.queue) < maxBatch {
					c.queue = append(c.queue, next)
				} else {
					others = append(others, next)
				}
			}
			c.followUps = others
		}
		batch := c.queue
		c.queue = nil
		c.execute(batch)
		c.judge(batch)
	}
}

func opsOf(calls []*call) []*wire.Op {
	ops := make([]*wire.Op, len(calls))
	for i, each := range calls {
		ops[i] = each.op
	}
	return ops
}

// execute takes the calls of one process.
func (c *caller) execute(batch []*call) {
	if c.ended() {
		return
	}
	c.trips++
	c.onTrip()
	var results []*wire.Result
	results, c.err = c.lab.Execute(batch[0].process, opsOf(batch))
	for i, result := range results {
		batch[i].result = result
	}
	if c.err != nil {
		c.remember(batch...)
	}
}

func (c *caller) judge(calls []*call) {
	for _, each := range calls {
		if each.result == nil || c.ended() {
			continue
		}
		c.remember(each)
		took := time.Duration(each.result.GetEndNs() - each.result.GetStartNs())
		if each.verb != "" {
			c.totals.time(each.verb, took)
			if c.delay > 0 && took >= c.delay {
				c.totals.Fired[deviceDelay]++
				c.delay = 0
			}
		}
		if each.judge != nil {
			each.judge(each.result)
		}
	}
}

func (c *caller) remember(calls ...*call) {
	if c.recent = append(c.recent, calls...); len(c.recent) > 2*keptCalls {
		c.recent = slices.Clone(c.recent[len(c.recent)-keptCalls:])
	}
}

func (c *caller) trace() (lines []string) {
	for _, each := range c.recent[max(0, len(c.recent)-keptCalls):] {
		line := ops.Describe(each.op, each.result)
		if each.process != lab.Main {
			line = "(" + each.process + ") " + line
		}
		lines = append(lines, line)
	}
	return lines
}

// try makes a call whose outcome is open, and returns nil if the episode has ended.
func (c *caller) try(op *wire.Op) *wire.Result {
	c.thread = 0
	tried := &call{process: c.process, op: op}
	c.add(tried)
	if c.flush(); c.ended() {
		return nil
	}
	c.require(!tried.result.Failed() || tried.result.Cause() != wire.Errno_OK, op.Name()+" fails and sets no error",
		"#%d", op.GetHandle())
	return tried.result
}

// refuse makes a call that has to fail.
func (c *caller) refuse(what string, op *wire.Op) *wire.Result {
	result := c.try(op)
	c.require(result.Failed(), what+" is accepted", "#%d", op.GetHandle())
	return result
}

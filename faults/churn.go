package faults

import (
	"fmt"
	"time"

	"github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// killOdds is one in how many specs have a process killed beside them. Starting
// its successor takes as long as several specs.
const killOdds = 4

// churn runs workers in a process of its own, and under the full mix also one on
// each SRQ and DCA pool that the spec lends, and a process that is killed with its QPs.
type churn struct {
	lab     *harness.Lab
	options *churnOptions
	process *harness.Process
	workers []*worker
	lodgers lodgers
	victim  *victim
	paused  bool

	lifecycles uint64
	active     time.Duration
}

// A worker repeats a round of lifecycles as a task.
type worker struct {
	task       wire.Handle
	round      []*wire.Op
	lifecycles int
}

func startChurn(lab *harness.Lab, options *churnOptions) *churn {
	c := &churn{lab: lab, options: options, process: lab.Helper("churn")}
	c.lodgers = lodgers{churn: c, contexts: map[wire.Handle]wire.Handle{}}
	lifecycles := []lifecycle{plainLifecycle}
	if options.mix.value == fullMix {
		lifecycles = allLifecycles
		if lab.Rand().IntN(killOdds) == 0 {
			c.victim = newVictim(lab)
		}
	}
	endpoint := c.process.Open()
	for range options.workers.value {
		c.workers = append(c.workers, newWorker(newSite(lab, endpoint), lifecycles))
	}
	c.startWorkers()
	return c
}

func newWorker(s site, lifecycles []lifecycle) *worker {
	return &worker{task: s.process.NewHandle(), round: s.round(lifecycles), lifecycles: len(lifecycles)}
}

func (c *churn) start(w *worker) *wire.Op {
	return wire.On(w.task, &wire.Start{Ops: w.round, Repeat: true, IntervalNs: int64(c.options.interval(w.lifecycles))})
}

func (c *churn) stop(w *worker) *wire.Op {
	return wire.On(w.task, &wire.Await{Stop: true, TimeoutNs: int64(4 * c.lab.Patience())})
}

// account judges a worker that was told to stop.
func (c *churn) account(w *worker, task *wire.Task) {
	c.lab.Require("a round of churn ends", task.GetDone()).To(gomega.BeTrue())
	c.requireSuccess(w.round, task.GetResults())
	c.lifecycles += task.GetRounds() * uint64(w.lifecycles)
}

func (c *churn) requireSuccess(ops []*wire.Op, results []*wire.Result) {
	var failures []string
	for i, result := range results {
		if result.Failed() {
			failures = append(failures, fmt.Sprint(ops[i].Name(), ": ", result.Cause()))
		}
	}
	c.lab.Require("verbs of the churn that failed", failures).To(gomega.BeEmpty())
}

func (c *churn) startWorkers() {
	var last *harness.Pending
	for _, w := range c.workers {
		last = c.process.MustAll(c.start(w))
	}
	last.Result()
}

func (c *churn) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	c.victim.beforeBatch()
	if c.options.mix.value == fullMix {
		return c.lodgers.around(ops, next)
	}
	return next(ops)
}

func (c *churn) Pause() {
	if c.paused {
		return // A spec that is skipped during a pause goes straight to Stop.
	}
	c.paused = true
	c.lifecycles += c.victim.finish()
	c.victim = nil
	c.lodgers.evictAll()
	stopped := make([]*harness.Pending, len(c.workers))
	for i, w := range c.workers {
		stopped[i] = c.process.MustAll(c.stop(w))
	}
	var longest time.Duration
	for i, w := range c.workers {
		task := stopped[i].Result().GetTask()
		c.account(w, task)
		longest = max(longest, time.Duration(task.GetElapsedNs()))
	}
	c.active += longest
}

func (c *churn) Resume() {
	c.paused = false
	c.startWorkers()
}

func (c *churn) Stop() (uint64, time.Duration) {
	c.Pause()
	return c.lifecycles, c.active
}

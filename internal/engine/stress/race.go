package stress

import (
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A race is calls on several threads, whose order does not matter to what must come of them.
type race struct {
	lanes []*lane
	calls []*call
	// claims are what its calls rely on, or change.
	claims map[aspect][]laneClaim
	// posted counts the receives that it gives each SRQ.
	posted map[*srq]int
}

type lane struct {
	process string
	thread  uint32
	calls   []*call
}

func (r *race) add(thread uint32, next *call) {
	i := slices.IndexFunc(r.lanes, func(l *lane) bool { return l.process == next.process && l.thread == thread })
	if i < 0 {
		i, r.lanes = len(r.lanes), append(r.lanes, &lane{process: next.process, thread: thread})
	}
	r.lanes[i].calls, r.calls = append(r.lanes[i].calls, next), append(r.calls, next)
}

// An aspect is a part of an object that calls can contend for.
type aspect struct {
	handle wire.Handle
	part   part
}

type part int

const (
	existence part = iota
	// condition is a QP's state, an SRQ's size and limit, or a CQ's size.
	condition
	sending
	receiving
	polling
	// numbers, of no object, is which QP answers to which number.
	numbers
)

type mode int

const (
	// changes conflicts with every claim.
	changes mode = iota
	// uses and frees each conflict with all but their like.
	uses
	frees
	// follows waits for a change that came before, and lets a later one race with it.
	follows
)

type claim struct {
	aspect
	mode mode
}

type laneClaim struct {
	process string
	thread  uint32
	mode    mode
}

func on(o *object, part part, mode mode) claim { return claim{aspect{o.handle, part}, mode} }

// claim ends the race first, if a claim of the step conflicts with one of another thread.
func (c *caller) claim(claims ...claim) {
	if c.thread == 0 {
		c.join("")
		return
	}
	for _, wanted := range claims {
		if slices.ContainsFunc(c.race.claims[wanted.aspect], func(held laneClaim) bool {
			elsewhere := held.process != c.process || held.thread != c.thread
			return elsewhere && (held.mode == changes || (wanted.mode != follows && wanted.mode != held.mode))
		}) {
			c.join("")
		}
	}
	if c.race.claims == nil {
		c.race.claims, c.race.posted = map[aspect][]laneClaim{}, map[*srq]int{}
	}
	for _, wanted := range claims {
		if held := (laneClaim{c.process, c.thread, wanted.mode}); wanted.mode != follows &&
			!slices.Contains(c.race.claims[wanted.aspect], held) {
			c.race.claims[wanted.aspect] = append(c.race.claims[wanted.aspect], held)
		}
	}
}

// join runs the race. The threads of a victim are left running.
func (c *caller) join(victim string) {
	r := c.race
	if c.race = (race{}); len(r.calls) == 0 {
		return
	}
	c.flush()
	if len(r.lanes) > 1 {
		c.totals.Races++
	}
	// The last lane takes the main thread, which starts soonest after the others.
	slices.SortStableFunc(r.lanes, func(a, b *lane) int { return strings.Compare(a.process, b.process) })
	var schedule, awaits []*call
	for i, l := range r.lanes {
		if i == len(r.lanes)-1 && l.process != victim {
			schedule = append(schedule, l.calls...)
			continue
		}
		task := c.newHandle()
		schedule = append(schedule, &call{process: l.process, op: wire.On(task, &wire.Start{Ops: opsOf(l.calls)})})
		if l.process != victim {
			limit := c.patience() + c.lab.Info().Scale(time.Duration(len(l.calls))*100*time.Millisecond)
			awaits = append(awaits, &call{process: l.process, op: wire.On(task,
				&wire.Await{TimeoutNs: int64(limit)}), judge: func(result *wire.Result) {
				c.require(result.GetTask().GetDone(), "a verb on one of several threads does not return",
					"its thread was given %s", limit)
				for i, result := range result.GetTask().GetResults() {
					l.calls[i].result = result
				}
			}})
		}
	}
	slices.Reverse(awaits)
	for schedule = append(schedule, awaits...); len(schedule) > 0; {
		n := 1
		for n < len(schedule) && schedule[n].process == schedule[0].process {
			n++
		}
		c.execute(schedule[:n])
		schedule = schedule[n:]
	}
	for _, await := range awaits {
		if await.result != nil {
			await.judge(await.result)
		}
	}
	if c.ended() {
		c.remember(r.calls...)
	}
	// A poll may see what a call did that was planned after it.
	observes := func(each *call) bool { return each.op.GetPoll() != nil || each.op.GetGetEvent() != nil }
	c.judge(slices.DeleteFunc(slices.Clone(r.calls), observes))
	c.judge(slices.DeleteFunc(r.calls, func(each *call) bool { return !observes(each) }))
	c.followUps = slices.DeleteFunc(c.followUps, func(each *call) bool { return each.process == victim })
	c.flush()
}

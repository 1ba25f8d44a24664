package emitc

import (
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A task is one Start. Tasks are numbered in order, since their handles are used again.
type task struct {
	number           uint32
	handle           wire.Handle
	repeats, awaited bool
	lines            []string
}

func (t *task) function() string { return fmt.Sprint("thread", t.number) }

func (s *statement) schedule() []string {
	if s.inTask {
		s.refusal.add("a start or await within a task")
		return nil
	}
	if start := s.op.GetStart(); start != nil {
		return s.start(start)
	}
	for _, t := range slices.Backward(s.tasks) {
		if t.handle == s.op.GetHandle() {
			return s.awaitLines(t, s.op.GetAwait())
		}
	}
	return nil
}

func (s *statement) start(start *wire.Start) []string {
	t := &task{number: uint32(len(s.tasks) + 1), handle: s.op.GetHandle(), repeats: start.GetRepeat()}
	s.tasks = append(s.tasks, t)
	variable := s.objects.variable(kindTask, t.number)
	for _, op := range start.GetOps() {
		t.lines = append(t.lines, s.lines(op, true)...)
	}
	if t.repeats {
		again := fmt.Sprintf("} while (again(&%s, %s));", variable, s.wait(start.GetIntervalNs()))
		t.lines = slices.Concat([]string{"do {"}, indent(t.lines), []string{again})
	}
	return []string{fmt.Sprintf("start(&%s, %s);", variable, t.function())}
}

func (p *program) awaitLines(t *task, await *wire.Await) (lines []string) {
	variable := p.objects.variable(kindTask, t.number)
	if t.repeats && await.GetStop() {
		lines = append(lines, variable+".stop = true;")
	}
	// An await with no time only looks, and one that does not stop a loop only lets it run.
	t.awaited = t.awaited || await.GetTimeoutNs() > 0 && (await.GetStop() || !t.repeats)
	return append(lines, try("await(&%s, %s)", variable, p.wait(await.GetTimeoutNs()))+";")
}

func (p *program) unfinishedTasks() []*task {
	return slices.DeleteFunc(slices.Clone(p.tasks), func(t *task) bool { return t.awaited })
}

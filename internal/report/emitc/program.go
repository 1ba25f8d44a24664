package emitc

import (
	"fmt"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A program is the part of the C file that comes from the trace.
type program struct {
	refusal *RefusalError
	objects *objects
	tasks   []*task
	// run has the lines of the main thread.
	run []string
	// opened is the first Open. The others must agree with it.
	opened *wire.Open
	// waits is how long all waits take if each runs out.
	waits time.Duration
	// lastNth is the highest number given to fail-nth, or 0.
	lastNth uint32

	killed, hasAddresses, hasEvents bool
}

func translate(calls []*replayfile.Step, refusal *RefusalError) *program {
	p := &program{refusal: refusal, objects: newObjects(calls)}
	for _, step := range calls {
		p.run = append(p.run, remarks(step)...)
		if op := step.GetOp(); op != nil {
			p.run = append(p.run, p.lines(op, false)...)
		}
		p.killed = p.killed || step.GetKill() != nil
	}
	p.run = append(p.run, p.ending()...)
	if p.opened == nil && len(refusal.Causes) == 0 {
		refusal.add("a trace that opens no device")
	}
	return p
}

func remarks(step *replayfile.Step) (lines []string) {
	if step.GetCause() {
		lines = append(lines, "// This call is the cause.")
	}
	if symptom := step.GetSymptom(); symptom.Failed() {
		lines = append(lines, fmt.Sprintf("// The bug shows here, as a failure with errno %d.", symptom.Cause()))
	} else if symptom != nil {
		lines = append(lines, "// The bug shows in the outcome of this call.")
	}
	return lines
}

// ending keeps an exit from cutting short what was under way when the trace ended.
func (p *program) ending() []string {
	unfinished := p.unfinishedTasks()
	switch {
	case p.killed && len(unfinished) > 0:
		return []string{"jitter();", "raise(SIGKILL);"}
	case p.killed:
		return []string{"raise(SIGKILL);"}
	case len(unfinished) == 0 && len(p.objects.live) == 0:
		return nil
	}
	const linger, patience = 100 * time.Millisecond, 5 * time.Second
	lines := []string{"// The recording ends here. Let what is under way go on.", "nap(" + p.wait(int64(linger)) + ");"}
	for _, t := range unfinished {
		lines = append(lines, p.awaitLines(t, &wire.Await{Stop: true, TimeoutNs: int64(patience)})...)
	}
	return lines
}

// wait gives a time in C, and allows for it in the round's deadline.
func (p *program) wait(ns int64) string {
	const longest = 10 * time.Minute
	length := min(max(time.Duration(ns), 0), longest)
	p.waits += length
	if length > 0 && length%time.Millisecond == 0 {
		return fmt.Sprintf("%d * MS", length.Milliseconds())
	}
	return fmt.Sprint(length.Nanoseconds())
}

// neighbours is how many rounds it takes to try each number near that of fail-nth.
// A sanitizer's own allocations can double a number.
func (p *program) neighbours() int {
	const slack, widest = 20, 500
	return 2*min(int(p.lastNth)+slack, widest) + 1
}

func (p *program) rounds() int {
	const few, many = 10, 1000
	switch {
	case len(p.tasks) > 0:
		return max(many, p.neighbours())
	case p.lastNth > 0:
		return p.neighbours()
	}
	return few
}

func (p *program) source() string {
	var text strings.Builder
	text.WriteString(p.objects.declarations())
	for _, t := range p.tasks {
		text.WriteString(function(t.function(), t.lines))
	}
	text.WriteString(function("run", p.run))
	return text.String()
}

func function(name string, lines []string) string {
	return fmt.Sprintf("\nstatic void %s(void)\n{\n%s\n}\n", name, strings.Join(indent(lines), "\n"))
}

func indent(lines []string) (indented []string) {
	for _, line := range lines {
		indented = append(indented, "\t"+strings.ReplaceAll(line, "\n", "\n\t"))
	}
	return indented
}

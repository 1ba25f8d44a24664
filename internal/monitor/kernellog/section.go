package kernellog

import (
	"regexp"
	"slices"
	"strings"
)

// A section is a heading with the lines that belong to it.
type section struct {
	heading
	lines []line
	last  bool // nothing follows in its stream, so it may be cut short
}

// maxWarnMessage bounds the lines between "cut here" and the heading of a WARN.
const maxWarnMessage = 4

const cutHere = "[ cut here ]"

var (
	rule     = opens(`={20,}$`)
	traceEnd = opens(` ?</TASK>|---\[ end `)
	panicEnd = opens(` ?</TASK>|Kernel Offset:|---\[ end `)
	heldLock = opens(` #\d+: `)

	// leadIn matches a line that gives the reason for the WARN, BUG or oops after it.
	leadIn = opens(
		`usercopy: Kernel memory |detected buffer overflow in |CFI failure at |BUG: key \w+ has not been registered`)

	// noteDetail matches what may follow a heading that has no trace.
	noteDetail = opens(`\s|$|ref_tracker: |leaked reference|Showing busy workqueues|workqueue \S+: flags=|pool \d+: `)

	// harmlessTrace opens a trace that a report cut short must not take for its own.
	harmlessTrace = regexp.MustCompile(
		`^FAULT_INJECTION: |: page allocation failure|: vmalloc error| invoked oom-killer|^sysrq: `)

	// trailer matches what may follow a report's first trace and still be part of it.
	trailer = opens(strings.Join([]string{
		`\s|$|---\[ end |=+$`,
		`(?:RIP|Code|R[A-Z0-9]{2}|[FC]S|[CD]R\d|PKRU|CPU|Tainted):`,
		`(?:Hardware name|Workqueue|Modules linked in|Call Trace):`,
		`note: .* exited with|Kernel Offset:|Disabling lock debugging|Shutting down cpus`,
		`FIX |Object |Allocated in |Freed in `,
		`INFO: task .+ blocked on an? |Future hung task|Showing all locks|\d+ locks? held by `,
		`rcu: |task:|Sending NMI|NMI backtrace`,
		`Call trace:|pstate: |(?:pc|lr|sp) : |pmr(?:_save)?: |x\d[\d ]: |Task dump for CPU`,
		`SMP: stopping secondary|PHYS_OFFSET:|CPU features:|Memory Limit:`,
	}, "|"))
)

// findSections is told whether the kernel stamps its lines with the time, which no program on its console does.
func findSections(lines []line, stamped bool) (sections []section) {
	type opening struct {
		heading
		start, at int
	}
	var openings []opening
	floor := 0
	for i, l := range lines {
		h, ok := parseHeading(l.text)
		if !ok && (l.prefix != "" || !stamped) && !isWarnMessage(lines, i) {
			h, ok = parseUnknownHeading(l.text)
		}
		if ok {
			start := floor + preambleStart(h.kind, lines[floor:i])
			if start > floor && leadIn.MatchString(lines[start-1].text) {
				start--
			}
			openings = append(openings, opening{h, start, i})
			floor = i + 1
		}
	}

	for i, o := range openings {
		limit := len(lines)
		if i+1 < len(openings) {
			limit = openings[i+1].start
		}
		end := o.at + bodyLength(o.kind, lines[o.at:limit])
		sections = append(sections, section{o.heading, lines[o.start:end], end == len(lines)})
	}
	return sections
}

// isWarnMessage reports whether a line is what a WARN has to say, which comes just before its heading or just after.
func isWarnMessage(lines []line, i int) bool {
	if i == 0 || i+1 == len(lines) {
		return false
	}
	isWarn := func(l line) bool {
		h, ok := parseHeading(l.text)
		return ok && h.kind == kindWarning
	}
	return strings.Contains(lines[i-1].text, cutHere) && isWarn(lines[i+1]) ||
		strings.HasPrefix(lines[i+1].text, "Modules linked in:") && isWarn(lines[i-1])
}

// preambleStart finds the rule or "cut here" among the lines before a heading.
// It returns len(before) if there is none.
func preambleStart(k kind, before []line) int {
	last := len(before) - 1
	switch k {
	case kindLockdep, kindLockLeak, kindKASAN, kindSampled, kindSlub:
		if last >= 0 && rule.MatchString(before[last].text) {
			return last
		}
	default:
		for i := last; i >= max(0, last-maxWarnMessage); i-- {
			if strings.Contains(before[i].text, cutHere) {
				return i
			}
		}
	}
	return len(before)
}

// bodyLength counts the lines that belong to the heading in lines[0].
func bodyLength(k kind, lines []line) int {
	closing, root := traceEnd, arm64TraceEnd(lines)
	switch k {
	case kindNote, kindStuck:
		return noteLength(lines)
	case kindUnknown:
		if n := bodyLength(kindOther, lines); slices.ContainsFunc(lines[:n], opensCallTrace) {
			return n
		}
		return noteLength(lines)
	case kindKASAN, kindSampled:
		closing, root = rule, -1
	case kindLockLeak:
		closing = heldLock
	case kindPanic:
		closing = panicEnd
	}
	closed := false
	for i := 1; i < len(lines); i++ {
		text := lines[i].text
		if !lines[i].comesSoonAfter(lines[i-1]) || harmlessTrace.MatchString(text) ||
			closed && !trailer.MatchString(text) {
			return i
		}
		closed = closed || i == root || closing.MatchString(text)
	}
	return len(lines)
}

func noteLength(lines []line) int {
	n := 1
	for n < len(lines) && lines[n].comesSoonAfter(lines[n-1]) && noteDetail.MatchString(lines[n].text) {
		n++
	}
	return n
}

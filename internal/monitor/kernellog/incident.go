package kernellog

import (
	"regexp"
	"slices"
	"strings"
)

// An incident is the section that names a bug and those that follow from it.
type incident struct {
	heading
	lines  []line
	traced bool   // has its call trace
	pid    string // of the task that printed that trace
	broken bool   // that task is dying, or its preempt count is wrong
	fatal  bool
}

var (
	taskLine = opens(`CPU: \d+ (?:UID: \d+ )?PID: (\d+) `)
	// Without the top byte, which arm64 takes for a tag and may clear in a fault's address.
	kasanAccess = regexp.MustCompile(` at addr [0-9a-f]{2}([0-9a-f]{14}) `)

	panicOnReport = regexp.MustCompile(
		`Fatal exception|panic_on_(?:warn|taint)|(?:kasan|kfence)\.fault|kmsan\.panic|oops_limit|warn_limit|` +
			`hung_task: |softlockup: |Hard LOCKUP|workqueue: .*stall|RCU Stall|scheduling while atomic|` +
			`Asynchronous SError|kernel stack overflow`)
	panicOnDeath = regexp.MustCompile(`Attempted to kill|Aiee, killing`)
)

// groupIncidents takes sections in order of appearance, and keeps that order.
func groupIncidents(sections []section) (incidents []*incident) {
	latest := map[string]*incident{} // by stream
	for _, s := range sections {
		stream := s.lines[0].stream
		in := latest[stream]
		if in == nil || !in.explains(s) {
			// A wrong preempt count makes a task print as if it were an interrupt.
			if n := len(incidents); n > 0 && incidents[n-1].broken && incidents[n-1].explains(s) {
				in = incidents[n-1]
			} else {
				in = &incident{heading: s.heading}
				incidents = append(incidents, in)
			}
		}
		in.add(s)
		latest[stream] = in
	}
	return incidents
}

func (in *incident) add(s section) {
	if in.kind == kindWarning && s.kind == kindCorruption {
		in.heading = s.heading
	}
	if !in.traced {
		in.traced, in.pid = slices.ContainsFunc(s.lines, opensCallTrace), firstGroup(taskLine, s.lines)
	}
	in.broken = in.broken || s.kind == kindOops || s.kind == kindAtomicSchedule
	in.fatal = in.fatal || s.kind == kindFault || s.kind == kindOops || s.kind == kindPanic
	in.lines = append(in.lines, s.lines...)
}

// explains reports whether next is a part or a consequence of the incident.
func (in *incident) explains(next section) bool {
	// A checker that stops is no bug, so it neither has consequences nor is one.
	if in.kind == kindBlind || next.kind == kindBlind || !next.lines[0].comesSoonAfter(in.lines[len(in.lines)-1]) {
		return false
	}
	// Half a heading cannot show what it is.
	if next.kind == kindUnknown && len(next.lines) == 1 && next.lines[0].cut {
		return true
	}
	if next.kind == kindPanic {
		return panicOnReport.MatchString(next.text) || in.broken && panicOnDeath.MatchString(next.text)
	}
	if !in.traced && in.awaits(next) {
		return true
	}

	// What is cut off before it names its task is most likely a consequence.
	pid := firstGroup(taskLine, next.lines)
	cutShort := pid == "" && next.last && !slices.Contains([]kind{kindNote, kindStuck, kindUnknown}, next.kind)
	sameTask := cutShort || pid != "" && pid == in.pid
	if in.broken {
		// A wrong preempt count damages no memory.
		return sameTask &&
			(in.fatal || !slices.Contains([]kind{kindKASAN, kindSampled, kindSlub, kindCorruption}, next.kind))
	}
	switch in.kind {
	case kindKASAN:
		// KASAN lets the access go ahead. A fault's first lines name no task yet.
		return next.kind == kindOops && sameTask || next.kind == kindFault && (cutShort || in.accessed(next.text))
	case kindAtomicSleep, kindWorkLeak:
		return next.kind == kindAtomicSchedule && sameTask
	case kindSlub:
		return next.kind == kindWarning && (cutShort || strings.Contains(next.text, " kmem_cache_destroy+"))
	}
	return false
}

// awaits reports whether next continues an incident that has no trace so far.
func (in *incident) awaits(next section) bool {
	switch in.kind {
	case kindFault:
		return next.kind == kindOops
	case kindCorruption:
		return next.kind == kindWarning || next.kind == kindFault || next.kind == kindOops
	case kindSlub:
		return next.kind == kindWarning || next.kind == kindSlub
	case kindWarning:
		// Some WARNs print their message after their heading.
		return next.kind == kindCorruption
	}
	return false
}

// accessed reports whether KASAN objected to the address that a fault's heading ends in.
func (in *incident) accessed(fault string) bool {
	address := fault[strings.LastIndex(fault, " ")+1:]
	return slices.ContainsFunc(in.lines, func(l line) bool {
		m := kasanAccess.FindStringSubmatch(l.text)
		return m != nil && strings.HasSuffix(address, m[1])
	})
}

// firstGroup is that of the first line that a pattern matches, or empty.
func firstGroup(pattern *regexp.Regexp, lines []line) string {
	for _, l := range lines {
		if m := pattern.FindStringSubmatch(l.text); m != nil {
			return m[1]
		}
	}
	return ""
}

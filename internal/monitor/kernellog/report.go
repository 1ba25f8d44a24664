package kernellog

import (
	"regexp"
	"slices"
	"strings"
)

func (in *incident) report() Report {
	problem := in.name()
	function, stack := in.culprit()
	return Report{
		Title: Title(problem, function), Problem: problem, Function: function, Frames: functions(stack),
		Fatal: in.fatal, Stalls: in.kind == kindStall || in.kind == kindHang || in.kind == kindStuck,
		Blinds: in.kind == kindBlind,
		Text:   joinLines(in.lines),
	}
}

// name refines the heading's problem by what the later lines show.
func (in *incident) name() string {
	wild := in.kind == kindFault && in.problem == pageFault && slices.ContainsFunc(in.lines, isWildAccess)
	// Inline KASAN faults on the shadow of a NULL pointer before the pointer itself.
	if (wild || in.kind == kindOops) && slices.ContainsFunc(in.lines, startsWith("KASAN: null-ptr-deref")) {
		return nullDereference
	} else if wild {
		return protectionFault
	}
	return in.problem
}

// culprit names the function at fault, or "" if the report does not show it, and gives the guilty stack.
func (in *incident) culprit() (string, []frame) {
	switch in.kind {
	case kindAsynchronous, kindBlind, kindNote:
		return "", nil
	case kindPanic:
		return "", firstTrace(in.lines)
	case kindLockLeak:
		return blame(lockPlaces(in.lines))
	case kindWorkLeak:
		return in.workCulprit()
	case kindStuck:
		// With a reference tracker, the kernel shows who holds a net device.
		return in.listedCulprit(1)
	case kindSampled:
		if strings.HasPrefix(in.problem, "KCSAN") {
			return in.listedCulprit(2)
		}
		return in.listedCulprit(1)
	case kindLockdep:
		own := firstTrace(in.lines)
		return firstSuspect(own), append(own, recordedTraces(in.lines)...)
	case kindStall:
		return blame(interruptedTrace(in.lines))
	case kindSlub:
		return in.slubCulprit()
	case kindKASAN:
		// Hardware tags can be checked late, and then the trace is a bystander's.
		if slices.ContainsFunc(in.lines, startsWith("Asynchronous fault: ")) {
			return "", nil
		}
		return in.faultCulprit()
	case kindWarning, kindFault, kindOops:
		return in.faultCulprit()
	}
	return blame(firstTrace(in.lines))
}

func blame(stack []frame) (string, []frame) { return firstSuspect(stack), stack }

// faultCulprit serves the reports whose first frame is the offending instruction.
func (in *incident) faultCulprit() (string, []frame) {
	frames := append(match(symbol, in.text), firstTrace(in.lines)...)
	// A whole trace of nothing but plumbing leaves the plumbing to blame.
	if firstSuspect(frames) == "" && len(frames) > 0 &&
		(slices.ContainsFunc(in.lines, endsTrace) || arm64TraceEnd(in.lines) >= 0) {
		return frames[0].function, frames
	}
	return blame(frames)
}

// slubCulprit blames an overwrite on the object's owner, since whoever comes
// across the damage may be a bystander. For poison that is always so.
func (in *incident) slubCulprit() (string, []frame) {
	if strings.HasSuffix(in.problem, "overwritten") {
		owner, stack := blame(allocationTrace(in.lines))
		if owner != "" || strings.Contains(in.problem, "poison") {
			return owner, stack
		}
	}
	return blame(firstTrace(in.lines))
}

// listedCulprit serves the reports whose first n stacks are guilty. Which side of a race
// is printed first is chance, so the alphabet chooses between them.
func (in *incident) listedCulprit(n int) (culprit string, frames []frame) {
	stacks := listedStacks(in.lines)
	if len(stacks) == 0 {
		return blame(match(symbol, in.text))
	}
	for _, stack := range stacks[:min(n, len(stacks))] {
		if suspect := firstSuspect(stack); suspect != "" && (culprit == "" || suspect < culprit) {
			culprit = suspect
		}
		frames = append(frames, stack...)
	}
	return culprit, frames
}

var workFunction = regexp.MustCompile(`^\s.*(?:last function: |workfn=)([A-Za-z_]\w*)`)

func (in *incident) workCulprit() (string, []frame) {
	if work := firstGroup(workFunction, in.lines); work != "" {
		return work, append(lockPlaces(in.lines), frame{function: work, inModule: true})
	}
	return "", nil
}

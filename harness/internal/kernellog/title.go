package kernellog

import (
	"slices"
	"strings"
)

func (in *incident) title() string {
	problem := in.problem
	wild := in.kind == kindFault && problem == pageFault && slices.ContainsFunc(in.lines, isWildAccess)
	if wild {
		problem = protectionFault
	}
	// Inline KASAN faults on the shadow of a NULL pointer before the pointer itself.
	if (wild || in.kind == kindOops) && slices.ContainsFunc(in.lines, startsWith("KASAN: null-ptr-deref")) {
		problem = nullDereference
	}
	if function := in.culprit(); function != "" {
		return problem + " in " + function
	}
	return problem
}

// culprit names the function at fault, or "" if the report does not show it.
func (in *incident) culprit() string {
	switch in.kind {
	case kindPanic, kindAsynchronous:
		return ""
	case kindLockLeak:
		return firstSuspect(lockSites(in.lines))
	case kindStall:
		return firstSuspect(interruptedTrace(in.lines))
	case kindSlub:
		return in.slubCulprit()
	case kindKASAN:
		// Hardware tags can be checked late, and then the trace is a bystander's.
		if slices.ContainsFunc(in.lines, startsWith("Asynchronous fault: ")) {
			return ""
		}
		return in.faultCulprit()
	case kindWarning, kindFault, kindOops:
		return in.faultCulprit()
	}
	return firstSuspect(firstTrace(in.lines))
}

// faultCulprit serves the reports whose first frame is the offending instruction.
func (in *incident) faultCulprit() string {
	frames := firstTrace(in.lines)
	if f, ok := findSymbol(in.text); ok {
		frames = slices.Insert(frames, 0, f)
	}
	if function := firstSuspect(frames); function != "" {
		return function
	}
	// A whole trace of nothing but plumbing leaves the plumbing to blame.
	if len(frames) > 0 && (slices.ContainsFunc(in.lines, endsTrace) || arm64TraceEnd(in.lines) >= 0) {
		return frames[0].function
	}
	return ""
}

// slubCulprit blames an overwrite on the object's owner, since whoever comes
// across the damage may be a bystander. For poison that is always so.
func (in *incident) slubCulprit() string {
	if strings.HasSuffix(in.problem, "overwritten") {
		owner := firstSuspect(allocationTrace(in.lines))
		if owner != "" || strings.Contains(in.problem, "poison") {
			return owner
		}
	}
	return firstSuspect(firstTrace(in.lines))
}

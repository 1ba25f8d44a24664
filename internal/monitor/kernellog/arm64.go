package kernellog

import "strings"

// arm64 puts no marks around a trace or an interrupt's part of it, so frames stand in for them.
var (
	stackRoot = opens(
		`\s*(?:el0t_(?:64|32)_(?:sync|irq|fiq|error)|el0_sync|ret_from_fork|__(?:primary|secondary)_switched)\+0x`)
	interruptEntry = opens(`\s*(?:el1h_64_(?:irq|fiq)|el1_irq)\+0x`)
	interruptStack = opens(`\s*call_on_irq_stack\+0x`)

	// A program's pc is printed as bare digits, and does not match.
	kernelPC = opens(`pc : (?:0x|` + symbolPattern + `)`)

	opensARM64Trace = startsWith("Call trace:")
)

func startsARM64Stack(l line) bool { return opensARM64Trace(l) || kernelPC.MatchString(l.text) }

// arm64Frames reads a stack from its first line on. The pc and lr come first:
// a leaf such as memcpy has no frame record, so the trace may lack its caller.
func arm64Frames(lines []line) (frames []frame) {
	opened := false
	for _, l := range lines {
		// The unwinder can give up before the root.
		if opened && (l.text == "" || startsARM64Stack(l)) {
			break
		}
		opened = opened || opensARM64Trace(l)
		frames = append(frames, match(frameLine, l.text)...)
		// The task that a faulty interrupt handler happened to interrupt is innocent.
		if interruptStack.MatchString(l.text) || interruptEntry.MatchString(l.text) ||
			stackRoot.MatchString(l.text) || endsTrace(l) {
			break
		}
	}
	return frames
}

// arm64TraceEnd returns the index of the first trace's outermost frame, or -1.
func arm64TraceEnd(lines []line) int {
	trace := from(lines, opensARM64Trace)
	if root := from(trace, func(l line) bool { return stackRoot.MatchString(l.text) }); root != nil {
		return len(lines) - len(root)
	}
	return -1
}

// isWildAccess reports whether arm64 faulted on an address that no page table
// can map. On x86-64 that is a general protection fault.
func isWildAccess(l line) bool {
	return strings.HasSuffix(l.text, "] address between user and kernel address ranges")
}

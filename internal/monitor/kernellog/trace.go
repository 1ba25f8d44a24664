package kernellog

import (
	"regexp"
	"slices"
	"strings"
)

type frame struct {
	function string
	inModule bool
}

// Whatever follows a dot is the compiler's: .isra.0, .cold, .constprop.0.
const symbolPattern = `([A-Za-z_]\w*)[\w.]*\+0x[0-9a-f]+/0x[0-9a-f]+( \[\w[^\]]*\]?)?`

var (
	symbol = regexp.MustCompile(symbolPattern)
	// A frame marked "?" is a leftover on the stack, and does not match.
	frameLine = opens(`\s*(?:RIP: 0010:|(?:pc|lr) : |\[<[0-9a-f]+>\] )?` + symbolPattern)
	// Outside a report, a frame may lack its size.
	bareFrame = opens(`\s*(?:\[<[^>]*>\] )?([A-Za-z_]\w*)[\w.]*\+0x[0-9a-f]+(?:/0x[0-9a-f]+)?( \[\w)?`)

	opensX86Trace   = startsWith("Call Trace:")
	isKernelAddress = startsWith("RIP: 0010:")
)

func startsWith(prefix string) func(line) bool {
	return func(l line) bool { return strings.HasPrefix(l.text, prefix) }
}

func opensCallTrace(l line) bool { return opensX86Trace(l) || opensARM64Trace(l) }

func endsTrace(l line) bool { return traceEnd.MatchString(l.text) }

// match gives the one frame that a pattern finds in a text, or none.
func match(pattern *regexp.Regexp, text string) []frame {
	m := pattern.FindStringSubmatch(text)
	if m == nil {
		return nil
	}
	// Allocation profiling renamed the allocators in 6.10.
	return []frame{{function: strings.TrimSuffix(m[1], "_noprof"), inModule: m[2] != ""}}
}

func bareFrames(stack string) (frames []frame) {
	for text := range strings.Lines(stack) {
		frames = append(frames, match(bareFrame, text)...)
	}
	return frames
}

// recordedTraces returns the stacks that lockdep had saved, which it prints before the present one.
func recordedTraces(lines []line) []frame {
	if end := slices.IndexFunc(lines, opensCallTrace); end >= 0 {
		lines = lines[:end]
	}
	return slices.Concat(listedStacks(lines)...)
}

// listedStacks returns each unbroken run of frames.
func listedStacks(lines []line) (stacks [][]frame) {
	within := false
	for _, l := range lines {
		found := match(frameLine, l.text)
		if found != nil && within {
			stacks[len(stacks)-1] = append(stacks[len(stacks)-1], found...)
		} else if found != nil {
			stacks = append(stacks, found)
		}
		within = found != nil
	}
	return stacks
}

// firstTrace returns the stack on which the report was made, innermost first.
func firstTrace(lines []line) (frames []frame) {
	if stack := from(lines, startsARM64Stack); stack != nil {
		return arm64Frames(stack)
	}
	beforeInterrupt := 0
	for _, l := range from(lines, func(l line) bool { return isKernelAddress(l) || opensX86Trace(l) }) {
		text := strings.TrimSpace(l.text)
		if text == "<IRQ>" {
			beforeInterrupt = len(frames)
		}
		// The task that a faulty interrupt handler happened to interrupt is innocent.
		if endsTrace(l) || text == "</IRQ>" && len(frames) > beforeInterrupt {
			break
		}
		frames = append(frames, match(frameLine, text)...)
	}
	return frames
}

// interruptedTrace returns the stack that a watchdog's interrupt found running.
func interruptedTrace(lines []line) []frame {
	for i, l := range lines {
		if kernelPC.MatchString(l.text) {
			return arm64Frames(lines[i:])
		}
		// Without registers, the trace begins in the watchdog itself.
		if interruptEntry.MatchString(l.text) {
			return arm64Frames(lines[i+1:])
		}
	}
	// What is left of a task dump is the watchdog's stack, or a stale one of another CPU's.
	if slices.ContainsFunc(lines, opensARM64Trace) && slices.ContainsFunc(lines, startsWith("Task dump for CPU")) {
		return nil
	}
	return firstTrace(lines[max(0, slices.IndexFunc(lines, isKernelAddress)):])
}

// allocationTrace returns the stack that slub_debug recorded for an object.
func allocationTrace(lines []line) (frames []frame) {
	for _, l := range from(lines, startsWith("Allocated in ")) {
		found := match(frameLine, strings.TrimPrefix(l.text, "Allocated in "))
		if found == nil {
			break
		}
		frames = append(frames, found...)
	}
	return frames
}

// from returns the lines from the first that matches on, or nil if none does.
func from(lines []line, matches func(line) bool) []line {
	if start := slices.IndexFunc(lines, matches); start >= 0 {
		return lines[start:]
	}
	return nil
}

// lockPlaces returns where each of the locks that a task holds was taken.
func lockPlaces(lines []line) (frames []frame) {
	for _, l := range lines {
		if heldLock.MatchString(l.text) {
			frames = append(frames, match(symbol, l.text)...)
		}
	}
	return frames
}

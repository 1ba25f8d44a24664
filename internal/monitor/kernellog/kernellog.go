// Package kernellog finds bug reports in the log of an x86-64 or arm64 Linux
// kernel and gives each a title that stays the same across runs and kernel
// versions. Where both architectures report a bug, the title is in x86-64's words.
package kernellog

import (
	"slices"
)

// Report is one incident, with whatever the kernel printed as its consequence.
type Report struct {
	// Title is what [Title] writes from Problem and Function.
	Title string
	// Problem is what went wrong, such as "WARNING" or "KASAN: use-after-free".
	Problem string
	// Function is the one at fault, or empty if the log does not show it.
	Function string
	// Frames are the functions on the guilty stack, innermost first, without those that only
	// print the report. Lockdep blames several stacks, which follow each other here.
	Frames []string
	// Fatal is set if the kernel killed the task or stopped the machine.
	Fatal bool
	// Stalls is set if something waited or spun for too long, and may never go on.
	Stalls bool
	// Blinds is set if this is no bug, but a checker of the kernel's saying that it has stopped.
	Blinds bool
	// Text is the report's own lines, with their timestamps.
	Text string
}

// Title reads like "KASAN: slab-out-of-bounds in acme_post_recv". The function may be empty.
func Title(problem, function string) string {
	if function == "" {
		return problem
	}
	return problem + " in " + function
}

// Parse returns the reports in log in order of appearance, or nil if there are
// none. The log may begin or end anywhere, even within a line.
func Parse(log string) (reports []Report) {
	var sections []section
	stamped := timePrefix.MatchString(log)
	for _, stream := range splitStreams(splitLines(log)) {
		sections = append(sections, findSections(stream, stamped)...)
	}
	slices.SortFunc(sections, func(a, b section) int { return a.lines[0].number - b.lines[0].number })
	for _, in := range groupIncidents(sections) {
		reports = append(reports, in.report())
	}
	return reports
}

// Suspect takes a stack, such as /proc/PID/task/TID/stack or a report of kmemleak's,
// and returns the first function that is not plumbing, or "" if there is none.
func Suspect(stack string) string { return firstSuspect(bareFrames(stack)) }

// Frames takes a stack as [Suspect] does, or one whose frames lack their sizes, and
// returns its functions as [Report.Frames] has them.
func Frames(stack string) []string { return functions(bareFrames(stack)) }

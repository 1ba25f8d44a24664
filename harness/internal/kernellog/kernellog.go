// Package kernellog finds bug reports in the log of an x86-64 or arm64 Linux
// kernel and gives each a title that stays the same across runs and kernel
// versions. Where both architectures report a bug, the title is in x86-64's words.
package kernellog

import (
	"cmp"
	"slices"
	"strings"
)

// Report is one incident, with whatever the kernel printed as its consequence.
type Report struct {
	// Title reads like "KASAN: slab-out-of-bounds in acme_post_recv". It lacks
	// the function when the log does not show which one is at fault.
	Title string
	// Text is the report's own lines, with their timestamps.
	Text string
}

// Parse returns the reports in log in order of appearance, or nil if there are
// none. The log may begin or end anywhere, even within a line.
func Parse(log string) []Report {
	var sections []section
	for _, stream := range splitStreams(splitLines(log)) {
		sections = append(sections, findSections(stream)...)
	}
	slices.SortFunc(sections, func(a, b section) int {
		return cmp.Compare(a.lines[0].number, b.lines[0].number)
	})

	var reports []Report
	for _, in := range groupIncidents(sections) {
		reports = append(reports, Report{Title: in.title(), Text: joinLines(in.lines)})
	}
	return reports
}

// Suspect takes a stack, such as /proc/PID/task/TID/stack or a report of kmemleak's,
// and returns the first function that is not plumbing, or "" if there is none.
func Suspect(stack string) string {
	var frames []frame
	for text := range strings.Lines(stack) {
		if f, ok := parseFrame(text); ok {
			frames = append(frames, f)
		}
	}
	return firstSuspect(frames)
}

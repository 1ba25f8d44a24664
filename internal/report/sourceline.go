package report

import (
	"fmt"
	"maps"
	"strings"
)

// A SourceLine is a place in a function.
type SourceLine struct {
	Function string `json:"function"`
	// File starts from the top of its tree, if that is one that we have built.
	File string `json:"file"`
	Line int    `json:"line"`
}

// SourceLines has those of each frame, by its text. A frame's first is in the innermost function that was inlined,
// each further one in the caller of that, and the last in the function that the frame names.
type SourceLines map[string][]SourceLine

// With returns both, and changes neither.
func (s SourceLines) With(more SourceLines) SourceLines {
	if len(more) == 0 {
		return s
	}
	both := maps.Clone(more)
	maps.Copy(both, s)
	return both
}

// Describe gives what follows a frame's text, or nothing.
func (s SourceLines) Describe(frame string) (text string) {
	for i, line := range s[frame] {
		if i > 0 {
			text += ", inlined at"
		}
		text += fmt.Sprintf(" %s:%d", line.File, line.Line)
		if i < len(s[frame])-1 || !strings.HasPrefix(frame, line.Function) {
			text += " (" + line.Function + ")"
		}
	}
	return text
}

// describe gives a cause of the finding, with the line of the last frame that it names.
func (f Finding) describe(cause Cause) string {
	for _, frame := range cause.Stack {
		if strings.HasSuffix(cause.Point, " "+frame) {
			return cause.String() + f.Sources.Describe(frame)
		}
	}
	return cause.String()
}

package session

import (
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
)

var (
	framework = regexp.MustCompile(
		`^(runtime\.|reflect\.|github.com/(onsi/|rdmacheck/rdmacheck/(harness\.|internal/)))`)
	// literal is what a function literal adds to the name of the function that it is written in.
	literal = regexp.MustCompile(`^((\.|\.func|-range)\d+)+$`)
)

// framesToSpec counts the frames from its caller up to the line of the running It or BeforeEach, so that no helper
// need mark itself. That body is the outermost function in the spec's file, or else outside the framework.
func framesToSpec() (skip int) {
	var stack []runtime.Frame
	callers := make([]uintptr, 256)
	frames := runtime.CallersFrames(callers[:runtime.Callers(2, callers)])
	for frame, more := frames.Next(); more; frame, more = frames.Next() {
		stack = append(stack, frame)
	}
	var body runtime.Frame
	file := ginkgo.CurrentSpecReport().LeafNodeLocation.FileName
	for i, frame := range slices.Backward(stack) {
		switch {
		case framework.MatchString(frame.Function):
		case body.File == "", body.File != file && frame.File == file:
			body, skip = frame, i
		case literal.MatchString(strings.TrimPrefix(frame.Function, body.Function)):
			skip = i
		}
	}
	return skip
}

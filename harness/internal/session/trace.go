package session

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A step is an op with its result. One with no op has a note in its place.
type step struct {
	process string
	op      *wire.Op
	result  *wire.Result
	note    string
}

// Note adds something that is no op to the trace.
func (s *Session) Note(note string) { s.trace = append(s.trace, step{process: lab.Main, note: note}) }

// Trace lists the ops that were run, a line each.
func (s *Session) Trace() []string {
	lines := make([]string, len(s.trace))
	for i, step := range s.trace {
		lines[i] = step.String()
		if step.process != lab.Main {
			lines[i] = "(" + step.process + ") " + lines[i]
		}
	}
	return lines
}

func (s step) String() string {
	if s.op == nil {
		return s.note
	}
	call := fmt.Sprintf("#%d %s", s.op.GetHandle(), brief(&wire.Op{Verb: s.op.GetVerb()}))
	if shortage := s.op.GetShortage(); shortage != nil {
		call += " short of " + brief(shortage)
	}
	if s.result == nil {
		return call + " -> no answer"
	}
	outcome := "ok"
	if s.result.Failed() {
		outcome = fmt.Sprintf("%s (returned %d)", s.result.Cause(), s.result.GetReturned())
	}
	return strings.TrimSpace(fmt.Sprint(call, " -> ", outcome, " ", brief(&wire.Result{BadWr: s.result.BadWr, Value: s.result.GetValue()})))
}

// brief cuts a long chain, whose first requests say enough.
func brief(message proto.Message) string {
	const limit = 200
	text := strings.Join(strings.Fields(prototext.MarshalOptions{EmitASCII: true}.Format(message)), " ")
	if len(text) > limit {
		return text[:limit] + "..."
	}
	return text
}

package session

import (
	"encoding/hex"
	"hash/fnv"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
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

// Digest is the same for two runs of a spec that asked for the same ops.
func (s *Session) Digest() string {
	if len(s.trace) == 0 {
		return ""
	}
	digest := fnv.New64a()
	for _, step := range s.trace {
		// It has been sent, so it can be encoded.
		encoded, _ := proto.MarshalOptions{Deterministic: true}.Marshal(step.op)
		_, _ = digest.Write(append(encoded, step.process...))
	}
	return hex.EncodeToString(digest.Sum(nil))
}

func (s step) String() string {
	if s.op == nil {
		return s.note
	}
	return ops.Describe(s.op, s.result)
}

package session

import (
	"encoding/hex"
	"hash/fnv"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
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
func (s *Session) Trace() []string { return lists.Map(s.trace, step.String) }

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
	line := s.note
	if s.op != nil {
		line = ops.Describe(s.op, s.result)
	}
	if s.process != lab.Main {
		return "(" + s.process + ") " + line
	}
	return line
}

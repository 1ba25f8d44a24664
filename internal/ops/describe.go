package ops

import (
	"fmt"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Describe gives an op in one line, with its result unless that is nil.
func Describe(op *wire.Op, result *wire.Result) string {
	call := fmt.Sprintf("#%d %s", op.GetHandle(), brief(&wire.Op{Verb: op.GetVerb()}))
	if shortage := op.GetShortage(); shortage != nil {
		call += " short of " + brief(shortage)
	}
	if stall := op.GetStallNs(); stall != 0 {
		call += fmt.Sprint(" stalled for ", time.Duration(stall))
	}
	if result == nil {
		return call + " -> no answer"
	}
	outcome := "ok"
	if result.Failed() {
		outcome = fmt.Sprintf("%s (returned %d)", result.Cause(), result.GetReturned())
	}
	return strings.TrimSpace(fmt.Sprint(call, " -> ", outcome, " ",
		brief(&wire.Result{BadWr: result.BadWr, Value: result.GetValue()})))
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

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

// DescribePacket gives a packet's opcode, its numbers and the size of its payload.
func DescribePacket(p *wire.Packet) string {
	text := fmt.Sprintf("%s to QP %d with PSN %d", p.GetOpcode(), p.GetDestinationQp(), p.GetPsn())
	if p.HasAnswer() {
		text += fmt.Sprintf(", %s %d, MSN %d", p.GetAnswer(), p.GetCode(), p.GetMsn())
	}
	if p.GetKey() != 0 {
		text += fmt.Sprintf(", for %d bytes at %#x under key %#x", p.GetLength(), p.GetAddress(), p.GetKey())
	}
	return fmt.Sprintf("%s, %d bytes", text, len(p.GetPayload()))
}

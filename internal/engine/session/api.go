package session

import (
	"errors"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// throughAPI has each QP and CQ made for the session's API, by which it is then posted to or polled. Of two ends, one
// that lacks the extended API keeps to the classic.
func (p *Process) throughAPI(op *wire.Op) *wire.Op {
	s, all := p.session, ops.WithTask(op)
	if s.NoTraffic && p.name == lab.Main && len(s.faults) == 0 &&
		slices.ContainsFunc(all, func(op *wire.Op) bool { return op.GetPostSend() != nil || op.GetPoll() != nil }) {
		s.BreakOn(errors.New("the rule has NoTraffic set, and its spec sends or polls"))
	}
	changes := func(op *wire.Op) bool {
		return op.GetCreateQp() != nil || op.GetCreateCq() != nil || op.GetPoll() != nil && p.pollsSingly()
	}
	if s.API == "" || !slices.ContainsFunc(all, changes) || !p.Device().Advertises(wire.FeatureExtendedAPI) {
		return op
	}
	op = proto.CloneOf(op)
	for _, each := range ops.WithTask(op) {
		if cq := each.GetCreateCq(); cq != nil && cq.Extended == nil {
			cq.Extended = &wire.ExtendedCq{}
		} else if qp := each.GetCreateQp(); qp != nil && qp.SendOps == nil {
			qp.SendOps = ops.UsualOpcodes(qp.GetType(), p.Device())
		} else if poll := each.GetPoll(); poll != nil && p.pollsSingly() {
			poll.Singly = true
		}
	}
	return op
}

// pollsSingly gives a fault's helper no part in the rule that shows a known fault of polls.
func (p *Process) pollsSingly() bool {
	if p.name != lab.Main && !p.isEnd() {
		return p.session.Known.PollsSingly("")
	}
	return p.session.Known.PollsSingly(p.session.Rule)
}

package main

import (
	"math/bits"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var sendDefects = []model.Defect{
	{
		Name: "atomic-operands-swapped", Rule: "SEND-1",
		Summary: "A compare-and-swap has its two operands in each other's place.",
		Plant: model.InEachSend(func(r *wire.SendRequest) {
			if r.GetOpcode() == wire.Opcode_ATOMIC_CMP_AND_SWP {
				r.CompareOrAdd, r.Swap = r.GetSwap(), r.GetCompareOrAdd()
			}
		}),
	},
	{
		Name: "gather-ends-at-an-empty-entry", Rule: "SEND-2",
		Summary: "An entry of no bytes is taken for the end of its list.",
		Plant: model.InEachSend(func(r *wire.SendRequest) {
			if i := slices.IndexFunc(r.GetGather(), func(s *wire.Span) bool { return s.GetLength() == 0 }); i >= 0 {
				r.Gather = r.GetGather()[:i]
			}
		}),
	},
	{
		Name: "inline-list-keeps-its-last-part", Rule: "SEND-3",
		Summary: "Each part of a list of inline data is copied to the start of the request.",
		Plant: model.InEachSend(func(r *wire.SendRequest) {
			if r.GetInline() && len(r.GetGather()) > 1 {
				r.Gather = r.GetGather()[len(r.GetGather())-1:]
			}
		}),
	},
	{
		Name: "qp-depth-overstated", Rule: "SEND-4",
		Summary: "Create reports the size of the send queue's ring, which holds only as many as were asked for.",
		Plant: model.After(func(_ *model.Call, _ *model.QP, _ *wire.CreateQp, result *wire.Result) {
			granted := proto.CloneOf(result.GetQp().GetCap())
			granted.MaxSendWr, result.GetQp().Cap = model.PowerOfTwo(granted.GetMaxSendWr()), granted
		}),
	},
	{
		Name: "inline-data-cut-at-the-wrap", Rule: "SEND-5",
		Summary: "Inline data in the last place of a queue does not go on at its start.",
		Plant: model.Queueing(func(qp *model.QP, send *nic.Send) {
			if (qp.SQ.Posted+1)%qp.Cap.GetMaxSendWr() == 0 {
				clear(send.Inline[len(send.Inline)/2:])
			}
		}),
	},
	{
		Name: "full-send-queue-unreported", Rule: "SEND-6",
		Summary: "A post that stops at a full send queue returns success.",
		Plant: model.After(func(_ *model.Call, _ *model.QP, _ *wire.PostSend, result *wire.Result) {
			if result.Cause() == wire.Errno_ENOMEM {
				result.Returned, result.BadWr = 0, nil
			}
		}),
	},
	{
		Name: "immediate-byte-swapped", Rule: "SEND-7",
		Summary: "An immediate, which is in network byte order already, is converted to that.",
		Plant:   model.InEachSend(func(r *wire.SendRequest) { r.Immediate = bits.ReverseBytes32(r.GetImmediate()) }),
	},
	{
		Name: "invalidated-key-not-reported", Rule: "SEND-8",
		Summary: "A poll does not look at whether a receive has invalidated a key.",
		Plant:   model.Completing(func(c *nic.Completion) { c.InvalidatedKey = nil }),
	},
	{
		Name: "signal-all-ignored", Rule: "SEND-9",
		Summary: "Create does not keep sq_sig_all.",
		Plant:   model.Rewriting(func(create *wire.CreateQp) { create.SignalAll = false }),
	},
	{
		Name: "fence-dropped", Rule: "SEND-10",
		Summary: "A post does not pass on IBV_SEND_FENCE.",
		Plant:   model.InEachSend(func(r *wire.SendRequest) { r.Fenced = false }),
	},
	{
		Name: "bad-send-is-the-first", Rule: "SEND-11",
		Summary: "bad_wr is set to the head of the chain, whichever request was refused.",
		Plant: model.After(func(_ *model.Call, _ *model.QP, _ *wire.PostSend, result *wire.Result) {
			if result.BadWr != nil {
				*result.BadWr = 0
			}
		}),
	},
	{
		Name: "abort-does-not-roll-back", Rule: "SEND-12",
		Summary: "ibv_wr_abort leaves what was built in the queue.",
		Plant:   model.Rewriting(func(post *wire.PostSend) { post.Abort = false }),
	},
	{
		Name: "source-qp-is-the-receiver", Rule: "SEND-13",
		Summary: "The completion of a datagram has the wrong one of its two QP numbers as src_qp.",
		Plant:   model.Completing(func(c *nic.Completion) { c.SourceQpNumber = c.GetQpNumber() }),
	},
	{
		Name: "uc-created-as-rc", Rule: "SEND-14",
		Summary: "A UC QP gets the service type of RC, and so sends again what has found no receive.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, _ *wire.CreateQp, _ *wire.Result) {
			if qp.Type == wire.QpType_UC {
				qp.OnNIC.Type = wire.QpType_RC
			}
		}),
	},
}

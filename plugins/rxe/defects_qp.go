package main

import (
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var qpDefects = []model.Defect{
	{
		Name: "missing-attribute-defaulted", Rule: "QP-1",
		Summary: "A move to RTS that names no timeout gets one of 0, and is not refused.",
		Plant: model.Rewriting(func(modify *wire.ModifyQp) {
			const timeout, retries = wire.Attribute_QP_TIMEOUT, wire.Attribute_QP_RETRY_CNT
			if ops.MaskOf(modify)&(timeout|retries) == retries {
				modify.MaskFlip ^= uint32(timeout)
			}
		}),
	},
	{
		Name: "query-swaps-the-retry-counts", Rule: "QP-2",
		Summary: "A query reads retry_cnt and rnr_retry from each other's field.",
		Plant: model.After(func(_ *model.Call, _ *model.QP, _ *wire.QueryQp, result *wire.Result) {
			if a := result.GetQp().GetAttributes(); a != nil {
				a.RetryCount, a.RnrRetry = a.GetRnrRetry(), a.GetRetryCount()
			}
		}),
	},
	{
		Name: "rnr-timer-shifted", Rule: "QP-3",
		Summary: "min_rnr_timer is written into the context one bit too low, and a query reads it from there.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, _ *wire.ModifyQp, _ *wire.Result) {
			qp.View.Attributes = proto.CloneOf(qp.Attributes)
			qp.View.Attributes.MinRnrTimer >>= 1
		}),
	},
	{
		Name: "flush-in-reverse", Rule: "QP-4",
		Summary: "A flush walks its queue from the newest request.",
		Plant: func(m *model.Machine) {
			complete := m.Complete
			m.Complete = func(cq *model.CQ, completion nic.Completion) bool {
				stored := complete(cq, completion)
				if n := len(cq.Completions); n > 1 && cq.Completions[n-2].GetStatus() == wire.Status_WR_FLUSH_ERR {
					slices.Reverse(cq.Completions[n-2:])
				}
				return stored
			}
		},
	},
	{
		Name: "receive-in-err-not-flushed", Rule: "QP-5",
		Summary: "A receive that is posted in ERR stays in its queue.",
		Plant: model.Instead(func(_ *model.Call, qp *model.QP, _ *wire.PostRecv) *wire.Result {
			if qp.OnNIC.State() == wire.QpState_ERR {
				return &wire.Result{}
			}
			return nil
		}),
	},
	{
		Name: "no-timer-without-an-rq", Rule: "PKT-1",
		Summary: "The retransmit timer is set up with the RQ, so a QP with an SRQ waits for good if its last packet " +
			"is lost.",
		Plant: model.WithoutTimer(func(qp *model.QP) bool { return qp.SRQ != nil }),
	},
	{
		Name: "one-retry-too-few", Rule: "QP-6",
		Summary: "retry_cnt is taken for the number of tries.",
		Plant: model.Rewriting(func(modify *wire.ModifyQp) {
			if modify.GetRetryCount() > 0 {
				*modify.RetryCount--
			}
		}),
	},
	{
		Name: "drained-event-not-asked-for", Rule: "QP-7",
		Summary: "A move to SQD does not pass on en_sqd_async_notify.",
		Plant:   model.Rewriting(func(modify *wire.ModifyQp) { modify.NotifyDrained = nil }),
	},
	{
		Name: "sqe-cannot-be-left", Rule: "QP-8",
		Summary: "The driver's table has no move from SQE to RTS.",
		Plant: model.Instead(func(_ *model.Call, qp *model.QP, modify *wire.ModifyQp) *wire.Result {
			if qp.OnNIC.State() == wire.QpState_SQE && modify.GetState() == wire.QpState_RTS {
				return model.Status(wire.Errno_EINVAL)
			}
			return nil
		}),
	},
	{
		Name: "ah-does-not-hold-its-pd", Rule: "QP-9",
		Summary: "An address handle takes no reference to its PD.",
		Plant: model.After(func(_ *model.Call, ah *model.AH, _ *wire.CreateAh, _ *wire.Result) {
			ah.Holds[0].Users--
			ah.Holds = nil
		}),
	},
	{
		Name: "detach-leaves-the-member", Rule: "QP-10",
		Summary: "A detach does not tell the device.",
		Plant: model.Instead(func(_ *model.Call, group *model.Group, _ *wire.Destroy) *wire.Result {
			group.GID = nil
			return nil
		}),
	},
	{
		Name: "extended-srq-has-no-pd", Rule: "QP-11",
		Summary: "The struct of an SRQ is not given its PD.",
		Plant: model.After(func(_ *model.Call, _ *model.SRQ, _ *wire.ReadMembers, result *wire.Result) {
			result.GetMembers().Pd = 0
		}),
	},
	{
		Name: "parent-domain-is-its-own-pd", Rule: "QP-12",
		Summary: "What is made in a parent domain gets another PD number than that of the PD which it stands for.",
		Plant: model.After(func(_ *model.Call, parent *model.Domain, _ *wire.AllocParentDomain, _ *wire.Result) {
			parent.Number = ^parent.Number
		}),
	},
	{
		Name: "early-send-keeps-the-lock", Rule: "QP-13",
		Summary: "A send that is refused before RTS returns with the queue's lock held.",
		Plant: model.After(func(_ *model.Call, qp *model.QP, _ *wire.PostSend, result *wire.Result) {
			if qp.OnNIC.State() < wire.QpState_RTS {
				result.LocksHeld = 1
			}
		}),
	},
}

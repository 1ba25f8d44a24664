package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var cqDefects = []model.Defect{
	{
		Name: "cq-stays-armed", Rule: "CQ-1",
		Summary: "An event does not end the arming, so each completion raises one.",
		Plant: model.After(func(c *model.Call, _ *model.Channel, _ *wire.GetCqEvent, result *wire.Result) {
			if cq := model.Lookup[*model.CQ](c, result.GetNotified()); cq != nil {
				cq.OnNIC.Armed = true
			}
		}),
	},
	{
		Name: "solicited-only-ignored", Rule: "CQ-2",
		Summary: "An arming is for all completions, whatever was asked for.",
		Plant:   model.Rewriting(func(arm *wire.ArmCq) { arm.SolicitedOnly = false }),
	},
	{
		Name: "cq-destroy-does-not-wait", Rule: "CQ-3",
		Summary: "The completion events that were read are not counted, so a destroy does not wait for them.",
		Plant: model.Instead(func(_ *model.Call, cq *model.CQ, _ *wire.Destroy) *wire.Result {
			cq.Unacknowledged = 0
			return nil
		}),
	},
	{
		Name: "cq-size-overstated", Rule: "CQ-4",
		Summary: "A CQ reports the size of its ring, in which one entry stays empty.",
		Plant: model.After(func(_ *model.Call, _ *model.CQ, _ *wire.ReadMembers, result *wire.Result) {
			result.GetMembers().Size++
		}),
	},
	{
		Name: "cq-overrun-unreported", Rule: "CQ-5",
		Summary: "A completion for a full CQ is dropped without an event.",
		Plant: func(m *model.Machine) {
			complete := m.Complete
			m.Complete = func(cq *model.CQ, completion nic.Completion) bool {
				complete(cq, completion)
				return true
			}
		},
	},
	{
		Name: "cq-resize-loses-one", Rule: "CQ-6",
		Summary: "A resize copies the completions that wait, but for the last.",
		Plant: model.After(func(_ *model.Call, cq *model.CQ, _ *wire.ResizeCq, _ *wire.Result) {
			cq.Completions = cq.Completions[:max(len(cq.Completions)-1, 0)]
		}),
	},
	{
		Name: "cq-clean-takes-all", Rule: "CQ-7",
		Summary: "The destroy of a QP empties its receive CQ, whoever's completions are there.",
		Plant: model.Instead(func(_ *model.Call, qp *model.QP, _ *wire.Destroy) *wire.Result {
			qp.RecvCQ.Completions = nil
			return nil
		}),
	},
	{
		Name: "cq-vector-ignored", Rule: "CQ-8",
		Summary: "Each CQ is put on vector 0.",
		Plant:   model.Rewriting(func(create *wire.CreateCq) { create.Vector = 0 }),
	},
	{
		Name: "dry-poll-consumes-one-less", Rule: "CQ-9",
		Summary: "A poll that runs dry does not move the consumer past its last completion.",
		Plant: model.After(func(_ *model.Call, cq *model.CQ, poll *wire.Poll, result *wire.Result) {
			if polled := result.GetCompletions().GetEntries(); len(polled) > 0 && len(polled) < int(poll.GetCount()) {
				cq.Completions = append(cq.Completions, nic.Completion{Completion: polled[len(polled)-1]})
			}
		}),
	},
}

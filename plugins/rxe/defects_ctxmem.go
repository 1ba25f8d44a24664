package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var contextDefects = []model.Defect{
	{
		Name: "qp-one-above-the-limit", Rule: "CTX-10",
		Summary: "Create compares max_send_wr with the size of the ring, which is one more than max_qp_wr.",
		Plant: model.Rewriting(func(create *wire.CreateQp) {
			if create.GetCap().GetMaxSendWr() == model.MaxDepth+1 {
				create.Cap.MaxSendWr--
			}
		}),
	},
	{
		Name: "cq-resize-always-refused", Rule: "CTX-11",
		Summary: "A resize checks a completion vector that it is not given, and so always fails with EINVAL.",
		Plant: func(m *model.Machine) {
			m.BeforeVerb(func(c *model.Call) *wire.Result {
				if c.Op.GetResizeCq() != nil {
					return model.Status(wire.Errno_EINVAL)
				}
				return nil
			})
		},
	},
}

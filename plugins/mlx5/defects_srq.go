package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var srqDefects = []model.Defect{
	{
		Name: "srq-xrc-takes-no-cq-reference", Rule: "SRQ-24",
		Summary: "An XRC SRQ takes no reference on its CQ, which can then be destroyed under it.",
		Plant: model.After(func(_ *model.Call, srq *model.SRQ, create *wire.CreateSrq, _ *wire.Result) {
			if last := len(srq.Holds) - 1; create.GetType() == wire.SrqType_XRC {
				srq.Holds[last].Users--
				srq.Holds = srq.Holds[:last]
			}
		}),
	},
}

package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var contextDefects = []model.Defect{
	{
		Name: "ctx-one-qp-too-many", Rule: "CTX-5",
		Summary: "The device holds one QP more than the max_qp that the driver reports.",
		Plant: model.After(func(_ *model.Call, _ *model.Context, _ *wire.Open, result *wire.Result) {
			result.GetDevice().MaxQp -= model.ReservedNumbers + 1
		}),
	},
}

package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var contextDefects = []model.Defect{
	{
		Name: "ctx-one-qp-too-many", Rule: "CTX-5",
		Summary: "The device holds one QP more than the max_qp that the driver reports.",
		Plant: func(m *model.Machine) {
			m.AfterVerb(func(_ *model.Call, result *wire.Result) {
				if device := result.GetDevice(); device != nil {
					device.MaxQp -= model.ReservedNumbers + 1
				}
			})
		},
	},
}

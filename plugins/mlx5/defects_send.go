package main

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

var sendDefects = []model.Defect{
	{
		Name: "xrc-srq-number-kept", Rule: "SEND-15",
		Summary: "Each XRC request of a QP gets the SRQ number of its first.",
		Plant: func(m *model.Machine) {
			first := map[*model.QP]uint32{}
			model.Queueing(func(qp *model.QP, send *nic.Send) {
				send.SRQ = cmp.Or(first[qp], send.SRQ)
				first[qp] = send.SRQ
			})(m)
		},
	},
	{
		Name: "send-at-xrc-target-accepted", Rule: "QP-13",
		Summary: "A send to an XRC_RECV QP, which has no send queue, is dropped with success.",
		Plant: model.Instead(func(_ *model.Call, qp *model.QP, _ *wire.PostSend) *wire.Result {
			if qp.Type == wire.QpType_XRC_RECV {
				return &wire.Result{}
			}
			return nil
		}),
	},
}

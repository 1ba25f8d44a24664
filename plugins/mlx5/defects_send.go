package main

import (
	"cmp"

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
}

package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// overstating makes a defect of a change to the limits that the device reports.
func overstating(change func(*wire.Device)) func(*model.Machine) {
	return model.After(func(_ *model.Call, _ *model.Context, _ *wire.Open, result *wire.Result) {
		change(result.GetDevice())
	})
}

var limitDefects = []model.Defect{
	{
		Name: "max-sge-overstated", Rule: "LIMIT-1",
		Summary: "The device's max_sge counts an entry that a request needs for itself.",
		Plant:   overstating(func(device *wire.Device) { device.MaxSge++ }),
	},
	{
		Name: "cq-size-wraps", Rule: "LIMIT-2",
		Summary: "Create adds a spare entry and rounds up before it checks the size, which near 2^32 is then small.",
		Plant: model.Rewriting(func(create *wire.CreateCq) {
			if create.GetEntries() > 1<<31 {
				create.Entries = 1
			}
		}),
	},
	{
		Name: "reads-cut-to-the-limit", Rule: "LIMIT-3",
		Summary: "A max_rd_atomic above the limit is not refused, and the QP gets fewer.",
		Plant: model.Rewriting(func(modify *wire.ModifyQp) {
			if modify.MaxRdAtomic != nil {
				*modify.MaxRdAtomic = min(modify.GetMaxRdAtomic(), 16)
			}
		}),
	},
	{
		Name: "last-p-key-refused", Rule: "LIMIT-4",
		Summary: "The port reports one more P_Key than its table has.",
		Plant:   overstating(func(device *wire.Device) { device.Limits.PkeyTblLen++ }),
	},
	{
		Name: "max-pd-overstated", Rule: "LIMIT-5",
		Summary: "The device reports twice the PDs that it has numbers for.",
		Plant:   overstating(func(device *wire.Device) { device.Limits.MaxPd *= 2 }),
	},
}

// Command testmodel is a plugin whose model goes wrong after a failure, in each way that a sweep looks for,
// and on request makes a harmless finding beside that.
package main

import (
	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// afterAFailure has then see each verb that was refused.
func afterAFailure(name string, then func(*model.Call, *wire.Result)) model.Defect {
	return model.Defect{Name: name, Plant: func(m *model.Machine) {
		m.AfterVerb(func(c *model.Call, result *wire.Result) {
			if result.Failed() && c.Op.GetShortage() != nil {
				then(c, result)
			}
		})
	}}
}

// spoilsSRQ has a failed modify do harm that the next verb on the SRQ may show.
func spoilsSRQ(name string, spoil func(*model.SRQ)) model.Defect {
	return model.Defect{Name: name, Plant: func(m *model.Machine) {
		model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
			if result.Failed() && c.Op.GetModifySrq() != nil {
				spoil(srq)
			}
		})
	}}
}

// refusesNext has a failure leave something behind, over which the next such verb trips.
func refusesNext(name string, trips func(previous, op *wire.Op) bool) model.Defect {
	return model.Defect{Name: name, Plant: func(m *model.Machine) {
		var failed *wire.Op
		m.AfterVerb(func(c *model.Call, result *wire.Result) {
			failed = nil
			if result.Failed() {
				failed = c.Op
			}
		})
		m.BeforeVerb(func(c *model.Call) *wire.Result {
			if failed != nil && trips(failed, c.Op) {
				return model.Status(wire.Errno_EBUSY)
			}
			return nil
		})
	}}
}

// noisy has the device complain of each CQ, harmlessly.
func noisy(m *model.Machine) {
	m.AfterVerb(func(c *model.Call, _ *wire.Result) {
		if c.Op.GetCreateCq() != nil {
			m.Device.Violate("a harmless complaint", "for a known list")
		}
	})
}

func longReceives(m *model.Machine) {
	m.AfterVerb(func(_ *model.Call, result *wire.Result) {
		for _, completion := range result.GetCompletions().GetEntries() {
			completion.Length++
		}
	})
}

func refusesOpen(m *model.Machine) {
	m.BeforeVerb(func(c *model.Call) *wire.Result {
		if c.Op.GetOpen() != nil {
			return model.Status(wire.Errno_EIO)
		}
		return nil
	})
}

func main() {
	personality := model.Generic()
	personality.Features = append(personality.Features, wire.FeatureSRQResize)
	personality.Defects = []model.Defect{
		afterAFailure("no-errno", func(_ *model.Call, result *wire.Result) { result.Errno = wire.Errno_OK }),
		afterAFailure("heap-leak", func(_ *model.Call, result *wire.Result) { result.HeapBlocks++ }),
		afterAFailure("pin-leak", func(c *model.Call, _ *wire.Result) { c.Pin(4096) }),
		spoilsSRQ("srq-shrinks", func(srq *model.SRQ) { srq.Depth = 1 }),
		spoilsSRQ("receive-lost", func(srq *model.SRQ) { srq.Receives = srq.Receives[1:] }),
		refusesNext("retry-refused", func(previous, op *wire.Op) bool { return previous.Name() == op.Name() }),
		refusesNext("destroy-refused", func(_, op *wire.Op) bool { return op.GetDestroy() != nil }),
		{Name: "long-receives", Plant: longReceives},
	}
	for _, defect := range personality.Defects {
		both := func(m *model.Machine) {
			defect.Plant(m)
			noisy(m)
		}
		personality.Defects = append(personality.Defects, model.Defect{Name: "noisy+" + defect.Name, Plant: both})
	}
	personality.Defects = append(personality.Defects, model.Defect{Name: "noisy", Plant: noisy},
		model.Defect{Name: "open-refused", Plant: refusesOpen})
	personality.Defects = append(personality.Defects, minimal...)
	sdk.Serve(sdk.Plugin{Manifest: &wire.Manifest{Name: "testmodel", Provider: "none"}, Model: personality})
}

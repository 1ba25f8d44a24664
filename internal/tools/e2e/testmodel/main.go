// Command testmodel is a plugin whose model has a few defects that no real plugin needs, alone or beside a harmless
// finding, and can stand for a device that does no more than it must.
package main

import (
	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// noErrno has a verb that was made to fail give no cause.
func noErrno(m *model.Machine) {
	m.AfterVerb(func(c *model.Call, result *wire.Result) {
		if result.Failed() && c.Op.GetShortage() != nil {
			result.Errno = wire.Errno_OK
		}
	})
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

func main() {
	personality := model.Generic()
	personality.Features = append(personality.Features, wire.FeatureSRQResize)
	personality.Defects = []model.Defect{
		{Name: "no-errno", Plant: noErrno},
		{Name: "long-receives", Plant: longReceives},
	}
	for _, defect := range personality.Defects {
		both := func(m *model.Machine) {
			defect.Plant(m)
			noisy(m)
		}
		personality.Defects = append(personality.Defects, model.Defect{Name: "noisy+" + defect.Name, Plant: both})
	}
	personality.Defects = append(personality.Defects, model.Defect{Name: "noisy", Plant: noisy})
	personality.Defects = append(personality.Defects, minimal...)
	sdk.Serve(sdk.Plugin{Manifest: &wire.Manifest{Name: "testmodel", Provider: "none"}, Model: personality})
}

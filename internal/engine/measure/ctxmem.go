package measure

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func measureContextMemory(s *study) {
	if !s.soft {
		s.giveUp("only a device on the software NIC shows the memory that it is lent, and no verb or counter does")
		return
	}
	var state *wire.DeviceState
	s.series(plan{name: "at rest", at: []int{0}, fresh: true}, func(t *trial, _ int) {
		state = askDevice(t, wire.SoftDeviceClient.Inspect, &wire.InspectRequest{})
	})
	method, caveats := "", []string{}
	switch {
	case state == nil:
		return
	case len(state.GetTables()) > 0:
		method = "The chunks of context tables (HEM, once ICM) that the driver has announced to the " +
			"device. Roots, MTTs and the tables of outstanding reads are not counted."
	case state.GetLentPages() > 0:
		caveats = append(caveats, report.Assumed)
		method = "The pages that the driver has lent to the firmware. How many the firmware asks for is " +
			"our own choice, and the driver decides only whether they come and go."
	default:
		s.giveUp(s.device.GetName() + " is lent no memory for its contexts")
		return
	}
	added := s.chart("held", "Context memory that objects add", "objects", "KiB", method)
	returned := s.chart("returned", "Of that, what comes back when they are destroyed", "objects", "KiB",
		"Each point has a driver that has just been loaded. One may rightly keep chunks for later objects (CTX-3).")
	added.Caveats, returned.Caveats = caveats, caveats

	for _, kind := range []struct {
		name    string
		request func(end) wire.Verb
	}{
		{"QPs", func(e end) wire.Verb { return e.rc(e.newCQ(1, 0), 1) }},
		{"CQs", func(e end) wire.Verb { return &wire.CreateCq{Context: e.context, Entries: 1} }},
		{"MRs", func(e end) wire.Verb { return &wire.RegMr{Pd: e.pd, Length: 1} }},
	} {
		p := s.counting(kind.name, decades, added, returned)
		p.fresh = true
		s.series(p, func(t *trial, count int) {
			e := t.open(nil)
			ops := t.creates(count, kind.request(e))
			before, others := e.lentKiB(), t.made[e.process].Made
			e.run(ops...)
			peak := e.lentKiB()
			t.destroyFrom(others)
			t.record(added, kind.name, peak-before)
			t.record(returned, kind.name, peak-e.lentKiB())
		})
	}
}

// lentKiB waits until the figure holds, since a driver lends and takes back pages some time after it is asked to.
func (e end) lentKiB() float64 {
	const lentPageBytes = 4 * kibibyte
	pause := wire.On(0, &wire.Sleep{Ns: int64(e.trial.study.Lab.Info().Scale(40 * time.Millisecond))})
	for last := -1; ; e.run(pause) {
		state := askDevice(e.trial, wire.SoftDeviceClient.Inspect, &wire.InspectRequest{})
		bytes := int(state.GetLentPages()) * lentPageBytes
		for _, table := range state.GetTables() {
			bytes += len(table.GetChunks()) * int(table.GetChunkBytes())
		}
		if bytes == last {
			return float64(bytes) / kibibyte
		}
		last = bytes
	}
}

// Package measure shows what each feature saves and costs. It gives figures, and judges nothing.
package measure

import (
	"context"
	"errors"
	"fmt"
	"math/bits"
	"slices"

	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Feature is one thing that can be measured.
type Feature struct {
	Name    string
	measure func(*study)
}

// Features returns them all.
func Features() []Feature {
	return []Feature{{"dca", measureDCA}, {"credit", measureCredits}, {"srqpool", measureSRQs},
		{"ctxmem", measureContextMemory}}
}

// Names returns what the command line calls the features.
func Names(features []Feature) (names []string) {
	for _, feature := range features {
		names = append(names, feature.Name)
	}
	return names
}

// FewestObjects is the least UpTo that leaves each series a point.
const FewestObjects = 10

// MostObjects is where the longest series end.
const MostObjects = 10_000

// GuestMiB holds so many QPs, with their buffers and the driver's tables.
const GuestMiB = 1536

// A Job measures on one lab.
type Job struct {
	Context context.Context
	Lab     lab.Lab
	// Ready makes the lab fit for the next trial.
	Ready    func() error
	Seed     uint64
	Evidence string
	// FarDevice is nil unless a peer has the receiving ends.
	FarDevice *wire.Device
	// UpTo leaves out the points with more QPs, connections or other objects.
	UpTo int
	// OnTrial is told what is measured next, and OnFindings what the monitors see meanwhile.
	OnTrial    func(string)
	OnFindings func([]report.Finding)
}

// Run returns what it has measured, also beside an error.
func (j *Job) Run(feature Feature) (measurements []report.Measurement, err error) {
	if err := j.Ready(); err != nil {
		return nil, err
	}
	s := &study{Job: j, feature: feature.Name}
	if s.has(j.Lab.Info().Device, wire.FeatureRC) && s.has(s.receivingDevice(), wire.FeatureRC) {
		feature.measure(s)
	}
	for _, chart := range s.charts {
		measurements = append(measurements, *chart)
	}
	return measurements, s.err
}

// A study is the trials of one feature. After an error it makes no more.
type study struct {
	*Job
	feature string
	charts  []*report.Measurement
	err     error
}

// chart starts a measurement that trials fill.
func (s *study) chart(m report.Measurement) *report.Measurement {
	m.Feature, m.Evidence, m.Series = s.feature, s.Evidence, []report.Series{}
	m.Caveats, m.Notes = append([]string{}, m.Caveats...), append([]string{}, m.Notes...)
	s.charts = append(s.charts, &m)
	return &m
}

// timing is chart for a time or a rate.
func (s *study) timing(m report.Measurement) *report.Measurement {
	if s.Evidence != report.HardwareEvidence {
		m.Caveats = append(slices.Clip(m.Caveats), report.NotHardwareTiming)
	}
	return s.chart(m)
}

// giveUp leaves a measurement with no figures, so that the report says why.
func (s *study) giveUp(why string) {
	s.chart(report.Measurement{Name: "none", Title: "Not measured", Notes: []string{why}})
}

// has gives up unless the device advertises a feature.
func (s *study) has(device *wire.Device, feature string) bool {
	if device.Advertises(feature) {
		return true
	}
	s.giveUp(device.GetName() + " does not advertise " + feature + lab.WhyLacking(device, feature))
	return false
}

// receivingDevice is the peer's, if there is one.
func (s *study) receivingDevice() *wire.Device {
	if s.FarDevice != nil {
		return s.FarDevice
	}
	return s.Lab.Info().Device
}

func (s *study) counts(all ...int) []int {
	return slices.DeleteFunc(all, func(count int) bool { return count > s.UpTo })
}

// roomFor gives the settings with which one context can have so many objects of a kind.
func (s *study) roomFor(objects int) *wire.DeviceSettings {
	// A driver may give one context only a quarter of a table, and reserve a few entries.
	entries := uint32(1) << bits.Len(uint(4*(objects+8)))
	if s.Lab.Info().SoftDevice == nil || s.Lab.Info().Device.GetMaxQp() >= entries {
		return nil
	}
	return &wire.DeviceSettings{TableEntries: entries}
}

// A plan is one configuration at each of several values.
type plan struct {
	name     string
	at       []int
	settings *wire.DeviceSettings
	// fresh gives each trial a driver that has kept nothing from the one before.
	fresh bool
	// charts are told if the series ends early.
	charts []*report.Measurement
}

// sweep makes a trial for each value, until the target has no room for one.
func (s *study) sweep(p plan, body func(t *trial, x int)) {
	for _, x := range p.at {
		if s.err != nil || s.Context.Err() != nil {
			return
		}
		s.OnTrial(fmt.Sprintf("%s: %s, at %d", s.feature, p.name, x))
		err := s.try(p, x, body)
		if isOutOfRoom(err) {
			for _, chart := range p.charts {
				chart.Notes = append(chart.Notes,
					fmt.Sprintf("%q has no figure from %d on: %s", p.name, x, status.Convert(err).Message()))
			}
			return
		} else if err != nil {
			s.err = fmt.Errorf("measure %s, %q at %d: %w", s.feature, p.name, x, err)
		}
	}
}

func (s *study) try(p plan, x int, body func(*trial, int)) error {
	if err := s.Ready(); err != nil {
		return err
	}
	t := newTrial(s)
	if t.err = s.Lab.Begin(s.Seed, p.settings); t.err == nil {
		body(t, x)
	}
	left := t.tearDown()
	// The model starts each trial on a new machine.
	if p.fresh && left == lab.Nothing && s.Lab.Info().Node != nil {
		t.fail(s.Lab.Faults().Kernel.Reload())
	}
	if err := s.Context.Err(); err != nil {
		return err
	}
	inspection := s.Lab.Inspect(left)
	if !errors.As(inspection.Broken, new(monitor.DeviceError)) {
		s.OnFindings(inspection.Findings)
	}
	if err := inspection.Err(); err != nil {
		return err
	}
	if t.err == nil {
		for _, reading := range t.readings {
			reading.chart.Add(reading.series, report.Point{X: float64(x), Y: reading.value})
		}
	}
	return t.err
}

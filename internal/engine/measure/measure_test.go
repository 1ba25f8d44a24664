package measure

import (
	"io"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// measured runs one feature on a model, and returns the report with any error noted.
func measured(t *testing.T, config labtest.Config, f feature, upTo int, listed ...known.Finding) *report.Report {
	t.Helper()
	j := &job.Job{OnStatus: func(string) {}, Set: subjects.Set{
		Context: t.Context(), Progress: io.Discard,
		Binaries: []subjects.Plugin{{Manifest: &wire.Manifest{Name: "acme"}}},
		Settings: &settings.Settings{Where: settings.Where{Targets: []string{settings.Model}}, Seed: new(uint64(1))},
	}}
	NewWithT(t).Expect(j.Start()).To(Succeed())
	s := j.Subjects[0]
	s.Lab, s.Known = labtest.New(t, config), known.List{Findings: listed}
	s.SetStack(s.Lab.Info().Stack)
	s.NoteError((&study{job: j, Subject: s, feature: f, upTo: upTo}).run())
	return s.Report
}

func chartOf(r *report.Report, name string) report.Measurement {
	return r.Measurements[slices.IndexFunc(r.Measurements, func(m report.Measurement) bool { return m.Name == name })]
}

// figures maps each X of a series to its Y.
func figures(m report.Measurement, name string) map[int]float64 {
	figures := map[int]float64{}
	for _, series := range lists.Keep(m.Series, func(s report.Series) bool { return s.Name == name }) {
		for _, point := range series.Points {
			figures[int(point.X)] = point.Y
		}
	}
	return figures
}

func TestMeasureShowsWhatSRQsSaveAndWhenTheyStall(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes seconds")
	}
	g, r := NewWithT(t), measured(t, labtest.Config{}, feature{"srqpool", measureSRQs}, 256)
	g.Expect(r.ExitStatus()).To(BeZero())
	memory, stalls := chartOf(r, "receive-memory"), chartOf(r, "rnr-stalls")
	g.Expect(figures(memory, "RQ per QP")[256]).To(BeNumerically(">=", 256*16*4))
	g.Expect(figures(memory, "one SRQ")[256]).To(BeNumerically("<", figures(memory, "SRQ per vector")[256]))
	g.Expect(figures(memory, "SRQ per vector")[256]).To(BeNumerically("<", figures(memory, "RQ per QP")[256]/2))
	// 256 receives serve the whole bursts of 64 connections at the most.
	g.Expect(figures(stalls, "one SRQ")).
		To(And(HaveKeyWithValue(64, BeZero()), HaveKeyWithValue(256, BeNumerically(">=", 256-64))))
	g.Expect(figures(stalls, "RQ per QP")).To(And(HaveLen(4), HaveEach(BeZero())))
	g.Expect(chartOf(r, "throughput").Caveats).To(ConsistOf(report.NotHardwareTiming))
}

// countingCQs makes so many at each point, and records their number.
var countingCQs = feature{"cqs", func(s *study) {
	chart := s.chart("cqs", "CQs", "CQs", "CQs")
	s.series(s.counting("cqs", []int{2, 1500, 3000, 3}, chart), func(t *trial, x int) {
		e := t.open(nil)
		t.record(chart, "cqs", float64(len(e.run(t.creates(x, &wire.CreateCq{Context: e.context, Entries: 1})...))))
	})
}}

func refusingCQs(after int, errno wire.Errno) labtest.Config {
	return labtest.Config{Plant: func(m *model.Machine) {
		made := 0
		m.BeforeVerb(func(c *model.Call) *wire.Result {
			if c.Op.GetCreateCq() != nil {
				made++
				if made > after {
					return model.Null(errno)
				}
			}
			return nil
		})
	}}
}

func TestASeriesEndsWhereThereIsNoRoomAndLeavesNothingBehind(t *testing.T) {
	g, r := NewWithT(t), measured(t, refusingCQs(2000, wire.Errno_ENOMEM), countingCQs, MostObjects)
	g.Expect(r).To(And(HaveField("Errors", BeEmpty()), HaveField("Findings", BeEmpty())))
	g.Expect(figures(r.Measurements[0], "cqs")).To(Equal(map[int]float64{2: 2, 1500: 1500}))
	g.Expect(r.Measurements[0].Notes).To(ConsistOf(`"cqs" has no figure from 3000 on: create_cq failed with ENOMEM`))
}

func TestAnyOtherFailureIsAnErrorAndGivesNoFigure(t *testing.T) {
	g, r := NewWithT(t), measured(t, refusingCQs(10, wire.Errno_EIO), countingCQs, MostObjects)
	g.Expect(r.Errors).To(ConsistOf(`measure cqs, "cqs" at 1500: create_cq failed with EIO`))
	g.Expect(figures(r.Measurements[0], "cqs")).To(Equal(map[int]float64{2: 2}))
}

func TestAKnownFaultCostsOnlyThePointThatItEnds(t *testing.T) {
	hangs := labtest.Config{Plant: func(m *model.Machine) {
		m.AfterVerb(func(c *model.Call, _ *wire.Result) {
			if c.Op.GetCreateCq() != nil && c.Op.GetHandle() == 2000 {
				m.World.Sleep(time.Hour)
			}
		})
	}}
	g, r := NewWithT(t), measured(t, hangs, countingCQs, MostObjects, known.Finding{
		Title: known.Choice{"hang: a verb did not return"},
		Cause: known.Cause{Function: "acme_cq", Reason: "It waits."}})
	g.Expect(r.ExitStatus()).To(BeZero())
	g.Expect(r.Findings).To(HaveExactElements(HaveField("Known", true)))
	g.Expect(figures(r.Measurements[0], "cqs")).To(Equal(map[int]float64{2: 2, 1500: 1500, 3: 3}))
	g.Expect(r.Measurements[0].Notes).
		To(ConsistOf(And(HavePrefix(`"cqs" has no figure at 3000`), HaveSuffix("acme_cq: It waits."))))

	g.Expect(measured(t, hangs, countingCQs, MostObjects).ExitStatus()).To(Equal(1))
}

func TestAMonitorsFindingIsReported(t *testing.T) {
	complains := labtest.Config{Plant: func(m *model.Machine) {
		m.AfterVerb(func(c *model.Call, _ *wire.Result) {
			if c.Op.GetCreateCq() != nil {
				m.Device.Violate("a complaint", "of a CQ")
			}
		})
	}}
	NewWithT(t).Expect(measured(t, complains, countingCQs, 2).Findings).
		To(HaveExactElements(HaveField("Title", "device: a complaint")))
}

func TestEachLayoutCarriesItsMessages(t *testing.T) {
	r := measured(t, labtest.Config{}, feature{"srqpool", measureSRQs}, 4)
	NewWithT(t).Expect(chartOf(r, "throughput").Series).
		To(And(HaveLen(3), HaveEach(HaveField("Points", HaveExactElements(HaveField("Y", BeNumerically(">", 0)))))))
}

func TestLossesAreCountedAgainstDistinctPackets(t *testing.T) {
	flight := func(psn uint32, dropped bool) *wire.Flight {
		return &wire.Flight{Packet: &wire.Packet{Psn: psn}, DroppedBySwitch: dropped}
	}
	dropped, repeated := losses([]*wire.Flight{flight(1, true), flight(2, false), flight(1, false), flight(2, false)})
	NewWithT(t).Expect([]float64{dropped, repeated}).To(Equal([]float64{50, 100}))
}

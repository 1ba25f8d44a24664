// Package stress makes seeded random calls from several threads and processes, while faults come and go, and judges
// every result. It joins three parts: a generator proposes steps, a runner carries them out and records a history,
// and a checker judges that.
package stress

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/generator"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// Rule is the one that all results of stress have.
const Rule = "STRESS"

// Phases are the names that can be chosen.
func Phases() []string {
	return []string{"calm", "churn", "pressure", "device", "kills", "capacity", "crowd", "device-reset", "firmware",
		"events", "link", "packets", "rings"}
}

// Options are the user's.
type Options struct {
	// QPs is the size of a crowd.
	QPs int
	// Phases is empty for all.
	Phases []string
	// Episodes is 0 for as many as there is time for. Shards share them.
	Episodes int
}

// A Stress runs on one lab.
type Stress struct {
	Context context.Context
	Lab     lab.Lab
	// Ready makes the lab fit for an episode.
	Ready func() error
	Seed  uint64
	Shard *report.Shard
	Options
	// Known has what the driver is known to get wrong, which is then not asked of it.
	Known known.List
	// Rule is the judge's.
	Rule   func(judge.Observation) judge.Ruling
	Totals *Totals
	// OnEpisode is told of each, and again if a later scan finds that it leaked memory.
	OnEpisode func(*Episode)
	// OnProgress is called before each round trip.
	OnProgress func()

	// unscanned are the episodes that kmemleak has yet to look at, by their inspection.
	unscanned map[int]*Episode
	began     time.Time
	// phase is that of the episode in play, or of the last one.
	phase string
}

// sparable are the rules for which the checker or the generator has a way round.
var sparable = []string{"CREDIT-5", "CTX-8", "CTX-12", "DCA-16", "DCA-18", "DCA-19", "MEM-7", "QP-5", "SEND-3",
	"SEND-4", "SEND-5", "SEND-7", "SEND-10", "SRQ-1", "SRQ-2", "SRQ-3", "SRQ-14", "SRQ-19", "SRQ-20", "SRQ-23"}

// spared goes by the faults that ibv_post_send has. One that spoils everyday requests through the extended API spares
// that.
func spared(deviations []known.Deviation) []string {
	has := func(api, rule string) bool {
		return slices.ContainsFunc(deviations, func(d known.Deviation) bool { return d.Rule == rule && d.Through(api) })
	}
	rules := lists.Keep(sparable, func(rule string) bool { return has(report.ClassicAPI, rule) })
	if slices.ContainsFunc([]string{"CQ-9", "CTX-8", "SEND-1", "SEND-2", "SEND-4", "SEND-5"},
		func(rule string) bool { return has(report.ExtendedAPI, rule) && !slices.Contains(rules, rule) }) {
		return append(rules, checker.ExtendedAPI)
	}
	return rules
}

const (
	// maxBreakdowns in a row end the run, since the lab will not recover.
	maxBreakdowns = 10
	// scanEvery bounds the episodes that are kept for a scan for leaked memory.
	scanEvery = 100
)

// An UnsupportedError says why the target can have none of the phases that were chosen.
type UnsupportedError string

func (u UnsupportedError) Error() string { return string(u) }

// Run plays episodes until the deadline. An error means that the lab cannot go on.
func (s *Stress) Run(deadline time.Time) error {
	s.Totals.Spared = spared(s.Known.Deviations)
	if s.Lab.Info().Stack.InKernel {
		s.Totals.Spared = slices.DeleteFunc(s.Totals.Spared,
			func(what string) bool { return what == checker.ExtendedAPI })
	}
	phases, breakdowns := generator.Schedule(s.Phases), 0
	whyNot := func(ph *generator.Phase) string {
		if ph.Name == generator.Packets && !s.Lab.Info().Device.Advertises(wire.FeatureRC) {
			return "only RC bears the loss of packets, and the device has none"
		}
		return ph.WhyNot(s.Lab.Info().WhyNot)
	}
	if why := whyNot(phases[0]); !slices.Contains(lists.Map(phases, whyNot), "") {
		return UnsupportedError(why)
	}
	phases = lists.Keep(phases, func(ph *generator.Phase) bool { return whyNot(ph) == "" })
	for _, ph := range phases {
		for _, fault := range ph.Faults {
			if canFire(s.Lab.Info(), fault) {
				s.Totals.Fired[fault] = 0
			}
		}
	}
	scans := slices.Contains(s.Lab.Info().Stack.Monitors, agentpb.Kmemleak)
	s.unscanned, s.began, s.phase = map[int]*Episode{}, time.Now(), phases[0].Name
	for number := 0; time.Now().Before(deadline) && s.Context.Err() == nil &&
		(s.Episodes == 0 || number < s.Episodes); number++ {
		if !s.Shard.Has(number) {
			continue
		}
		// Each shard goes through all phases.
		ph := phases[s.Totals.Episodes%len(phases)]
		s.phase = ph.Name
		e := &Episode{}
		if err := s.Ready(); errors.As(err, new(lab.DriverError)) {
			return err
		} else if err != nil {
			e.Outcome = *replay.Broken(err)
		} else {
			e = s.episode(number, ph, deadline)
			s.Lab.Info().Cover.Credit(cover.Test{Name: "stress in the phase " + ph.Name})
		}
		if s.Context.Err() != nil {
			break
		}
		s.Totals.Episodes++
		if e.Abandoned != "" {
			s.Totals.Abandoned++
		}
		if e.inspection.Replaced {
			s.Totals.Restarts++
			s.now().Restarts++
		}
		s.tell(e)
		breakdowns++
		if e.Ruling.Verdict != report.Error {
			breakdowns = 0
		} else if breakdowns == maxBreakdowns {
			return fmt.Errorf("the lab broke in %d episodes in a row: %s", breakdowns, e.Ruling.Reason)
		}
		if e.Ruling.CutShort {
			s.Totals.CutShort++
		}
		if scans {
			s.unscanned[e.inspection.Number] = e
		}
		if s.Totals.Episodes%scanEvery == 0 {
			s.scan()
		}
	}
	if s.Context.Err() == nil {
		s.scan()
	}
	s.now()
	return nil
}

func (s *Stress) episode(number int, phase *generator.Phase, deadline time.Time) *Episode {
	random := rand.New(rand.NewPCG(s.Seed, uint64(number)))
	e := &Episode{Seed: uint64(random.Uint32())}
	if info := s.Lab.Info(); info.SoftDevice != nil {
		e.Settings = phase.Settings(info.Device)
	}
	p := e.begin(s.Context, s.Lab, s.Totals, phase.LowMemory, func() {
		s.now()
		s.OnProgress()
	})
	if phase.Disrupts() {
		p.followHoldings()
		s.Totals.Fired[phase.Name] += 0 // From now on it has to fire.
	}
	g := generator.Generator{
		Can:  func(kind wire.Disruption_Kind) bool { return p.target.WhyNot(kind) == "" },
		Rand: random, State: p.State, Phase: phase, Fired: s.Totals.Fired,
		Play:  func(step *replayfile.Step) bool { return !s.spares(p, step.GetOp()) && p.play(step) },
		Going: func() bool { return !p.stopped() && time.Now().Before(deadline) },
	}
	g.Episode(s.QPs)
	e.end(p)
	return e
}

// spares keeps an op from its shortage if a sweep has shown that error path to be faulty.
func (s *Stress) spares(p *player, op *wire.Op) bool {
	if op.GetShortage() == nil || !p.target.CanCause(op.GetShortage()) {
		return false
	}
	sparing, spared := s.Known.Spares(op, op.GetShortage())
	if spared {
		s.Totals.Uninjected = report.AddSparings(s.Totals.Uninjected, sparing)
	}
	return spared
}

// now brings the timeline up to date, and returns its last interval.
func (s *Stress) now() *report.Interval {
	return s.Totals.timeline.advance(time.Since(s.began), s.phase, s.Totals.Ops)
}

func (s *Stress) tell(e *Episode) {
	e.Rule = Rule
	e.Ruling = s.Rule(e.Observation)
	s.now().Findings += len(e.Ruling.Findings)
	s.OnEpisode(e)
}

// scan also unloads the driver, which shows what it leaves in an emulated device.
func (s *Stress) scan() {
	scan := s.Lab.Leaks().ScanMemory()
	s.tell(&Episode{Outcome: replay.Outcome{Observation: scan.Unload}})
	for _, leak := range scan.Leaks {
		var leaky Episode
		if e := s.unscanned[leak.Inspection]; e != nil {
			leaky = *e
		}
		leaky.Observation = judge.Observation{Findings: []report.Finding{leak.Finding}}
		s.tell(&leaky)
	}
	for _, unscanned := range scan.Unscanned {
		lost := &Episode{}
		lost.Gaps = []judge.Gap{{Reason: monitor.UnscannedReason, Cause: unscanned.Cause}}
		s.tell(lost)
		if lost.Ruling.CutShort {
			s.Totals.Unscanned++
		}
	}
	clear(s.unscanned)
}

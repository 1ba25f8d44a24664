package run

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/pcap"
)

// begin runs before each spec.
func (r *Runner) begin(at place) {
	if r.deal.elsewhere(ginkgo.CurrentSpecReport()) {
		ginkgo.Skip("another part runs it")
	}
	if r.interrupted() {
		ginkgo.Skip("interrupted")
	}
	subject := at.subject
	if subject.broken {
		ginkgo.Skip("the lab is broken")
	}
	if err := r.ready(subject); err != nil {
		if subject.broken = true; errors.Is(err, errDriverFailed) {
			ginkgo.Skip(err.Error())
		}
		ginkgo.Fail(err.Error())
	}
	began, node := time.Now(), ginkgo.CurrentSpecReport()
	spec := specOf(node)
	s := r.slot.Begin(session.Config{
		FarDevice: r.face(subject, at.suite.Responds), Responds: at.suite.Responds,
		Lab: subject.lab, Profile: subject.Manifest.GetProfile(), Known: subject.knownFor(subject.stack),
		Strict: r.Strict, Required: r.Require,
		Rule: at.rule.ID, LendsSRQs: at.rule.LendsSRQs, LendsDCAPools: at.rule.LendsDCAPools, Rand: r.randFor(spec),
	})
	// Cleanups run last to first, so these come after the spec's own.
	ginkgo.DeferCleanup(func() {
		if !r.interrupted() {
			r.conclude(at, spec, s, began)
		}
	})
	ginkgo.DeferCleanup(func() {
		if !r.interrupted() && !ginkgo.CurrentSpecReport().Failed() {
			s.TearDown()
		}
	})

	s.Need(spec.Needs...)
	s.Start(settingsOf(node))
	for _, fault := range at.pass.faults {
		s.Disturb(fault.name, fault.start((*harness.Lab)(&r.slot)))
	}
	s.BreakOn(s.Lab.Faults().Pressure.Set(s.Squeezed))
}

// settingsOf is nil for a spec that takes the device as it comes.
func settingsOf(node types.SpecReport) *wire.DeviceSettings {
	without, tables := labelled(node, withoutLabel), labelled(node, tablesLabel)
	if len(without)+len(tables) == 0 {
		return nil
	}
	settings := &wire.DeviceSettings{Without: without}
	for _, entries := range tables {
		_, err := fmt.Sscan(entries, &settings.TableEntries)
		failOn(err)
	}
	return settings
}

func (r *Runner) randFor(spec Spec) *rand.Rand {
	identity := fnv.New64a()
	_, _ = fmt.Fprint(identity, spec.Rule, " ", spec.Name)
	return rand.New(rand.NewPCG(*r.Seed, identity.Sum64()))
}

// conclude runs after each spec, and gives its verdict.
func (r *Runner) conclude(at place, spec Spec, s *session.Session, began time.Time) {
	outcome, inspection := s.Outcome(), s.Inspect()
	if r.interrupted() {
		return
	}
	node := ginkgo.CurrentSpecReport()
	observation, location := observe(node, outcome, inspection)
	observation.Rule = spec.Rule
	ruling := r.rule(at.subject, observation)

	result := report.Result{
		Suite: at.suite.Name, Rule: spec.Rule, Name: spec.Name, Fault: at.pass.name(), DecidedBy: spec.DecidedBy,
		Round:   at.pass.round,
		Seconds: time.Since(began).Seconds(), OpsDigest: s.Digest(), Checks: outcome.Checks,
		Findings: titles(ruling.Findings),
	}
	if result.Verdict, result.Reason, result.CutShort = ruling.Outcome(); result.Verdict.Bad() {
		result.Failure = &report.Failure{
			Statement: at.rule.Statement, Location: location.String(), Ops: s.Trace(),
			KernelLog: inspection.KernelLog,
			Rerun:     r.rerun(at.subject, "--rule", at.rule.ID, "--spec", spec.Name, "--fault", at.pass.text),
		}
	}
	at.subject.inspected[inspection.Number] = report.Result{Rule: result.Rule, Name: result.Name, Fault: result.Fault,
		Round: result.Round}
	entry := record{Result: &result, Faults: outcome.Faults, Findings: ruling.Findings, Spared: outcome.Spared}
	if result.Verdict == report.Fail && r.Out != "" {
		entry.Capture = capture(s.Lab)
	}
	r.note(at.subject, entry)
	if r.OnResult != nil {
		r.OnResult(at.subject.stack, result, r.total)
	}
	if result.Verdict.Bad() {
		ginkgo.AddReportEntry("evidence", result.Explain(report.Brief), ginkgo.ReportEntryVisibilityFailureOrVerbose)
		if !node.Failed() {
			ginkgo.Fail(result.Reason)
		}
	}
}

// observe adds how Ginkgo saw the spec end, and says where.
func observe(node types.SpecReport, outcome session.Outcome, inspection lab.Inspection) (judge.Observation,
	types.CodeLocation) {
	o, failure := inspection.Observation(outcome.Broken), node.Failure
	o.Checks = outcome.Checks
	if node.State.Is(types.SpecStateSkipped) {
		o.NotRun, o.Why = cmp.Or(outcome.NotRun, report.Skipped), node.Failure.Message
	}
	if !node.Failed() && len(node.AdditionalFailures) > 0 {
		failure = node.AdditionalFailures[0].Failure
	}
	switch {
	case outcome.Broken != nil, !node.Failed() && len(node.AdditionalFailures) == 0:
		return o, node.LeafNodeLocation
	case failure.ForwardedPanic != "":
		o.Gaps = append(o.Gaps, judge.Gap{Reason: "the spec panicked: " + failure.ForwardedPanic})
	default:
		o.Failure = cmp.Or(failure.Message, "an assertion failed")
	}
	return o, failure.Location
}

func titles(findings []report.Finding) (all []string) {
	for _, finding := range findings {
		if !slices.Contains(all, finding.Title) {
			all = append(all, finding.Title)
		}
	}
	return all
}

// capture returns the spec's last packets as a pcap file, or nil if the device shows none.
func capture(l lab.Lab) []byte {
	const captureBytes = 4 << 20
	if l.Info().SoftDevice == nil {
		return nil
	}
	ctx, cancel := l.Info().Deadline(0)
	defer cancel()
	// The spec has failed already, and a lab that is broken too shows at the next one.
	log, _ := l.Info().SoftDevice.Packets(ctx, &wire.PacketsRequest{CaptureBytes: captureBytes})
	if len(log.GetFlights()) == 0 {
		return nil
	}
	file, err := pcap.Encode(log.GetFlights())
	failOn(err)
	return file
}

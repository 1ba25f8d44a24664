package run

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/internal/pcap"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/session"
	"github.com/rdmacheck/rdmacheck/harness/wire"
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
		subject.broken = true
		ginkgo.Fail(err.Error())
	}
	began, node := time.Now(), ginkgo.CurrentSpecReport()
	spec := specOf(node)
	s := r.slot.Begin(session.Config{
		FarDevice: r.face(subject, at.suite.Responds), Responds: at.suite.Responds,
		Lab: subject.lab, Profile: subject.Manifest.GetProfile(), Known: subject.knownFor(subject.stack), Strict: r.Strict, Required: r.Require,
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
	s.BreakOn(s.Lab.Squeeze(s.Squeezed))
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
	evidence := evidence{Outcome: outcome, inspection: inspection, known: s.Known, strict: r.Strict}
	if node.Failed() {
		evidence.failure = &node.Failure
	} else if len(node.AdditionalFailures) > 0 {
		evidence.failure = &node.AdditionalFailures[0].Failure
	}
	if node.State.Is(types.SpecStateSkipped) {
		evidence.skipReason = node.Failure.Message
	}

	result := report.Result{
		Suite: at.suite.Name, Rule: spec.Rule, Name: spec.Name, Fault: at.pass.name(), DecidedBy: spec.DecidedBy, Round: at.pass.round,
		Seconds: time.Since(began).Seconds(), OpsDigest: s.Digest(), Checks: outcome.Checks,
		Findings: names(inspection.Findings, func(f report.Finding) string { return f.Title }),
	}
	if result.Verdict, result.Reason = evidence.judge(); result.Verdict.Bad() {
		location := node.LeafNodeLocation
		if evidence.failure != nil && outcome.Broken == nil {
			location = evidence.failure.Location
		}
		result.Failure = &report.Failure{
			Statement: at.rule.Statement, Location: location.String(), Ops: s.Trace(),
			KernelLog: inspection.KernelLog, Rerun: r.rerun(at.subject, "--rule", at.rule.ID, "--spec", spec.Name, "--fault", at.pass.text),
		}
	}
	at.subject.noteInspection(inspection.Number, result)
	entry := record{Result: &result, Faults: outcome.Faults, Findings: inspection.Findings}
	if result.Verdict == report.Fail && r.Out != "" {
		entry.Capture = capture(s.Lab)
	}
	entry.attach()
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

// capture returns the spec's last packets as a pcap file, or nil if the device shows none.
func capture(l lab.Lab) []byte {
	const captureBytes = 4 << 20
	if l.SoftDevice() == nil {
		return nil
	}
	ctx, cancel := l.Deadline(0)
	defer cancel()
	// The spec has failed already, and a lab that is broken too shows at the next one.
	log, _ := l.SoftDevice().Packets(ctx, &wire.PacketsRequest{CaptureBytes: captureBytes})
	if len(log.GetFlights()) == 0 {
		return nil
	}
	file, err := pcap.Encode(log.GetFlights())
	failOn(err)
	return file
}

package run

import (
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/session"
)

// begin runs before each spec.
func (r *Runner) begin(at place) {
	if r.interrupted() {
		ginkgo.Skip("interrupted")
	}
	if err := r.readyLab(); err != nil {
		ginkgo.AbortSuite(err.Error())
	}
	began := time.Now()
	spec := specOf(ginkgo.CurrentSpecReport())
	s := r.slot.Begin(session.Config{
		Lab: r.lab, Profile: r.manifest.GetProfile(), Known: r.known,
		Rule: at.rule.ID, LendsSRQs: at.rule.LendsSRQs, Rand: r.randFor(spec),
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

	r.requireFeatures(s, spec.Needs)
	for _, fault := range at.pass.faults {
		s.Disturb(fault.name, fault.start((*harness.Lab)(&r.slot)))
	}
	s.BreakOn(r.lab.Squeeze(s.Squeezed))
}

func (r *Runner) randFor(spec Spec) *rand.Rand {
	identity := fnv.New64a()
	_, _ = fmt.Fprint(identity, spec.Rule, " ", spec.Name)
	return rand.New(rand.NewPCG(*r.Seed, identity.Sum64()))
}

func (r *Runner) requireFeatures(s *session.Session, needs []string) {
	missing := slices.DeleteFunc(slices.Clone(needs), r.lab.Device.Advertises)
	for _, feature := range missing {
		if slices.Contains(r.Require, feature) {
			ginkgo.Fail(fmt.Sprintf("the device does not advertise %s, which --require demands", feature))
		}
	}
	if len(missing) > 0 {
		s.NotRun(report.Unsupported, "the device does not advertise "+missing[0])
	}
}

// conclude runs after each spec, and gives its verdict.
func (r *Runner) conclude(at place, spec Spec, s *session.Session, began time.Time) {
	outcome := s.Outcome()
	inspection := r.lab.Inspect(outcome.Left)
	if r.interrupted() {
		return
	}
	node := ginkgo.CurrentSpecReport()
	evidence := evidence{Outcome: outcome, inspection: inspection, known: r.known, strict: r.Strict}
	if node.Failed() {
		evidence.failure = &node.Failure
	} else if len(node.AdditionalFailures) > 0 {
		evidence.failure = &node.AdditionalFailures[0].Failure
	}
	if node.State.Is(types.SpecStateSkipped) {
		evidence.skipReason = node.Failure.Message
	}

	result := report.Result{
		Suite: at.suite.Name, Rule: spec.Rule, Name: spec.Name, Fault: at.pass.name(), DecidedBy: spec.DecidedBy,
		Seconds: time.Since(began).Seconds(), Checks: outcome.Checks,
		Findings: names(inspection.Findings, func(f report.Finding) string { return f.Title }),
	}
	if result.Verdict, result.Reason = evidence.judge(); result.Verdict.Bad() {
		location := node.LeafNodeLocation
		if evidence.failure != nil && outcome.Broken == nil {
			location = evidence.failure.Location
		}
		result.Failure = &report.Failure{
			Statement: at.rule.Statement, Location: location.String(), Ops: s.Trace(),
			KernelLog: inspection.KernelLog, Rerun: r.rerun(spec.Rule, spec.Name, at.pass),
		}
	}
	record{Result: &result, Faults: outcome.Faults, Findings: inspection.Findings}.attach()
	if r.OnResult != nil {
		r.OnResult(result, r.total)
	}
	if result.Verdict.Bad() {
		ginkgo.AddReportEntry("evidence", result.Explain(report.Brief), ginkgo.ReportEntryVisibilityFailureOrVerbose)
		if !node.Failed() {
			ginkgo.Fail(result.Reason)
		}
	}
}

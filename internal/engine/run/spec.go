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
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/monitor/cover"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/pcap"
)

// begin runs before each spec.
func (r *runner) begin(at place) {
	subject, node := at.subject, ginkgo.CurrentSpecReport()
	switch {
	case r.elsewhere[node.FullText()]:
		ginkgo.Skip("another part runs it")
	case r.interrupted():
		ginkgo.Skip("interrupted")
	case subject.broken:
		ginkgo.Skip("the lab is broken")
	}
	r.ready(subject)
	began, spec, identity := time.Now(), specOf(node), fnv.New64a()
	_, _ = fmt.Fprint(identity, spec.Rule, " ", spec.Name, roundOf(at))
	s := r.slot.Begin(session.Config{
		FarDevice: subject.Face(at.suite.Responds), Responds: at.suite.Responds,
		Lab: subject.Lab, Profile: subject.Lab.Info().Profile, Known: subject.Judge.Known,
		Strict: r.Strict, Required: r.require, Rand: rand.New(rand.NewPCG(*r.Seed, identity.Sum64())),
		Rule: at.rule.ID, LendsSRQs: at.rule.LendsSRQs, LendsDCAPools: at.rule.LendsDCAPools,
		API: at.api, NoTraffic: at.rule.NoTraffic,
	})
	// Cleanups run last to first, so these come after the spec's own.
	ginkgo.DeferCleanup(func() {
		if !r.interrupted() {
			r.conclude(at, spec, s, began)
		}
	})
	ginkgo.DeferCleanup(func() {
		switch failed := ginkgo.CurrentSpecReport().Failed(); {
		case r.GuestOptions.Keep && at.stack.Target == settings.VM && (failed || s.FailsAsStrict()):
			s.LeaveAsIs()
		case !r.interrupted() && !failed:
			s.TearDown()
		}
	})

	s.Need(spec.Needs...)
	if at.api == report.ExtendedAPI {
		s.Need(wire.FeatureExtendedAPI)
	}
	if c := subject.caseOf(spec); c != nil {
		startCase(s, *c, at.pass)
	} else {
		s.Start(settingsOf(node))
	}
	for i, start := range at.pass.starts {
		name := at.pass.names[i]
		s.Disturb(name, slices.Contains(at.pass.disrupters, name), start((*harness.Lab)(&r.slot)))
	}
	s.BreakOn(s.Lab.Faults().Pressure.Set(s.NearReclaim))
}

// ready ends the spec, and the subject's turn, unless its lab is fit.
func (r *runner) ready(s *subject) {
	opening := s.Lab == nil
	if opening {
		r.findLeakedMemory()
	}
	findings, err := s.Ready()
	if opening || len(findings) > 0 {
		r.note(s, record{Findings: findings, Stack: &s.Report.Stack})
	}
	err = cmp.Or(err, s.unlisted)
	s.broken = err != nil
	if errors.Is(err, subjects.ErrDriverFailed) {
		ginkgo.Skip(err.Error())
	}
	failOn(err)
}

// settingsOf is nil for a spec that takes the device as it comes.
func settingsOf(node types.SpecReport) *wire.DeviceSettings {
	without, tables := labelled(node, withoutLabel), labelled(node, tablesLabel)
	if len(without)+len(tables) == 0 {
		return nil
	}
	device := &wire.DeviceSettings{Without: without}
	for _, entries := range tables {
		_, err := fmt.Sscan(entries, &device.TableEntries)
		failOn(err)
	}
	return device
}

// conclude runs after each spec, and gives its verdict.
func (r *runner) conclude(at place, spec Spec, s *session.Session, began time.Time) {
	outcome, inspection := s.Outcome(), s.Inspect()
	at.subject.Credit(cover.Test{Group: spec.Rule, Name: spec.Rule + " " + spec.Name})
	if r.interrupted() {
		return
	}
	node := ginkgo.CurrentSpecReport()
	observation, location := observe(node, outcome, inspection)
	observation.Rule = spec.Rule
	ruling := at.subject.Rule(observation)

	named := report.Result{
		Suite: at.suite.Name, Rule: spec.Rule, Name: spec.Name, Fault: at.pass.name(), API: at.api, Round: at.round}
	at.subject.inspected[inspection.Number] = named
	result := ruling.Result(named)
	result.DecidedBy, result.Checks = spec.DecidedBy, outcome.Checks
	if spec.DecidedBy == report.ByReference && at.subject.Report.HasOwnPool() {
		result.DecidedBy = report.ByDriver
	}
	result.Seconds, result.OpsDigest = time.Since(began).Seconds(), s.Digest()
	if result.Verdict.Bad() {
		flags := append(settings.Flag("--require", r.require...),
			"--rule", at.rule.ID, "--spec", spec.Name, "--fault", at.pass.text)
		if at.inBothAPIs() {
			flags = append(flags, "--api", cmp.Or(at.api, report.ClassicAPI))
		}
		result.Failure = &report.Failure{Statement: at.rule.Statement, Location: location.String(), Ops: s.Trace(),
			KernelLog: inspection.KernelLog, Rerun: r.Rerun(at.subject.Subject, flags...)}
		if c := at.subject.caseOf(spec); c != nil {
			// A round has a draw of its own.
			if flags = []string{"--fault", at.pass.text}; at.round > 0 {
				flags = append(flags, "--repeat", fmt.Sprint(at.round))
			}
			result.Failure.Location, result.Failure.Rerun = "", r.RerunCase(at.subject.Subject, *c, flags...)
		}
	}
	entry := record{Result: &result, Faults: outcome.Faults, Findings: ruling.Findings, Spared: outcome.Spared}
	if result.Verdict == report.Fail && r.Out != "" {
		entry.Capture = capture(s.Lab.Info(), inspection.Frames)
	}
	r.note(at.subject, entry)
	if r.OnResult != nil {
		r.OnResult(at.stack, result, r.total)
	}
	if result.Verdict.Bad() {
		ginkgo.AddReportEntry("evidence", result.Explain(report.Brief), ginkgo.ReportEntryVisibilityFailureOrVerbose)
		if !node.Failed() {
			ginkgo.Fail(result.Reason)
		}
	}
}

// observe adds how Ginkgo saw the spec end, and says where.
func observe(node types.SpecReport, outcome session.Outcome, seen lab.Inspection) (judge.Observation, fmt.Stringer) {
	o, failure := seen.Observation(outcome.Broken), node.Failure
	o.Checks, o.NotRun, o.Why = outcome.Checks, outcome.NotRun, outcome.Why
	o.Findings, o.Gaps = append(slices.Clip(o.Findings), outcome.Findings...), append(o.Gaps, outcome.Gaps...)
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

// capture returns the spec's last packets as a pcap file, or nil if neither the device nor the wire shows any.
func capture(info lab.Info, frames []pcap.Frame) []byte {
	const captureBytes = 4 << 20
	if info.SoftDevice != nil {
		ctx, cancel := info.Deadline(0)
		defer cancel()
		// The spec has failed already, and a lab that is broken too shows at the next one.
		log, _ := info.SoftDevice.Packets(ctx, &wire.PacketsRequest{CaptureBytes: captureBytes})
		frames = pcap.FramesOf(log.GetFlights())
	}
	if len(frames) == 0 {
		return nil
	}
	file, err := pcap.Encode(frames)
	failOn(err)
	return file
}

// findLeakedMemory scans the lab that is open, whose specs have all ended.
func (r *runner) findLeakedMemory() {
	i := slices.IndexFunc(r.subjects, func(s *subject) bool { return s.Lab != nil })
	if i < 0 || r.Context.Err() != nil {
		return
	}
	s := r.subjects[i]
	if slices.Contains(s.Report.Monitors, agentpb.Kmemleak) {
		r.Say("Scanning for leaked memory")
	}
	scan := s.Lab.Leaks().ScanMemory()
	unload := s.Rule(scan.Unload)
	entry := record{Subject: s.Report.Name(), Findings: unload.Findings}
	if unload.Verdict == report.Error && r.Context.Err() == nil {
		entry.Errors = []string{unload.Reason}
	}
	for _, leak := range scan.Leaks {
		spec, during := s.inspected[leak.Inspection], "no spec"
		if spec.Rule != "" {
			during = spec.Title()
		}
		leak.Detail = "allocated during " + during + "\n" + leak.Detail
		ruling := s.Rule(judge.Observation{Rule: spec.Rule, Findings: []report.Finding{leak.Finding}})
		entry.Findings = append(entry.Findings, ruling.Findings...)
	}
	for _, unscanned := range scan.Unscanned {
		if spec, ok := s.inspected[unscanned.Inspection]; ok {
			gap := judge.Gap{Reason: monitor.UnscannedReason, Cause: unscanned.Cause}
			ruling := s.Rule(judge.Observation{Rule: s.inspected[unscanned.LostIn].Rule, Gaps: []judge.Gap{gap}})
			entry.Unscanned = append(entry.Unscanned, ruling.Result(spec))
		}
	}
	r.note(s, entry)
}

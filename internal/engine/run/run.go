// Package run turns suites and faults into a Ginkgo tree, runs it on each subject, and gathers the reports. The
// command line and plain ginkgo both come here.
package run

import (
	"io"
	"math"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/formatter"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/onsi/gomega"
	"github.com/onsi/gomega/format"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

type runner struct {
	*job.Job
	Options
	passes   []pass
	subjects []*subject
	slot     session.Slot
	// total counts the specs that this part runs.
	total int
	// elsewhere says of each selected spec, by its full text, whether another part runs it. It is nil for a whole run.
	elsewhere map[string]bool
}

// A subject has what the process that runs its specs keeps of it.
type subject struct {
	*subjects.Subject
	broken bool
	// cases are those of the workloads, and unlisted says why there are none.
	cases    []workload.Case
	unlisted error
	// inspected has the spec that each of the lab's inspections ended.
	inspected map[int]report.Result
}

// maxRuleRuns bounds the memory of Ginkgo's tree, which has every round in it.
const maxRuleRuns = 20_000

// Run runs the specs until they end or the job does. It uses up Ginkgo's one tree. After an error there is no report.
func Run(j *job.Job, options Options) error {
	formatter.ColorableStdOut = io.Discard // Ginkgo's own reporter would say it all again.
	config, _ := ginkgo.GinkgoConfiguration()
	config.RandomSeed = int64(*j.Seed)
	config.Timeout = math.MaxInt64 // Each call has a deadline of its own.
	return UnderGinkgo(j, options, noTest{}, config)
}

// noTest stands in for the *testing.T that Ginkgo fails. The report decides instead.
type noTest struct{}

func (noTest) Fail() {}

// UnderGinkgo is [Run] in a test binary.
func UnderGinkgo(j *job.Job, options Options, t ginkgo.GinkgoTestingT, config types.SuiteConfig) error {
	r := &runner{Job: j, Options: options}
	if err := r.check(); err != nil {
		return err
	}
	if err := j.Choose(); err != nil {
		return err
	}
	// What a patch has changed is known from the build, and decides the order of the tree. Cases come from a guest.
	if j.Changed != "" || r.hasPrograms() {
		if err := j.Prepare(); err != nil {
			return err
		}
	}
	r.subjects = lists.Map(j.ChangedFirst(), func(s *subjects.Subject) *subject {
		return &subject{Subject: s, inspected: map[int]report.Result{}}
	})
	if err := r.listCases(); err != nil {
		return err
	}
	if err := r.checkSize(); err != nil {
		return err
	}
	r.declare()
	config = r.narrow(config)
	if err := r.preview(config); err != nil {
		return err
	}
	if err := j.Start(); err != nil {
		return err
	}
	j.Say("Running %d specs, seed %d", r.total, *r.Seed)
	ginkgo.RunSpecs(t, description, config)
	return nil
}

func (r *runner) checkSize() error {
	each, what, flag := len(rulesOf(r.declaredSuites())), "rules", "--rule"
	if r.hasPrograms() {
		each, what, flag = len(r.subjects[0].cases), "cases", "--case"
	}
	if runs := len(r.Rounds()) * len(r.subjects) * len(r.passes) * each; runs > maxRuleRuns {
		return usage.Errorf("--repeat %d would run %d %s, and the limit is %d; "+
			"choose fewer with %s, --fault and --plugin", max(r.Repeat, 1), runs, what, maxRuleRuns, flag)
	}
	return nil
}

func (r *runner) declare() {
	gomega.RegisterFailHandler(ginkgo.Fail)
	format.UseStringerRepresentation = true
	ginkgo.AfterSuite(func() {
		defer r.sendCoverage()
		defer r.Set.Close()
		r.findLeakedMemory()
	})
	var places []place
	for _, s := range r.subjects {
		suites := r.declaredSuites()
		if r.hasPrograms() {
			suites = r.suitesOf(s)
		}
		rules := subjects.RelevantFirst(s.Subject, placesOf(suites), func(at place) string { return at.rule.ID })
		for _, round := range r.Rounds() {
			for _, pass := range r.passes {
				for _, at := range rules {
					if at.suite.Disrupts && len(pass.names) > 0 {
						continue
					}
					at.subject, at.stack, at.round, at.pass = s, s.Report.Stack, round, pass
					if places = append(places, at); at.inBothAPIs() {
						at.api = report.ExtendedAPI
						places = append(places, at)
					}
				}
			}
		}
	}
	declareTree(places, &r.slot, r.begin)
	ginkgo.ReportAfterSuite("report", func(suite ginkgo.Report) {
		if suite.SuiteConfig.DryRun {
			return
		}
		for _, s := range r.subjects {
			r.gather(s, suite.SpecReports)
		}
		r.Publish(map[bool]string{false: "no spec", true: "no program"}[r.hasPrograms()] + " ran to a verdict")
	})
}

func failOn(err error) {
	if err != nil {
		ginkgo.Fail(err.Error(), 1)
	}
}

func (r *runner) interrupted() bool {
	return r.Context.Err() != nil || ginkgo.CurrentSpecReport().State.Is(types.SpecStateInterrupted)
}

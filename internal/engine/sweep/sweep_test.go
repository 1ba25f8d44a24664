package sweep

import (
	"errors"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// newLab has a model that can resize an SRQ. plant may be nil.
func newLab(t *testing.T, plant func(*model.Machine)) lab.Lab {
	t.Helper()
	personality := model.Generic()
	personality.Features = append(personality.Features, wire.FeatureSRQResize)
	return labtest.New(t, labtest.Config{Personality: personality, Plant: plant})
}

func ready() error { return nil }

func newSweep(t *testing.T, l lab.Lab, j judge.Judge) *Sweep {
	return &Sweep{
		Context: t.Context(), Labs: []lab.Lab{l}, Seed: 1, Rule: j.Rule,
		Judge:   func(_ []report.Finding, err error) error { return err },
		Origin:  &replayfile.Stack{Plugin: "acme", Target: "model"},
		OnBegin: func(*Tally) {}, OnTrial: func(*Tally) {}, OnVerb: func(*Tally) {}, OnStep: func(string) {},
	}
}

func named(name string) []Verb {
	return slices.DeleteFunc(Verbs(), func(verb Verb) bool { return !verb.Matches(name) })
}

func sweepOne(t *testing.T, l lab.Lab, j judge.Judge, verb string) (tally *Tally, ruling judge.Ruling) {
	t.Helper()
	s := newSweep(t, l, j)
	s.OnBegin = func(begun *Tally) { tally = begun }
	NewWithT(t).Expect(s.Run(named(verb))).To(BeEmpty())
	ruling, _ = tally.Verdict(j)
	return tally, ruling
}

// afterAFailure has then see each verb that was refused under a shortage.
func afterAFailure(then func(*model.Call, *wire.Result)) func(*model.Machine) {
	return func(m *model.Machine) {
		m.AfterVerb(func(c *model.Call, result *wire.Result) {
			if result.Failed() && c.Op.GetShortage() != nil {
				then(c, result)
			}
		})
	}
}

func spoilsSRQ(spoil func(*model.SRQ)) func(*model.Machine) {
	return func(m *model.Machine) {
		model.AfterVerbOn(m, func(c *model.Call, srq *model.SRQ, result *wire.Result) {
			if result.Failed() && c.Op.GetModifySrq() != nil {
				spoil(srq)
			}
		})
	}
}

// refusesNext refuses the op of a name if it comes straight after a failure.
func refusesNext(name string) func(*model.Machine) {
	return func(m *model.Machine) {
		failed := false
		m.AfterVerb(func(_ *model.Call, result *wire.Result) { failed = result.Failed() })
		m.BeforeVerb(func(c *model.Call) *wire.Result {
			if failed && c.Op.Name() == name {
				return model.Status(wire.Errno_EBUSY)
			}
			return nil
		})
	}
}

var noErrno = afterAFailure(func(_ *model.Call, result *wire.Result) { result.Errno = wire.Errno_OK })

// A watchedLab shows each op that ran.
type watchedLab struct {
	lab.Lab
	see func(*wire.Op, *wire.Result)
}

func (l watchedLab) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	results, err := l.Lab.Execute(process, batch)
	for i, result := range results {
		l.see(batch[i], result)
	}
	return results, err
}

func TestEachPointThatADryRunPassesIsInjected(t *testing.T) {
	g, passed, injected := NewWithT(t), map[string]bool{}, map[string]bool{}
	tally, ruling := sweepOne(t, watchedLab{newLab(t, nil), func(_ *wire.Op, result *wire.Result) {
		for i, point := range result.GetPoints() {
			passed[callSite(point)] = true
			if result.GetStruck() && i == len(result.GetPoints())-1 {
				injected[callSite(point)] = true
			}
		}
	}}, judge.Judge{}, "create-srq/basic")
	g.Expect(ruling.Verdict).To(Equal(report.Pass))
	g.Expect(injected).To(Equal(passed))
	g.Expect(tally.Counts()).To(And(HaveField("Missed", 0), HaveField("Misuses", 2),
		HaveField("Points", And(BeNumerically(">=", len(passed)), Equal(tally.Refused+tally.Absorbed))),
		HaveField("Kinds", And(HaveKey("malloc"), HaveKey("slab"), HaveKey("user-copy"), HaveKey("command")))))
}

func TestACommandThatCameOnceBesideTheVerbIsNoError(t *testing.T) {
	g, came := NewWithT(t), false
	tally, ruling := sweepOne(t, watchedLab{newLab(t, nil), func(op *wire.Op, result *wire.Result) {
		if op.GetShortage().GetCommand() != nil && op.GetShortage().GetTrace() && !came {
			came = true
			result.Points = append(result.Points, &wire.Point{Kind: wire.Point_COMMAND, Stack: []string{"COUNTERS"}})
		}
	}}, judge.Judge{}, "create-srq/basic")
	g.Expect(ruling.Verdict).To(Equal(report.Pass))
	g.Expect(tally.Counts().Missed).To(Equal(1))
}

func TestEachCheckFindsItsBugAndItsReplayReproduces(t *testing.T) {
	for _, c := range []struct {
		verb, title string
		plant       func(*model.Machine)
	}{
		{"create-cq/small", "no error is set, after a failure in malloc during create-cq", noErrno},
		{"alloc-pd", "leak: library heap, after a failure in malloc during alloc-pd",
			afterAFailure(func(_ *model.Call, result *wire.Result) { result.HeapBlocks++ })},
		{"reg-mr/small", "leak: pinned", afterAFailure(func(c *model.Call, _ *wire.Result) { c.Pin(pageBytes) })},
		{"resize-srq", "the SRQ is too small, after bad arguments to resize-srq",
			spoilsSRQ(func(srq *model.SRQ) { srq.Depth = 1 })},
		{"arm-srq", "a message takes the wrong receive, after a failure in",
			spoilsSRQ(func(srq *model.SRQ) { srq.Receives = srq.Receives[1:] })},
		{"create-qp/rc", "the retry fails with EBUSY, after a failure in", refusesNext("create_qp")},
		{"modify-qp/rc/rts", "destroy fails with EBUSY, after a failure in", refusesNext("destroy")},
	} {
		t.Run(c.verb, func(t *testing.T) {
			g, buggy := NewWithT(t), newLab(t, c.plant)
			tally, ruling := sweepOne(t, buggy, judge.Judge{}, c.verb)
			g.Expect(ruling.Verdict).To(Equal(report.Fail))
			var found []report.Finding
			g.Expect(tally.Findings()).To(ContainElement(HaveField("Title", HavePrefix(c.title)), &found))
			g.Expect(found[0].Causes).To(HaveEach(HaveField("Verb", c.verb)))

			file, err := replayfile.Decode(found[0].Recording)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(Replay(buggy, ready, file).Has(file)).To(BeTrue())
			g.Expect(Replay(buggy, ready, Control(file)).Has(file)).To(BeFalse(), "with nothing done to the call")
			g.Expect(Replay(newLab(t, nil), ready, file)).To(And(HaveField("Findings", BeEmpty()),
				HaveField("Gaps", BeEmpty()), HaveField("Steps", HaveLen(len(file.GetSteps())))), "once it is fixed")
		})
	}
}

func TestALeakIsBlamedOnItsPointAloneAndAKnownEntrySparesOnlyThat(t *testing.T) {
	g := NewWithT(t)
	leaksAfterMalloc := afterAFailure(func(c *model.Call, _ *wire.Result) {
		if _, ofMalloc := c.Op.GetShortage().GetOf().(*wire.Shortage_Mallocs); ofMalloc {
			c.Pin(pageBytes)
		}
	})
	tally, _ := sweepOne(t, newLab(t, leaksAfterMalloc), judge.Judge{}, "create-cq/small")
	g.Expect(tally.Findings()).To(HaveEach(And(HaveField("Kind", report.LeakFinding),
		HaveField("Causes", HaveExactElements(HaveField("Point", HavePrefix("malloc in ")))))))

	var j judge.Judge
	for _, finding := range tally.Findings() {
		j.Known.Findings = append(j.Known.Findings, known.Finding{Title: known.Choice{finding.Title}})
	}
	spared, ruling := sweepOne(t, newLab(t, leaksAfterMalloc), j, "create-cq/small")
	g.Expect(ruling.Verdict).To(Equal(report.Deviation))
	g.Expect(spared.Points).To(Equal(tally.Points))

	leaksAlways := afterAFailure(func(c *model.Call, _ *wire.Result) { c.Pin(pageBytes) })
	_, ruling = sweepOne(t, newLab(t, leaksAlways), j, "create-cq/small")
	g.Expect(ruling.Verdict).To(Equal(report.Fail))
}

func TestARefusalWithNoFailureIsALackOnlyWhereADriverMayLackTheVerb(t *testing.T) {
	for _, c := range []struct {
		verb, op string
		errno    wire.Errno
		want     report.Verdict
	}{
		{"resize-cq", "resize_cq", wire.Errno_EOPNOTSUPP, report.Unsupported},
		{"resize-cq", "resize_cq", wire.Errno_EINVAL, report.Fail},
		{"resize-cq", "create_qp", wire.Errno_EOPNOTSUPP, report.Fail},
		{"modify-qp/uc/rts", "create_qp", wire.Errno_EOPNOTSUPP, report.Unsupported},
		{"create-qp/uc", "create_qp", wire.Errno_EINVAL, report.Skipped},
		{"create-qp/uc-srq", "create_qp", wire.Errno_EINVAL, report.Unsupported},
		{"create-qp/ud", "create_qp", wire.Errno_EOPNOTSUPP, report.Fail},
	} {
		tally, ruling := sweepOne(t, newLab(t, func(m *model.Machine) {
			m.BeforeVerb(func(call *model.Call) *wire.Result {
				if call.Op.Name() == c.op && call.Op.GetCreateQp().GetCap().GetMaxSendWr() != 1 {
					return model.Status(c.errno)
				}
				return nil
			})
		}), judge.Judge{}, c.verb)
		NewWithT(t).Expect(ruling.Verdict).To(Equal(c.want), "%+v", c)
		NewWithT(t).Expect(tally.Trials).To(Equal(1))
	}
}

func TestNoTrialRunsOnceTheLabCannotGoOn(t *testing.T) {
	g, gone := NewWithT(t), errors.New("no guest boots")
	for _, trials := range []int{0, 1, 5} {
		s, asked := newSweep(t, newLab(t, nil), judge.Judge{}), 0
		s.OnVerb = func(*Tally) { t.Error("a verb was reported as swept") }
		s.Judge = func([]report.Finding, error) error {
			asked++
			if asked > trials {
				return gone
			}
			return nil
		}
		g.Expect(s.Run(named("create-cq"))).Error().To(MatchError(gone))
		g.Expect(asked).To(Equal(trials + 1))
	}
}

func TestAReplaySkipsWhatNamesNothingAndKnowsAPoolsSRQs(t *testing.T) {
	g := NewWithT(t)
	file := &replayfile.File{}
	for _, op := range wire.StopOnFailure(
		wire.On(1, &wire.Open{}), wire.On(2, &wire.AllocPd{Context: 1}), wire.On(3, &wire.CreatePool{Pd: 2}),
		wire.On(3, &wire.PoolInit{Srqs: []wire.Handle{4}, Attr: srqAttr()}), wire.On(4, &wire.QuerySrq{}),
		wire.On(5, &wire.QuerySrq{}), wire.On(6, &wire.CreateCq{Context: 9}), wire.On(6, &wire.Destroy{}),
	) {
		file.Steps = append(file.Steps, &replayfile.Step{Act: &replayfile.Step_Op{Op: op}})
	}
	played := Replay(newLab(t, nil), ready, file)
	g.Expect(played).To(And(HaveField("Steps", HaveLen(5)), HaveField("Findings", BeEmpty())))
	g.Expect(strings.Join(played.Ops[5:], "\n")).To(MatchRegexp(`^#3 pool_destroy.*\n#3 .*\n#2 .*\n#1 destroy.*ok$`))
}

func TestTheModelSurvivesEachFailureOfAPoolsVerbs(t *testing.T) {
	for _, verb := range []string{"pool-init", "pool-destroy"} {
		tally, ruling := sweepOne(t, newLab(t, nil), judge.Judge{}, verb)
		NewWithT(t).Expect(ruling.Verdict).To(Equal(report.Pass), ruling.Reason)
		NewWithT(t).Expect(tally.Refused).To(BeNumerically(">", 0))
	}
}

// A dyingLab leaves so many trials unscanned at each scan in turn.
type dyingLab struct {
	lab.Lab
	unscanned *[]int
}

type dyingLeaks struct {
	lab.Leaks
	unscanned *[]int
}

func (l dyingLab) Leaks() lab.Leaks { return dyingLeaks{l.Lab.Leaks(), l.unscanned} }

func (l dyingLeaks) ScanMemory() monitor.MemoryScan {
	count := (*l.unscanned)[0]
	*l.unscanned = (*l.unscanned)[1:]
	return monitor.MemoryScan{Unscanned: make([]monitor.Unscanned, count)}
}

func TestUnscannedTrialsAreRerunForAsLongAsTheyGetFewer(t *testing.T) {
	run := func(unscanned ...int) ([]report.Finding, error) {
		return newSweep(t, dyingLab{newLab(t, nil), &unscanned}, judge.Judge{}).Run(named("alloc-pd"))
	}
	NewWithT(t).Expect(run(5, 2, 0)).To(BeEmpty())
	NewWithT(t).Expect(run(5, 2, 2)).Error().To(MatchError(ContainSubstring("guests kept dying")))
}

func TestSeveralLabsShareTheVerbsAndFindTheSame(t *testing.T) {
	sweepOn := func(labs int) (counts []report.Swept, titles []string, used int) {
		s := newSweep(t, nil, judge.Judge{})
		s.Labs = nil
		worked := make([]bool, labs)
		for i := range labs {
			s.Labs = append(s.Labs, watchedLab{newLab(t, afterAFailure(func(c *model.Call, result *wire.Result) {
				if c.Op.GetCreateSrq() != nil {
					result.Errno = wire.Errno_OK
				}
			})), func(*wire.Op, *wire.Result) { worked[i] = true }})
		}
		var tallies []*Tally
		s.OnBegin = func(begun *Tally) { tallies = append(tallies, begun) }
		NewWithT(t).Expect(s.Run(slices.Concat(named("create-srq"), named("create-qp")))).To(BeEmpty())
		for _, tally := range tallies {
			tally.Seconds = 0
			counts, titles = append(counts, tally.Counts()), append(titles, report.Titles(tally.Findings())...)
		}
		return counts, titles, len(slices.DeleteFunc(worked, func(has bool) bool { return !has }))
	}
	g := NewWithT(t)
	counts, titles, _ := sweepOn(1)
	sharedCounts, sharedTitles, used := sweepOn(3)
	g.Expect(sharedCounts).To(Equal(counts))
	g.Expect(sharedTitles).To(And(Equal(titles), Not(BeEmpty())))
	g.Expect(used).To(Equal(3))
}

// A stepwiseLab has a plugin from before after_refusal.
type stepwiseLab struct{ lab.Lab }

func (l stepwiseLab) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	if slices.ContainsFunc(batch, (*wire.Op).GetAfterRefusal) {
		return nil, status.Error(codes.Unimplemented, "unknown field")
	}
	return l.Lab.Execute(process, batch)
}

func TestATrialIsOneBatchUnlessThePluginCannotLeaveOutItsRetry(t *testing.T) {
	g := NewWithT(t)
	sweepOn := func(wrap func(lab.Lab) lab.Lab) (report.Swept, int) {
		l := &countingLab{Lab: newLab(t, nil)}
		tally, ruling := sweepOne(t, wrap(l), judge.Judge{}, "create-qp/rc")
		g.Expect(ruling.Verdict).To(Equal(report.Pass))
		tally.Seconds = 0
		return tally.Counts(), l.batches
	}
	counts, batches := sweepOn(func(l lab.Lab) lab.Lab { return l })
	same, more := sweepOn(func(l lab.Lab) lab.Lab { return stepwiseLab{l} })
	g.Expect(same).To(Equal(counts))
	g.Expect(more - batches).To(Equal(counts.Points - counts.Kinds["command"]))
}

type countingLab struct {
	lab.Lab
	batches int
}

func (l *countingLab) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	l.batches++
	return l.Lab.Execute(process, batch)
}

// A leakyLab has kmemleak.
type leakyLab struct{ dyingLab }

func (l leakyLab) Info() lab.Info {
	info := l.Lab.Info()
	info.Stack.Monitors = []string{agentpb.Kmemleak}
	return info
}

func TestAGuestIsScannedBeforeACrashCouldCostMuchAndItsLossesAreKept(t *testing.T) {
	g, unscanned := NewWithT(t), []int{3, 0, 0}
	s := newSweep(t, leakyLab{dyingLab{newLab(t, nil), &unscanned}}, judge.Judge{})
	var steps []string
	s.OnStep = func(step string) { steps = append(steps, step) }
	s.info, s.changed.L, s.tallies = s.Labs[0].Info(), &s.mutex, newTallies(named("alloc-pd"))
	w := newWorker(s, s.Labs[0])
	w.atRisk = mostAtRisk
	s.mutex.Lock()
	w.work()
	g.Expect(unscanned, s.err).To(BeEmpty())
	g.Expect(steps).To(ContainElement(HavePrefix("Rerunning 3 trials")))
}

package session

import (
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// countingLab notes the process of each batch.
type countingLab struct {
	lab.Lab
	batches []string
}

func (l *countingLab) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	l.batches = append(l.batches, process)
	return l.Lab.Execute(process, batch)
}

func begin(t *testing.T, plant func(*model.Machine)) (*Session, *countingLab) {
	l := &countingLab{Lab: labtest.New(t, labtest.Config{Plant: plant})}
	s := new(Slot).Begin(Config{Lab: l, Rand: rand.New(rand.NewPCG(1, 1))})
	s.Start(nil)
	return s, l
}

func create(p *Process, verb wire.Verb) wire.Handle {
	op := wire.StopOnFailure(wire.On(p.NewHandle(), verb))[0]
	p.Queue(op)
	return op.GetHandle()
}

func openPD(p *Process) wire.Handle {
	return create(p, &wire.AllocPd{Context: create(p, &wire.Open{})})
}

func TestOpsWaitUntilAResultIsWanted(t *testing.T) {
	g := NewWithT(t)
	s, l := begin(t, nil)
	p := s.Process(lab.Main)
	create(p, &wire.RegMr{Pd: openPD(p), Length: 1})
	pinned := p.Queue(wire.On(0, &wire.QueryPinned{}))
	g.Expect(l.batches).To(BeEmpty())
	g.Expect(pinned.Result().GetPinnedBytes()).To(BeEquivalentTo(model.PageBytes))
	pinned.Result()
	g.Expect(l.batches).To(HaveLen(1))
	g.Expect(s.Trace()).To(HaveExactElements(HavePrefix("#1 open"), HavePrefix("#2 alloc_pd"), HavePrefix("#3 reg_mr"),
		HavePrefix("#0 query_pinned")))
}

func TestOnlyAWaitThatIsKnownToBeInVainIsShort(t *testing.T) {
	g := NewWithT(t)
	s, _ := begin(t, nil)
	s.Rule, s.Known.Deviations = "QP-5", []known.Deviation{{Rule: "QP-5", Check: "a flush", Observed: "none"}}
	g.Expect(s.PatienceFor("a flush", "none")).To(BeNumerically("<", s.Patience()))
	g.Expect(s.PatienceFor("a flush", "late")).To(Equal(s.Patience()))
	g.Expect(s.PatienceFor("a send", "none")).To(Equal(s.Patience()))
	s.Strict = true
	g.Expect(s.PatienceFor("a flush", "none")).To(Equal(s.Patience()))
}

func TestTearDownLeavesNothingOfWhatTasksAndPoolsMade(t *testing.T) {
	g := NewWithT(t)
	s, _ := begin(t, nil)
	p := s.Process("helper")
	pd, memory := openPD(p), create(p, &wire.MapMemory{Length: 1})
	create(p, &wire.Start{Ops: []*wire.Op{wire.On(p.NewHandle(), &wire.RegMr{Pd: pd, Memory: memory, Length: 1})}})
	pool := create(p, &wire.CreatePool{Pd: pd})
	p.Queue(wire.On(pool, &wire.PoolInit{Srqs: []uint32{p.NewHandle()}, Attr: &wire.SrqAttr{MaxWr: 1}}))
	s.TearDown()
	g.Expect(strings.Count(strings.Join(s.Trace(), "\n"), " destroy")).To(Equal(6))
	g.Expect(s.left).To(Equal(lab.Nothing))
	g.Expect(s.Inspect().Findings).To(BeEmpty())
}

func TestALeakIsSeenBeforeTheContextHidesIt(t *testing.T) {
	s, _ := begin(t, func(m *model.Machine) {
		m.BeforeVerb(func(c *model.Call) *wire.Result {
			if c.Op.GetDestroy() != nil && c.KindOf(c.Op.GetHandle()) == wire.Object_PD {
				return &wire.Result{}
			}
			return nil
		})
	})
	openPD(s.Process(lab.Main))
	s.TearDown()
	NewWithT(t).Expect(s.Inspect().Findings).To(ConsistOf(HaveField("Title", "leak: pd")))
}

func TestAnOpThatMustSucceedFailsTheSpecWhichIsStillTornDown(t *testing.T) {
	g := NewWithT(t)
	s, _ := begin(t, nil)
	p := s.Process(lab.Main)
	create(p, &wire.CreateCq{Context: create(p, &wire.Open{})})
	g.Expect(s.Flush).To(Panic())
	g.Expect(s.Outcome().Checks).To(ConsistOf(report.Check{Name: "create_cq succeeds", Kind: Required,
		Verdict: report.Fail, Expected: "success", Observed: "EINVAL for #2"}))
	s.TearDown()
	g.Expect(s.Trace()).To(ContainElement(HavePrefix("#1 destroy")))
}

func TestHowASpecEndsEarly(t *testing.T) {
	for name, c := range map[string]struct {
		body   func(*Session)
		notRun report.Verdict
		broken bool
	}{
		"a lacking feature":  {body: func(s *Session) { s.Need(wire.FeatureXRC) }, notRun: report.Unsupported},
		"a required feature": {body: func(s *Session) { s.Required = []string{"xrc"}; s.Need(wire.FeatureXRC) }},
		"an op that the plugin lacks": {notRun: report.Skipped, body: func(s *Session) {
			s.Process(lab.Main).Queue(wire.On(1, &wire.Open{Dca: &wire.DcaPool{}})).Result()
		}},
		"a misused handle": {broken: true, body: func(s *Session) {
			s.Process(lab.Main).Queue(wire.On(1, &wire.QueryQp{})).Result()
		}},
	} {
		g := NewWithT(t)
		s, _ := begin(t, nil)
		g.Expect(func() { c.body(s) }).To(Panic(), name)
		g.Expect(s.Outcome().NotRun).To(Equal(c.notRun), name)
		g.Expect(s.Outcome().Broken != nil).To(Equal(c.broken), name)
	}
}

type notingFault struct{ calls []string }

func (f *notingFault) Intercept(batch []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	f.calls = append(f.calls, batch[0].Name())
	return next(batch)
}

func (f *notingFault) Pause()                      { f.calls = append(f.calls, "pause") }
func (f *notingFault) Resume()                     { f.calls = append(f.calls, "resume") }
func (*notingFault) Stop() (uint64, time.Duration) { return 3, time.Second }

func TestAFaultSeesOnlyTheSpecsOwnBatchesAndNoneWhilePaused(t *testing.T) {
	g, fault := NewWithT(t), &notingFault{}
	s, _ := begin(t, nil)
	s.Disturb("noting", false, fault)
	create(s.Process(lab.Main), &wire.Open{})
	create(s.Process("helper"), &wire.Open{})
	s.Quietly(func() { s.Quietly(func() { openPD(s.Process(lab.Main)) }) })
	s.TearDown()
	g.Expect(fault.calls).To(HaveExactElements("open", "pause", "resume"))
	g.Expect(s.Outcome().Faults).To(ConsistOf(report.Fault{Name: "noting", Fired: 3, Seconds: 1}))
}

func TestEachOpGoesToItsEndAndNamesTheOthersMemoryByKey(t *testing.T) {
	g := NewWithT(t)
	s, l := begin(t, nil)
	s.FarDevice = l.Info().Device
	near, far := s.End(false), s.End(true)
	farPD := openPD(far)
	region := near.Queue(wire.On(near.NewHandle(), &wire.RegMr{Pd: farPD, Length: 8}))
	g.Expect(region.process).To(BeIdenticalTo(far))

	remote := &wire.Span{Mr: region.call.Op.GetHandle(), Offset: 2}
	post := near.Queue(wire.On(near.NewHandle(), &wire.PostSend{Requests: []*wire.SendRequest{{Remote: remote}}}))
	g.Expect(post.process).To(BeIdenticalTo(near))
	g.Expect(l.batches).To(HaveExactElements(lab.Far))
	sent := post.call.Op.GetPostSend().GetRequests()[0].GetForeign()
	g.Expect(sent.GetKey()).To(Equal(region.Result().GetKey()))
	g.Expect(sent.GetAddress()).To(Equal(region.Result().GetAddress() + 2))
}

func TestTheDigestFollowsTheOps(t *testing.T) {
	digest := func(length uint64) string {
		s, _ := begin(t, nil)
		create(s.Process(lab.Main), &wire.MapMemory{Length: length})
		s.Flush()
		return s.Digest()
	}
	NewWithT(t).Expect(digest(1)).To(And(Equal(digest(1)), Not(Equal(digest(2)))))
}

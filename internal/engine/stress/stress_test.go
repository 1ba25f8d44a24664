package stress

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/checker"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/runner"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/ops/opstest"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// stressed returns the episodes of a run, all of which have to be clean and whole.
func stressed(t *testing.T, l lab.Lab, options Options, deviations ...known.Deviation) (episodes []*Episode) {
	t.Helper()
	g := NewWithT(t)
	s := &Stress{
		Context: t.Context(), Lab: l, Seed: 1, Options: options, Totals: NewTotals(), Rule: judge.Judge{}.Rule,
		Known: known.List{Deviations: deviations}, Ready: func() error { return nil }, OnProgress: func() {},
		OnEpisode: func(e *Episode) {
			g.Expect(e.Ruling.ExitStatus()).To(BeZero(), "%v", e.Observation)
			g.Expect(e.Abandoned).To(BeEmpty())
			episodes = append(episodes, e)
		},
	}
	g.Expect(s.Run(time.Now().Add(time.Hour))).To(Succeed())
	return episodes
}

func anyOp(episodes []*Episode, wanted func(*wire.Op) bool) bool {
	return slices.ContainsFunc(episodes, func(e *Episode) bool {
		return slices.ContainsFunc(e.Steps, func(step *replayfile.Step) bool { return wanted(step.GetOp()) })
	})
}

// A detachedDriver has a DCA pool that never shows a buffer attached, which breaks DCA-16 alone.
type detachedDriver struct {
	*model.PlainDriver
	pools  map[*model.Context]bool
	pooled map[*model.QP]bool
}

func (d detachedDriver) Opened(x *model.Context, open *wire.Open) {
	d.pools[x] = open.GetDca() != nil && (open.GetDca().UnitBytes == nil || open.GetDca().GetUnitBytes() > 0)
}

func (d detachedDriver) ShapeQP(qp *model.QP, create *wire.CreateQp) wire.Errno {
	d.pooled[qp] = create.GetDca() && create.GetType() == wire.QpType_RC
	return wire.Errno_OK
}

func (d detachedDriver) QueryDCA(x *model.Context, qps []*model.QP) (*wire.DcaState, error) {
	state := &wire.DcaState{}
	for _, qp := range qps {
		seen := &wire.DcaQp{}
		if d.pools[x] && d.pooled[qp] {
			seen.Buffer = wire.DcaQp_DETACHED
		}
		state.Qps = append(state.Qps, seen)
	}
	return state, nil
}

func TestEachOpHasAMove(t *testing.T) {
	personality := model.Generic()
	personality.Features = append(personality.Features, wire.FeatureXRC, wire.FeatureSRQResize, wire.FeatureDCA,
		wire.FeatureFork, wire.FeatureWindows, wire.FeatureMulticast, wire.FeatureOnDemandPaging,
		wire.FeatureCQModeration)
	personality.NewDriver = func(m *model.Machine) model.Driver {
		return detachedDriver{model.NewPlainDriver(m), map[*model.Context]bool{}, map[*model.QP]bool{}}
	}
	episodes := stressed(t, labtest.New(t, labtest.Config{Personality: personality}),
		Options{Phases: []string{"calm"}, Episodes: 20}, known.Deviation{Rule: "DCA-16"})
	opstest.Cover(t, "a stress move", func(op *wire.Op) bool {
		return anyOp(episodes, func(played *wire.Op) bool { return played.Name() == op.Name() })
	}, opstest.Exempt{
		"fill":          "a probe before each send that has a payload",
		"compare":       "a probe after each request that has moved bytes",
		"query_pool":    "a probe after each change of a pool",
		"ack_event":     "a probe during the destroy of an object whose events are held",
		"start":         "the runner starts one for each thread of a race",
		"await":         "the runner waits for each thread of a race",
		"read":          "compare sees the same bytes, and sends none back",
		"read_members":  "the members are the same after any history",
		"cm_set_option": "it is for the QP of an id, and stress ties none",
		"scribble":      "a kill of the phase rings has one, and a model has no rings",
		"query_pinned":  "the leak monitor counts pinned pages after each episode",
	}.And(opstest.OnlyInKernel))
}

// An oldPlugin refuses a batch that has an op which it does not know.
type oldPlugin struct{ lab.Lab }

func (l oldPlugin) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	if slices.ContainsFunc(batch, func(op *wire.Op) bool { return op.GetMapMemory() != nil }) {
		return nil, status.Error(codes.Unimplemented, "unknown op")
	}
	return l.Lab.Execute(process, batch)
}

func TestRegionsLieOverMappedMemoryUnlessThePluginIsTooOld(t *testing.T) {
	g, l := NewWithT(t), labtest.New(t, labtest.Config{})
	overMemory := func(op *wire.Op) bool { return op.GetRegMr().GetMemory() != 0 }
	options := Options{Phases: []string{"calm"}, Episodes: 6}
	g.Expect(anyOp(stressed(t, l, options), overMemory)).To(BeTrue())
	old := stressed(t, oldPlugin{l}, options)
	g.Expect(anyOp(old, func(op *wire.Op) bool { return op.GetMapMemory() != nil })).To(BeTrue())
	g.Expect(anyOp(old, overMemory)).To(BeFalse())
}

// recorded plays an episode's steps, and returns their history as it reads after it has been saved.
func recorded(t *testing.T, l lab.Lab, seed uint64, steps []*replayfile.Step) (*history.History, checker.Verdict) {
	t.Helper()
	e, saved := &Episode{Seed: seed}, []byte{}
	p := e.begin(t.Context(), l, NewTotals(), false, func() {})
	p.runner = runner.New(p.target, func(r *history.Record) (err error) {
		saved, err = proto.MarshalOptions{}.MarshalAppend(saved, &history.History{Records: []*history.Record{r}})
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		return p.record(r)
	})
	for _, step := range steps {
		p.play(step)
	}
	e.end(p)
	h := &history.History{}
	NewWithT(t).Expect(proto.Unmarshal(saved, h)).To(Succeed())
	NewWithT(t).Expect(p.runner.Err).To(Or(Succeed(), MatchError(errVerdict)))
	h.Setup = p.Setup
	return h, p.Verdict
}

func TestASavedHistoryGetsTheVerdictThatItGotLive(t *testing.T) {
	g, sound := NewWithT(t), labtest.New(t, labtest.Config{})
	faulty := labtest.New(t, labtest.Config{Plant: model.Rewriting(func(post *wire.PostSend) {
		post.GetRequests()[0].Immediate++
	})})
	var symptoms []string
	for _, e := range stressed(t, sound, Options{Phases: []string{"calm", "device", "kills"}, Episodes: 6}) {
		for _, l := range []lab.Lab{sound, faulty} {
			h, live := recorded(t, l, e.Seed, e.Steps)
			g.Expect(checker.Check(h)).To(Equal(live))
			symptoms = append(symptoms, live.Symptom)
		}
	}
	g.Expect(symptoms).To(ContainElements("", "a receive has another immediate than its message"))
}

// Shrinking relies on this.
func TestAnySubsetOfTheStepsCanBePlayedAndJudged(t *testing.T) {
	g, l, random := NewWithT(t), labtest.New(t, labtest.Config{}), rand.New(rand.NewPCG(1, 0))
	for _, e := range stressed(t, l, Options{Episodes: 8}) {
		for _, oneIn := range []int{8, 40} {
			subset := slices.DeleteFunc(slices.Clone(e.Steps), func(*replayfile.Step) bool {
				return random.IntN(oneIn) == 0
			})
			again := Replay(t.Context(), l, &replayfile.File{Seed: e.Seed, Steps: subset})
			g.Expect(again.Findings).To(BeEmpty())
			g.Expect(again.Gaps).To(BeEmpty())
		}
		whole := Replay(t.Context(), l, &replayfile.File{Seed: e.Seed, Steps: e.Steps})
		g.Expect(whole.Steps).To(HaveLen(len(e.Steps)))
	}
}

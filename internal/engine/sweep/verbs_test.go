package sweep

import (
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/labtest"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/ops/opstest"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A slabLab lets traffic run on the model, with no allocation to fail.
type slabLab struct {
	lab.Lab
	lab.KernelFaults
	armed bool
}

func (l *slabLab) Faults() lab.Faults    { return lab.Faults{Kernel: l} }
func (l *slabLab) Injected() *wire.Point { return nil }

func (l *slabLab) FailSlab(_ uint32, body func()) error {
	l.armed = true
	body()
	l.armed = false
	return nil
}

func TestEachOpIsPutUnderTestByACaseThatPassesOnTheModel(t *testing.T) {
	g, personality := NewWithT(t), model.Generic()
	personality.Features = append(personality.Features, wire.FeatureSRQResize, wire.FeatureXRC, wire.FeatureWindows,
		wire.FeatureWindowsType2, wire.FeatureMulticast, wire.FeatureOnDemandPaging, wire.FeatureCQModeration)
	l, underTest, ran := &slabLab{Lab: labtest.New(t, labtest.Config{Personality: personality})}, map[string]bool{}, 0
	s := newSweep(t, watchedLab{l, func(op *wire.Op, _ *wire.Result) {
		if op.GetShortage() != nil || l.armed {
			underTest[op.Name()] = true
		}
	}}, judge.Judge{})
	s.info = l.Info()
	s.mutex.Lock()
	w := newWorker(s, s.Labs[0])
	for _, tally := range newTallies(Verbs()) {
		if tally.Verb.needs == ofKernel {
			underTest[tally.Verb.prepare(newFixture(newScript(l), tally.Verb.qp, 1)).op.Name()] = true
		}
		if tally.Verb.missingFeature(s.info.Device) != "" {
			continue
		}
		w.runControl(tally, trial{shortage: inLibrary(wire.Never), afterBytes: wire.Never})
		// The model has XRC domains, and no such QPs.
		if !tally.Verb.qp.isXRC() {
			g.Expect(tally.control.ruling.Verdict).To(Equal(report.Pass), tally.Verb.Name)
		}
		ran++
	}
	g.Expect(ran).To(BeNumerically(">", len(Verbs())/2))

	const noVerb, observes = "it calls no verb", "it only tells the harness something"
	opstest.Cover(t, "a sweep case", func(op *wire.Op) bool { return underTest[op.Name()] }, opstest.Exempt{
		"dereg_mr":       "dereg-mr makes the same call, through a destroy",
		"post_recv":      "it writes to a ring that is there, and allocates nothing",
		"get_event":      "it reads the core's event file, and enters no driver",
		"get_cq_event":   "it reads the core's channel, and enters no driver",
		"get_cm_request": "it reads the core's event file, and enters no driver",
		"drop_pages":     noVerb, "fork": noVerb, "scribble": noVerb, "read_members": observes,
		"check_transfer": "it only reads what a poll has noted",
		"drain_qp":       "it has no way to fail, and warns if its modify does, which modify-qp has",
		"ack_event":      "it counts in the library, and cannot fail",
		"map_memory":     noVerb, "fill": noVerb, "compare": noVerb, "start": noVerb, "await": noVerb, "sleep": noVerb,
		"create_pool": noVerb, "pool_get": noVerb, "pool_put": noVerb,
		"read": observes, "query_pinned": observes, "query_dca": observes, "query_pool": observes,
	})
}

func TestNoVerbUsesBeforeItsCallWhatALaterOneCreates(t *testing.T) {
	l, created, early := newLab(t, nil), map[string]bool{}, map[string]bool{}
	for _, verb := range Verbs() {
		if verb.prepare == nil || verb.missingFeature(l.Info().Device) != "" {
			continue
		}
		f := newFixture(newScript(l), verb.qp, 1)
		op := verb.prepare(f).op
		for made := range f.objects.All() {
			if made.Op.Creates() && !created[made.Op.Name()] {
				early[verb.Name+" needs "+made.Op.Name()] = true
			}
		}
		created[op.Name()] = true
	}
	NewWithT(t).Expect(slices.Sorted(maps.Keys(early))).To(BeEmpty())
}

package replay_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func TestShrinkingKeepsOnlyWhatTheFindingNeeds(t *testing.T) {
	g := NewWithT(t)
	file := &replayfile.File{}
	for id := range uint64(100) {
		post := wire.On(1, &wire.PostRecv{Requests: []*wire.RecvRequest{{Id: 3 * id},
			{Id: 3*id + 1, Scatter: []*wire.Span{{Mr: 2}}}, {Id: 3*id + 2}}})
		file.Steps = append(file.Steps, &replayfile.Step{Thread: 2, Act: &replayfile.Step_Op{Op: post}})
	}
	idsOf := func(file *replayfile.File) (ids []uint64) {
		for _, step := range file.GetSteps() {
			for _, request := range step.GetOp().GetPostRecv().GetRequests() {
				ids = append(ids, request.GetId())
			}
		}
		return ids
	}
	var last *replayfile.File
	shrunk := replay.Shrink(t.Context(), file, func(candidate *replayfile.File) ([]*replayfile.Step, bool) {
		ids := idsOf(candidate)
		return candidate.GetSteps(), slices.Contains(ids, 31) && slices.Contains(ids, 200)
	}, func(better *replayfile.File) { last = better })
	g.Expect(idsOf(shrunk)).To(HaveExactElements(uint64(31), uint64(200)))
	g.Expect(shrunk.GetSteps()).To(HaveEach(HaveField("Thread", BeZero())))
	g.Expect(last).To(BeIdenticalTo(shrunk))
}

package replay_test

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/replay"
	"github.com/rdmacheck/rdmacheck/internal/ops"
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

func TestShrinkingMergesObjectsAndDoesWithoutMappedMemoryAndReads(t *testing.T) {
	file := &replayfile.File{}
	for _, op := range []*wire.Op{
		wire.On(1, &wire.AllocPd{}), wire.On(2, &wire.AllocPd{}), wire.On(3, &wire.MapMemory{}),
		wire.On(4, &wire.RegMr{Pd: 2, Memory: 3, Offset: 8}), wire.On(5, &wire.CreateQp{Pd: 1}),
		wire.On(5, &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: wire.Opcode_RDMA_READ}}}),
	} {
		file.Steps = append(file.Steps, &replayfile.Step{Act: &replayfile.Step_Op{Op: op}})
	}
	// It shows with any post, once a region has been registered.
	shrunk := replay.Shrink(t.Context(), file, func(candidate *replayfile.File) ([]*replayfile.Step, bool) {
		var objects ops.Objects
		posted := false
		for _, step := range candidate.GetSteps() {
			if !objects.Fits(step.GetOp()) {
				return nil, false
			}
			objects.Enter(step.GetOp(), nil)
			posted = posted || step.GetOp().GetPostSend() != nil
		}
		return candidate.GetSteps(), posted && objects.Get(4) != nil
	}, func(*replayfile.File) {})
	NewWithT(t).Expect(shrunk.GetSteps()).To(HaveExactElements(
		HaveField("GetOp().Handle", wire.Handle(1)), HaveField("GetOp().GetRegMr().Pd", wire.Handle(1)),
		HaveField("GetOp().Handle", wire.Handle(5)),
		HaveField("GetOp().GetPostSend().Requests", HaveEach(HaveField("Opcode", wire.Opcode_RDMA_WRITE)))))
}

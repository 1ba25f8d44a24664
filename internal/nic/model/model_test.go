package model

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/opstest"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pool"
)

const (
	x = iota + 1
	pd
	cq
	qp
	mapping
	first
	second
)

const anyAccess = uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE)

type rig struct {
	*WithT
	*Machine
}

// newRig has a QP that is connected to itself.
func newRig(t *testing.T, seed uint64) rig {
	r := rig{NewWithT(t), NewMachine(Config{Personality: Generic(), NewPool: pool.NewReference, Seed: seed})}
	t.Cleanup(r.Halt)
	r.must(wire.On(x, &wire.Open{}), wire.On(pd, &wire.AllocPd{Context: x}),
		wire.On(cq, &wire.CreateCq{Context: x, Entries: 4}),
		wire.On(qp, &wire.CreateQp{Pd: pd, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: 2, MaxSendSge: 1}}))
	r.must(harness.Path{Type: wire.QpType_RC, Address: r.Describe().GetAddress(), MTU: mtu}.Connect(qp, qp)...)
	return r
}

func (r rig) try(batch ...*wire.Op) (*wire.Result, error) {
	results, err := r.Execute("p", &wire.Batch{Ops: batch}, time.Minute)
	if err != nil {
		return nil, err
	}
	return results[len(results)-1], nil
}

func (r rig) must(batch ...*wire.Op) *wire.Result {
	result, err := r.try(wire.StopOnFailure(batch...)...)
	r.Expect(err).NotTo(HaveOccurred())
	r.Expect(result.Cause()).To(Equal(wire.Errno_OK))
	return result
}

func (r rig) write(from, to *wire.Span) wire.Status {
	request := &wire.SendRequest{Opcode: wire.Opcode_RDMA_WRITE, Signaled: true, Gather: []*wire.Span{from}, Remote: to}
	return r.must(wire.On(qp, &wire.PostSend{Requests: []*wire.SendRequest{request}}),
		wire.On(cq, &wire.Poll{Count: 1, TimeoutNs: int64(time.Second)})).GetCompletions().GetEntries()[0].GetStatus()
}

func TestEachOpHasItsModel(t *testing.T) {
	opstest.Cover(t, "a model", func(op *wire.Op) bool { return verbs.For(op) != nil },
		opstest.AboveTheStack.And(opstest.Exempt{"scribble": "a model shares no memory with its user"}))
}

func TestRegionsShareMemoryWhichOutlivesItsHandle(t *testing.T) {
	r := newRig(t, 1)
	before := r.PinnedBytes
	r.must(wire.On(mapping, &wire.MapMemory{Length: 2 * PageBytes}))
	r.Expect(r.PinnedBytes).To(Equal(before))
	r.must(wire.On(first, &wire.RegMr{Pd: pd, Memory: mapping, Length: 2 * PageBytes}),
		wire.On(second, &wire.RegMr{Pd: pd, Memory: mapping, Offset: PageBytes - 4, Length: 8, Access: anyAccess}),
		wire.On(mapping, &wire.Destroy{}), wire.On(0, &wire.Fill{Span: &wire.Span{Mr: first, Length: 8}, Seed: 3}))
	r.Expect(r.PinnedBytes - before).To(BeEquivalentTo(4 * PageBytes))

	r.Expect(r.write(&wire.Span{Mr: first, Length: 8}, &wire.Span{Mr: second})).To(Equal(wire.Status_SUCCESS))
	seen := r.must(wire.On(0,
		&wire.Compare{Seed: 3, Spans: []*wire.Span{{Mr: first, Offset: PageBytes - 4, Length: 8}}}))
	r.Expect(seen.GetComparison().GetDifferingBytes()).To(BeZero())
	r.Expect(r.write(&wire.Span{Mr: first, Length: 9}, &wire.Span{Mr: second})).NotTo(Equal(wire.Status_SUCCESS))
}

func TestAMisuseIsAnErrorAndChangesNothing(t *testing.T) {
	r := newRig(t, 1)
	r.must(wire.On(mapping, &wire.MapMemory{Length: 8}))
	before := r.Counts().String()
	for op, cause := range map[*wire.Op]string{
		wire.On(pd, &wire.AllocPd{Context: x}):                                     "not free",
		wire.On(first, &wire.RegMr{Pd: cq, Length: 1}):                             "#3 is no",
		wire.On(first, &wire.RegMr{Pd: pd, Length: maxMapping + 1}):                "maps from 1 byte",
		wire.On(first, &wire.RegMr{Pd: pd, Memory: mapping, Offset: 1, Length: 8}): "outside",
		wire.On(first, &wire.Destroy{}):                                            "no such object",
		wire.On(x, &wire.GetEvent{HoldAs: cq}):                                     "hold_as",
		wire.On(qp, &wire.PostSend{}):                                              "no request",
	} {
		r.Expect(r.try(op)).Error().To(MatchError(ContainSubstring(cause)))
	}
	r.Expect(r.try(wire.On(first, &wire.Open{Dca: &wire.DcaPool{}}))).Error().To(MatchError(executor.ErrUnsupported))
	r.Expect(r.Counts().String()).To(Equal(before))
}

func TestEachFailureOfACreateIsUndone(t *testing.T) {
	r := newRig(t, 1)
	before := r.Counts().String()
	var kinds []wire.Point_Kind
	for nth := uint32(0); ; nth++ {
		op := wire.On(first, &wire.RegMr{Pd: pd, Length: 1})
		op.Shortage = &wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: nth}, Trace: true}
		result, err := r.try(op)
		r.Expect(err).NotTo(HaveOccurred())
		if !result.GetStruck() {
			break
		}
		r.Expect(result.Failed()).To(BeTrue())
		r.Expect(r.Counts().String()).To(Equal(before))
		point := result.GetPoints()[nth]
		r.Expect(point.GetStack()[len(point.GetStack())-1]).To(HavePrefix("regMR+"))
		kinds = append(kinds, point.GetKind())
	}
	r.Expect(kinds).To(HaveExactElements(wire.Point_USER_COPY, wire.Point_SLAB, wire.Point_PAGE))
}

func TestWhatIsInUseStaysUntilAKill(t *testing.T) {
	r := newRig(t, 1)
	r.Expect(r.try(wire.On(pd, &wire.Destroy{}))).To(HaveField("Cause()", wire.Errno_EBUSY))
	r.Expect(r.Counts().GetObjects()).To(And(HaveKeyWithValue("ctx", int64(1)), HaveKeyWithValue("qp", int64(1))))
	r.Kill("p")
	r.Expect(r.Counts().GetObjects()).To(HaveEach(BeZero()))
	r.Expect(r.Counts().GetPinnedPages()).To(BeZero())
}

func TestTimeIsVirtualAndFollowsTheSeed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(newRig(t, 1).World.Now()).To(Equal(newRig(t, 1).World.Now()))
	g.Expect(newRig(t, 1).World.Now()).NotTo(Equal(newRig(t, 2).World.Now()))
	g.Expect(newRig(t, 1).try(wire.On(cq, &wire.Poll{Count: 1, TimeoutNs: int64(time.Hour)}))).Error().
		To(MatchError(errBlocked))
}

func TestARewritingDefectLeavesTheCallersOpAlone(t *testing.T) {
	r := newRig(t, 1)
	Rewriting(func(create *wire.CreateCq) { create.Entries = 0 })(r.Machine)
	create := &wire.CreateCq{Context: x, Entries: 1}
	r.Expect(r.try(wire.On(first, create))).To(HaveField("Cause()", wire.Errno_EINVAL))
	r.Expect(create.GetEntries()).To(BeEquivalentTo(1))
}

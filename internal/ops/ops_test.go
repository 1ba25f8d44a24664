package ops_test

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/ops/opstest"
)

func TestEachOpIsDeclared(t *testing.T) {
	opstest.Cover(t, "an option (op) with a title", func(op *wire.Op) bool { return ops.Of(op).GetTitle() != "" }, nil)
}

// A handle that is not declared would be missed by the tracker, the shrinker and --peer alike.
func TestAFieldNamedForAKindIsDeclaredAsAHandle(t *testing.T) {
	for _, d := range ops.All {
		fields := ops.Verb(d.Empty()).(protoreflect.ProtoMessage).ProtoReflect().Descriptor().Fields()
		for _, kind := range append([]wire.Object_Kind{wire.Object_MEMORY}, ops.Kinds...) {
			if field := fields.ByName(protoreflect.Name(kind.Name())); field != nil && field.Message() == nil {
				op := d.Empty()
				ops.Verb(op).(protoreflect.ProtoMessage).ProtoReflect().Set(field, protoreflect.ValueOfUint32(7))
				NewWithT(t).Expect(ops.Refs(op)).To(ConsistOf(HaveField("Kind", kind)), string(field.FullName()))
			}
		}
	}
}

func TestAnOpThatWaitsIsDeclaredToBlock(t *testing.T) {
	for _, d := range ops.All {
		op := d.Empty()
		verb := ops.Verb(op).(protoreflect.ProtoMessage).ProtoReflect()
		if field := verb.Descriptor().Fields().ByName("timeout_ns"); field != nil {
			verb.Set(field, protoreflect.ValueOfInt64(7))
			NewWithT(t).Expect(ops.Wait(op)).To(BeEquivalentTo(7), d.Name)
		}
	}
}

func TestAGapIsNamedUnlessItHasAReason(t *testing.T) {
	has := func(op *wire.Op) bool { return op.GetPoll() == nil && op.GetSleep() == nil && op.GetFill() == nil }
	exempt := opstest.Exempt{"sleep": "no verb", "fill": "", "open": "stale", "slep": "mistyped"}
	NewWithT(t).Expect(opstest.Gaps("C text", has, exempt)).To(ConsistOf(
		HavePrefix("open has C text"), HavePrefix("poll (ibv_poll_cq) lacks C text"), HavePrefix("fill "),
		"slep is exempt, and is no op"))
}

func TestEachOpcodeDoesOneThing(t *testing.T) {
	g := NewWithT(t)
	for number, name := range wire.Opcode_name {
		o := ops.OpcodeOf(wire.Opcode(number))
		g.Expect([]bool{o.Sends, o.Writes, o.Reads, o.Atomic, o.Local}).
			To(ConsistOf(true, false, false, false, false), name)
		g.Expect(ops.OfReceive(o.Completion)).To(BeFalse(), name)
	}
	g.Expect([]ops.Opcode{ops.OpcodeOf(-1), ops.OpcodeOf(99)}).To(HaveEach(BeZero()))
}

func TestWaitsAndFeaturesComeFromTheFields(t *testing.T) {
	g := NewWithT(t)
	g.Expect(ops.Wait(wire.On(1, &wire.Poll{Count: 9, TimeoutNs: 5}))).To(Equal(5 * time.Nanosecond))
	g.Expect(ops.Wait(wire.On(1, &wire.Start{IntervalNs: 5}))).To(BeZero())
	g.Expect(ops.Features(wire.On(1, &wire.CreateQp{}))).To(BeEmpty())
	g.Expect(ops.Features(wire.On(1, &wire.Start{Ops: []*wire.Op{
		wire.On(2, &wire.CreateSrq{}), wire.On(3, &wire.CreateQp{Dca: true}), wire.On(4, &wire.CreateSrq{}),
	}}))).To(ConsistOf(wire.FeatureDCA, wire.FeatureSRQ))
}

func TestRenameReachesEachHandleAndNothingElse(t *testing.T) {
	task := func(by uint32) *wire.Op {
		return wire.On(1+by, &wire.Start{Ops: []*wire.Op{
			wire.On(2+by, &wire.PoolInit{Srqs: []uint32{3 + by, 4 + by}}),
			wire.On(5+by, &wire.PostSend{Requests: []*wire.SendRequest{{
				Id: 6, Gather: []*wire.Span{{Mr: 7 + by, Length: 8}},
				Datagram: &wire.Datagram{Ah: 9 + by, Qp: wire.QP(10 + by), Qkey: 11},
			}}}),
		}})
	}
	op := task(0)
	ops.Rename(op, func(handle wire.Handle) wire.Handle { return handle + 100 })
	NewWithT(t).Expect(op.String()).To(Equal(task(100).String()))
}

func TestABatcherSplitsByProcessAndLimitAndStopsAtAnError(t *testing.T) {
	g := NewWithT(t)
	var batches [][]wire.Handle
	var recorded []wire.Handle
	b := ops.Batcher{Limit: 2, Record: func(call *ops.Call) { recorded = append(recorded, call.Op.GetHandle()) }}
	b.Execute = func(_ string, batch []*wire.Op) (results []*wire.Result, _ error) {
		var handles []wire.Handle
		for _, op := range batch {
			handles, results = append(handles, op.GetHandle()), append(results, &wire.Result{})
		}
		batches = append(batches, handles)
		return results, nil
	}
	wrong := errors.New("wrong")
	add := func(process string, handle wire.Handle, err error) *ops.Call {
		return b.Add(&ops.Call{Process: process, Op: wire.On(handle, &wire.QueryQp{}),
			Check: func(*wire.Result) error { return err }})
	}
	add("a", 1, nil)
	add("a", 2, nil)
	add("a", 3, nil)
	add("b", 4, wrong)
	add("b", 5, errors.New("later"))
	last := add("b", 6, nil)
	b.Flush()
	g.Expect(batches).To(Equal([][]wire.Handle{{1, 2}, {3}, {4, 5}}))
	g.Expect(recorded).To(Equal([]wire.Handle{1, 2, 3, 4, 5}))
	g.Expect(b.Err).To(MatchError(wrong))
	g.Expect(last.Result).To(BeNil())
}

func TestABatchThatBrokeIsRecordedWhole(t *testing.T) {
	var recorded int
	b := ops.Batcher{
		Execute: func(string, []*wire.Op) ([]*wire.Result, error) { return nil, errors.ErrUnsupported },
		Record:  func(*ops.Call) { recorded++ },
	}
	b.Add(&ops.Call{})
	b.Add(&ops.Call{})
	b.Flush()
	NewWithT(t).Expect(recorded).To(Equal(2))
	NewWithT(t).Expect(b.Err).To(MatchError(errors.ErrUnsupported))
}

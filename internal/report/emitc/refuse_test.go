package emitc

import (
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/opstest"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

func causes(t *testing.T, file *replayfile.File, calls []*replayfile.Step) []string {
	t.Helper()
	g := NewWithT(t)
	source, err := Emit(file, calls)
	refusal, ok := errors.AsType[*RefusalError](err)
	g.Expect(ok).To(BeTrue(), "the error is %v", err)
	g.Expect(source).To(BeNil())
	g.Expect(err).To(MatchError(HaveSuffix(strings.Join(refusal.Causes, "; "))))
	return refusal.Causes
}

func TestAllCausesAreNamedOnce(t *testing.T) {
	calls := append(steps(
		on(ctx, &wire.Open{Device: "a", Dca: &wire.DcaPool{}}),
		on(spare, &wire.Open{Device: "b", Port: 2}),
		on(sender, &wire.CreateQp{Dca: true, PacketCredits: true, OtherFlag: wire.CreateQp_VALID}),
		on(sender, &wire.ModifyQp{Peer: &wire.QpRef{By: &wire.QpRef_Number{}}}),
		on(thread, &wire.Start{Ops: []*wire.Op{on(spare, &wire.PoolGet{}), on(thread, &wire.Await{})}}),
		short(allocPD, &wire.Shortage{Of: &wire.Shortage_Mallocs{}}),
		short(allocPD, &wire.Shortage{Of: &wire.Shortage_Command{Command: &wire.Refusal{}}}),
		on(mr, &wire.RegMr{Length: 8}), on(0, &wire.Fill{Span: span(4, 5)}),
		on(memory, &wire.MapMemory{Length: 8}), on(mr, &wire.RegMr{Memory: memory, Offset: 4, Length: 5}),
		on(sender, &wire.PostSend{}),
	),
		&replayfile.Step{Act: &replayfile.Step_Squeeze{Squeeze: true}},
		&replayfile.Step{Act: &replayfile.Step_Delay{Delay: &wire.Refusal{}}},
		&replayfile.Step{Act: &replayfile.Step_Mishap{Mishap: &wire.Mishap{}}},
		&replayfile.Step{Act: &replayfile.Step_Starve{Starve: 1}},
		&replayfile.Step{Act: &replayfile.Step_Reload{Reload: &replayfile.Empty{}}},
		&replayfile.Step{Act: &replayfile.Step_Disruption{Disruption: &wire.Disruption{}}},
		&replayfile.Step{Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{Scribble: &wire.Scribble{}}}},
		&replayfile.Step{Process: "other", Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{ByOomKiller: true}}},
		kill, steps(allocPD)[0],
	)
	NewWithT(t).Expect(causes(t, &replayfile.File{Settings: &wire.DeviceSettings{TableEntries: 8}}, calls)).
		To(ConsistOf(
			"device settings", "the feature dca (dca)", "the feature packet-credits (packet_credits)",
			"the feature packet-credits (other_flag)", "a peer QP given by its number (number)",
			"a loan from an SRQ pool (pool_get)", HaveSuffix("(mallocs)"), HaveSuffix("(command)"),
			HaveSuffix("(squeeze)"), HaveSuffix("(delay)"), HaveSuffix("(mishap)"), HaveSuffix("(starve)"),
			HaveSuffix("(disruption)"), HaveSuffix("(scribble)"),
			HaveSuffix("(reload)"), "the OOM killer (by_oom_killer)", "several processes", "calls after a kill",
			"several devices", "several ports or GIDs", "a region outside its memory",
			"a start or await within a task", "a fill or compare outside its region", "a post with no request",
		))
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	g := NewWithT(t)
	newer := &wire.CreateCq{}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	foreign := &wire.PostSend{Requests: []*wire.SendRequest{{Foreign: &wire.ForeignMemory{}}}}
	calls := append(steps(open, on(cq, newer), &wire.Op{},
		on(thread, &wire.Start{Ops: []*wire.Op{on(sender, foreign)}})),
		&replayfile.Step{Act: &replayfile.Step_Capacity{Capacity: &replayfile.Empty{}}})
	g.Expect(causes(t, nil, calls)).
		To(ConsistOf("an unknown field of CreateCq", "an op with no known verb", "Step.capacity",
			"SendRequest.foreign"))
	g.Expect(causes(t, nil, nil)).To(ConsistOf("a trace that opens no device"))
}

func TestEachOpHasCTextOrIsRefused(t *testing.T) {
	before := []*wire.Op{open, on(cq, &wire.Start{}), createCQ}
	without := emit(t, steps(before...))
	const pools, observes = "SRQ pools are Go code of the plugin's", "it only tells the harness something"
	exempt := opstest.Exempt{
		"create_pool": pools, "pool_init": pools, "pool_get": pools, "pool_put": pools, "pool_destroy": pools,
		"read": observes, "query_pinned": observes, "query_dca": observes, "query_pool": observes,
		"read_members": observes, "scribble": "it is part of a kill, which is refused with it",
	}.And(opstest.OnlyInKernel)
	opstest.Cover(t, "C text", func(op *wire.Op) bool {
		op.Handle = cq
		switch verb := op.GetVerb().(type) {
		case *wire.Op_Compare:
			verb.Compare.Spans = []*wire.Span{span(0, 1)}
		case *wire.Op_PostRecv:
			verb.PostRecv.Requests = []*wire.RecvRequest{{}}
		case *wire.Op_PostSend:
			verb.PostSend.Requests = []*wire.SendRequest{{}}
		}
		source, err := Emit(nil, steps(append(before, op)...))
		if exempt[op.Name()] == pools {
			NewWithT(t).Expect(err).To(MatchError(ContainSubstring(op.Name())), "it must not be dropped silently")
		}
		return err == nil && string(source) != without
	}, exempt)
}

package emitc

import (
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/rdmacheck/rdmacheck/harness/wire"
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
		on(sender, &wire.PostSend{}),
	),
		&replayfile.Step{Act: &replayfile.Step_Squeeze{Squeeze: true}},
		&replayfile.Step{Act: &replayfile.Step_Delay{Delay: &wire.Refusal{}}},
		&replayfile.Step{Act: &replayfile.Step_Mishap{Mishap: &wire.Mishap{}}},
		&replayfile.Step{Act: &replayfile.Step_Starve{Starve: 1}},
		&replayfile.Step{Act: &replayfile.Step_Reload{Reload: &replayfile.Empty{}}},
		&replayfile.Step{Process: "other", Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{ByOomKiller: true}}},
		kill, steps(allocPD)[0],
	)
	NewWithT(t).Expect(causes(t, &replayfile.File{Settings: &wire.DeviceSettings{TableEntries: 8}}, calls)).
		To(ConsistOf(
			"device settings", "DCA (dca)", "packet credits (packet_credits)", "a vendor's create flag (other_flag)",
			"a peer QP given by its number (number)", "SRQ pools (pool_get)", HaveSuffix("(mallocs)"),
			HaveSuffix("(command)"),
			HaveSuffix("(squeeze)"), HaveSuffix("(delay)"), HaveSuffix("(mishap)"), HaveSuffix("(starve)"),
			HaveSuffix("(reload)"),
			"the OOM killer (by_oom_killer)", "several processes", "calls after a kill", "several devices",
			"several ports or GIDs",
			"a start or await within a task", "a fill or compare outside its region", "a post with no request",
		))
}

func TestWhatIsNotUnderstoodIsRefused(t *testing.T) {
	g := NewWithT(t)
	newer := &wire.CreateCq{}
	newer.ProtoReflect().SetUnknown(protowire.AppendVarint(protowire.AppendTag(nil, 999, protowire.VarintType), 1))
	calls := append(steps(open, on(cq, newer), &wire.Op{}),
		&replayfile.Step{Act: &replayfile.Step_Capacity{Capacity: &replayfile.Empty{}}})
	g.Expect(causes(t, nil, calls)).
		To(ConsistOf("an unknown field of CreateCq", "an op with no known verb", "Step.capacity"))
	g.Expect(causes(t, nil, nil)).To(ConsistOf("a trace that opens no device"))
}

func TestNoVerbOfTheWireIsDroppedSilently(t *testing.T) {
	g := NewWithT(t)
	before := []*wire.Op{open, on(cq, &wire.Start{}), createCQ}
	without := emit(t, steps(before...))
	var dropped []string
	verbs := open.ProtoReflect().Descriptor().Oneofs().ByName("verb").Fields()
	for i := range verbs.Len() {
		op := &wire.Op{Handle: cq}
		op.ProtoReflect().Mutable(verbs.Get(i))
		if compare := op.GetCompare(); compare != nil {
			compare.Spans = []*wire.Span{span(0, 1)}
		}
		source, err := Emit(nil, append(steps(before...), steps(op)...))
		if err != nil {
			g.Expect(err).To(MatchError(Or(ContainSubstring(op.Name()), ContainSubstring("no request"))))
		} else if string(source) == without {
			dropped = append(dropped, op.Name())
		}
	}
	g.Expect(dropped).To(ConsistOf("read", "query_pinned", "query_dca", "query_pool"))
}

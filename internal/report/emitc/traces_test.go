package emitc

import (
	"math"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

const (
	ctx wire.Handle = iota + 1
	pd
	cq
	mr
	srq
	sender
	receiver
	ah
	xrcd
	event
	thread
	otherThread
	memory
	spare
	window
	channel
	td
	group
	child
)

const patience = int64(5 * time.Second)

var (
	on          = wire.On
	open        = on(ctx, &wire.Open{})
	allocPD     = on(pd, &wire.AllocPd{Context: ctx})
	createCQ    = on(cq, &wire.CreateCq{Context: ctx, Entries: 16})
	portAddress = &wire.Address{Gid: []byte{10: 0xff, 0xff, 192, 0, 2, 1}}
	kill        = &replayfile.Step{Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{}}}
)

func steps(ops ...*wire.Op) (calls []*replayfile.Step) {
	for _, op := range ops {
		calls = append(calls, &replayfile.Step{Act: &replayfile.Step_Op{Op: op}})
	}
	return calls
}

func span(offset uint64, length uint32) *wire.Span {
	return &wire.Span{Mr: mr, Offset: offset, Length: length}
}

func short(op *wire.Op, shortage *wire.Shortage) *wire.Op {
	return &wire.Op{Handle: op.GetHandle(), Verb: op.GetVerb(), Shortage: shortage}
}

func inKernel(successes uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_KernelOperations{KernelOperations: successes}}
}

func destroy(handles ...wire.Handle) (ops []*wire.Op) {
	for _, handle := range handles {
		ops = append(ops, on(handle, &wire.Destroy{}))
	}
	return ops
}

func connect(qp, peer wire.Handle) []*wire.Op {
	zero, one, seven := new(uint32(0)), new(uint32(1)), new(uint32(7))
	return []*wire.Op{
		on(qp, &wire.ModifyQp{State: wire.QpState_INIT, PkeyIndex: zero, Access: new(uint32(15))}),
		on(qp, &wire.ModifyQp{State: wire.QpState_RTR, Address: portAddress, Peer: wire.QP(peer),
			Mtu: new(uint32(1024)), RecvPsn: seven, MaxDestRdAtomic: one, MinRnrTimer: new(uint32(14))}),
		on(qp, &wire.ModifyQp{State: wire.QpState_RTS, SendPsn: seven, MaxRdAtomic: one, Timeout: new(uint32(18)),
			RetryCount: seven, RnrRetry: seven}),
	}
}

// traffic sends through an SRQ from a thread while another queries it, and holds its limit event.
func traffic() []*wire.Op {
	createQP := &wire.CreateQp{Pd: pd, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq, Srq: srq,
		Cap: &wire.QpCap{MaxSendWr: 4, MaxSendSge: 1}}
	return slices.Concat([]*wire.Op{
		open, allocPD, createCQ,
		on(mr, &wire.RegMr{Pd: pd, Length: 4096, Access: 15}),
		on(srq, &wire.CreateSrq{Pd: pd, Attr: &wire.SrqAttr{MaxWr: 8, MaxSge: 2}}),
		on(sender, createQP), on(receiver, createQP),
	}, connect(sender, receiver), connect(receiver, sender), []*wire.Op{
		on(0, &wire.Fill{Span: span(0, 100), Seed: 9}),
		on(srq, &wire.PostRecv{Requests: []*wire.RecvRequest{{Id: 1,
			Scatter: []*wire.Span{span(1024, 33), span(2048, 67)}}, {Id: 2}}}),
		on(srq, &wire.ModifySrq{Limit: new(uint32(2))}),
		on(thread, &wire.Start{Repeat: true, IntervalNs: 1000, Ops: wire.StopOnFailure(on(srq, &wire.QuerySrq{}))}),
		on(otherThread, &wire.Start{Ops: []*wire.Op{on(sender, &wire.PostSend{Requests: []*wire.SendRequest{
			{Id: 3, Opcode: wire.Opcode_SEND_WITH_IMM, Immediate: 5, Gather: []*wire.Span{span(0, 100)},
				Signaled: true},
			{Id: 4, Opcode: wire.Opcode_RDMA_WRITE, Gather: []*wire.Span{span(0, 100)}, Remote: span(3072, 0),
				Signaled: true},
			{Id: 5, Opcode: wire.Opcode_ATOMIC_FETCH_AND_ADD, Gather: []*wire.Span{span(512, 8)}, Remote: span(520, 0),
				CompareOrAdd: 1, Signaled: true},
		}})}}),
		on(cq, &wire.Poll{Count: 4, TimeoutNs: patience}),
		on(otherThread, &wire.Await{TimeoutNs: patience}),
		on(thread, &wire.Await{TimeoutNs: patience, Stop: true}),
		on(0, &wire.Compare{Spans: []*wire.Span{span(1024, 33), span(2048, 67)}, Seed: 9}),
		on(0, &wire.Compare{Spans: []*wire.Span{span(3072, 100)}, Seed: 9}),
		on(ctx, &wire.GetEvent{TimeoutNs: patience, HoldAs: event}),
		on(event, &wire.AckEvent{}),
		on(sender, &wire.QueryQp{}),
	}, destroy(sender, receiver, srq, mr, cq, pd, ctx))
}

// oddities has the verbs that traffic lacks, and values that a compiler might object to.
func oddities() []*wire.Op {
	const huge = math.MaxUint32
	most := new(uint32(huge))
	wild := &wire.Span{Mr: mr, Offset: math.MaxUint64, Length: huge, KeyFlip: huge}
	return slices.Concat([]*wire.Op{
		on(ctx, &wire.Open{Port: 258, GidIndex: most}), allocPD,
		on(xrcd, &wire.OpenXrcd{Context: ctx}),
		short(on(cq, &wire.CreateCq{Context: ctx, Entries: huge, Vector: 1 << 31}), inKernel(3)),
		on(cq, &wire.ResizeCq{Entries: huge}),
		on(mr, &wire.RegMr{Pd: pd, Length: math.MaxUint64, Access: huge}),
		on(mr, &wire.DeregMr{}),
		on(ah, &wire.CreateAh{Pd: pd}),
		on(srq, &wire.CreateSrq{Pd: pd}),
		on(srq, &wire.CreateSrq{Pd: pd, Type: new(wire.SrqType_TAG_MATCHING), Xrcd: xrcd, Cq: cq}),
		on(srq, &wire.ModifySrq{}),
		on(sender, &wire.CreateQp{Pd: pd, Type: 77}),
		on(receiver, &wire.CreateQp{Type: wire.QpType_XRC_RECV, Xrcd: xrcd}),
		on(sender, &wire.ModifyQp{State: -1, PkeyIndex: most, Qkey: most, Mtu: new(uint32(0)), Timeout: most,
			Peer: &wire.QpRef{}}),
		on(sender, &wire.PostRecv{Requests: []*wire.RecvRequest{{Id: math.MaxUint64, Scatter: []*wire.Span{wild}}}}),
		on(sender, &wire.PostSend{Requests: []*wire.SendRequest{
			{Opcode: 99, Immediate: huge, Remote: wild,
				Datagram: &wire.Datagram{Ah: ah, Qp: wire.QP(sender), Qkey: huge}},
			{Opcode: wire.Opcode_ATOMIC_CMP_AND_SWP, Remote: wild, Swap: math.MaxUint64},
		}}),
		on(cq, &wire.Poll{Count: huge, TimeoutNs: math.MaxInt64}),
		on(ctx, &wire.GetEvent{TimeoutNs: -1}),
		on(0, &wire.Sleep{Ns: 1}),
		on(thread, &wire.Start{Repeat: true, Ops: []*wire.Op{on(0, &wire.Read{})}}),
		on(thread, &wire.Start{}),
		on(spare, &wire.Await{}),
		on(memory, &wire.MapMemory{Length: math.MaxUint64}),
	}, namedValues(), destroy(ah, xrcd, spare))
}

// extended has windows, channels, groups and the extended API.
func extended() []*wire.Op {
	bound := &wire.Span{Mr: mr, Offset: 8, Length: 16, Window: window, KeyFlip: 1}
	all := &wire.Address{Gid: []byte{0xff, 15: 1}, Lid: 0xc000, ServiceLevel: 3,
		Route: &wire.Route{HopLimit: 9, SourceGidIndex: new(uint32(2))}}
	return append([]*wire.Op{
		open, allocPD, on(td, &wire.AllocTd{Context: ctx}), on(spare, &wire.AllocParentDomain{Pd: pd, Td: td}),
		on(channel, &wire.CreateChannel{Context: ctx}),
		on(cq, &wire.CreateCq{Context: ctx, Entries: 4, Channel: channel,
			Extended: &wire.ExtendedCq{SingleThreaded: true, Timestamps: true, Pd: spare}}),
		on(cq, &wire.ArmCq{SolicitedOnly: true}), on(cq, &wire.ModifyCq{Moderation: &wire.Moderation{Count: 2}}),
		on(memory, &wire.MapMemory{Length: 1 << 33, Period: 4096}),
		on(mr, &wire.RegMr{Pd: pd, Memory: memory, Length: 4096, Access: 0x7f, Iova: new(uint64(0))}),
		on(pd, &wire.AdviseMr{Spans: []*wire.Span{span(0, 8)}, Flush: true}),
		on(0, &wire.DropPages{Span: span(0, 4096)}), on(child, &wire.Fork{}),
		on(srq, &wire.CreateSrq{Pd: pd}), on(window, &wire.AllocMw{Pd: pd, Type2: true}),
		on(sender, &wire.CreateQp{Pd: pd, SendCq: cq, RecvCq: cq, SignalAll: true, Cap: &wire.QpCap{MaxInlineData: 8},
			SendOps: []wire.Opcode{wire.Opcode_RDMA_WRITE, wire.Opcode_SEND, wire.Opcode_BIND_MW,
				wire.Opcode_SEND_WITH_INV}}),
		on(sender, &wire.ModifyQp{Port: new(uint32(2)), NotifyDrained: new(true), CurrentState: new(wire.QpState_RTS),
			Migration: new(wire.Migration_REARM), Alternate: &wire.AlternatePath{Address: portAddress}, MaskFlip: 1}),
		on(window, &wire.BindMw{Qp: sender, Request: &wire.SendRequest{Remote: bound, Signaled: true}}),
		on(sender, &wire.PostSend{AsLists: true, Requests: []*wire.SendRequest{
			{Opcode: wire.Opcode_SEND, Gather: []*wire.Span{span(1, 2)}, Inline: true, Fenced: true, Srq: srq},
			{Opcode: wire.Opcode_BIND_MW, Remote: bound, WindowAccess: 2},
			{Opcode: wire.Opcode_SEND_WITH_INV, Remote: bound, Solicited: true},
		}}),
		on(cq, &wire.Poll{Count: 2, Singly: true}), on(cq, &wire.Poll{Count: 2, Classic: true}),
		on(channel, &wire.GetCqEvent{HoldAs: event}),
		on(group, &wire.AttachMulticast{Qp: sender, Group: all}), on(ah, &wire.CreateAh{Pd: pd, Address: all}),
		on(ah, &wire.CreateAh{Pd: pd, ReplyTo: &wire.Completion{HasGrh: true}, RouteHeader: span(0, 40)}),
		on(sender, &wire.QueryQp{Attributes: true}),
	}, destroy(event, child, group, window, sender, cq, channel, spare, td)...)
}

// namedValues has each value that the wire names, since C must know that name.
func namedValues() (ops []*wire.Op) {
	for value := range wire.QpType_name {
		ops = append(ops, on(sender, &wire.CreateQp{Type: wire.QpType(value)}))
	}
	for value := range wire.QpState_name {
		ops = append(ops, on(sender, &wire.ModifyQp{State: wire.QpState(value), Mtu: new(uint32(128) << value)}))
	}
	for value := range wire.SrqType_name {
		ops = append(ops, on(srq, &wire.CreateSrq{Type: new(wire.SrqType(value))}))
	}
	for value := range wire.Opcode_name {
		ops = append(ops, on(sender, &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: wire.Opcode(value)}}}))
	}
	return ops
}

package sweep

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A software driver allocates for each packet, in threads of its own, which fail-nth does not reach.
var trafficVerbs = subject{uses: []Verb{
	{Name: "traffic/send", request: new(wire.Opcode_SEND)},
	{Name: "traffic/write", request: new(wire.Opcode_RDMA_WRITE)},
	{Name: "traffic/read", request: new(wire.Opcode_RDMA_READ)},
	{Name: "traffic/atomic", request: new(wire.Opcode_ATOMIC_FETCH_AND_ADD), needs: wire.FeatureAtomics},
}}

// The region's last page has a slot for each receive, and then one to send from.
const slotBytes, slots, payloadBytes = 128, 31, 64

func (f *fixture) slot(n uint64, offset, length uint32) *wire.Span {
	return &wire.Span{Mr: f.mr(), Offset: f.mrBytes - pageBytes + n*slotBytes + uint64(offset), Length: length}
}

// postReceives posts until so many are waiting.
func (f *fixture) postReceives(count uint64) {
	post := &wire.PostRecv{}
	for ; f.posted < f.filled+count; f.posted++ {
		post.Requests = append(post.Requests,
			&wire.RecvRequest{Id: f.posted, Scatter: []*wire.Span{f.slot(f.posted%slots, 0, slotBytes)}})
	}
	if len(post.Requests) > 0 {
		f.must(wire.On(cmp.Or(f.handles[wire.Object_SRQ], f.handles[wire.Object_QP]), post))
	}
}

// sendMessage sends one to the oldest receive, and checks all that arrives. An XRC QP has no peer here.
func (f *fixture) sendMessage() {
	if f.isXRC() {
		return
	}
	f.bringTo(wire.QpState_RTS)
	f.postReceives(1)
	const sendID = 1 << 32
	receiveID, header, payload := f.filled, uint32(0), f.slot(slots, 0, payloadBytes)
	send := &wire.SendRequest{Id: sendID, Opcode: wire.Opcode_SEND, Signaled: true, Gather: []*wire.Span{payload}}
	if f.transport == wire.QpType_UD {
		send.Datagram, header = &wire.Datagram{Ah: f.ah(), Qp: wire.QP(f.qp()), Qkey: harness.QKey}, ops.GRHBytes
	}
	seed := f.fill(payload)
	f.must(wire.On(f.qp(), &wire.PostSend{Requests: []*wire.SendRequest{send}}))
	f.check("poll", f.polling(2), func(result *wire.Result) string {
		var ids []uint64
		for _, completion := range result.GetCompletions().GetEntries() {
			if completion.GetStatus() != wire.Status_SUCCESS {
				return "a message ends with " + completion.GetStatus().String()
			}
			ids = append(ids, completion.GetId())
		}
		switch {
		case len(ids) != 2:
			return "a message is lost"
		case slices.Min(ids) != receiveID || slices.Max(ids) != sendID:
			return "a message takes the wrong receive"
		}
		return ""
	})
	f.compare(f.slot(receiveID%slots, header, payloadBytes), seed)
	f.filled++
}

func (f *fixture) fill(span *wire.Span) (seed uint64) {
	seed = f.random.Uint64() | 1
	f.must(wire.On(0, &wire.Fill{Span: span, Seed: seed}))
	return seed
}

func (f *fixture) compare(arrived *wire.Span, seed uint64) {
	f.expect(wire.On(0, &wire.Compare{Spans: []*wire.Span{arrived}, Seed: seed}), "a message is corrupted",
		func(r *wire.Result) bool { return r.GetComparison().GetDifferingBytes() == 0 })
}

// sweepTraffic lets one more allocation through each time, until the request needs no more.
func (w *worker) sweepTraffic(tally *Tally) {
	if !w.info.FailNth || w.info.SoftDevice != nil {
		tally.Unsupported = "only a software driver allocates for traffic, and only a debug kernel can fail that"
		return
	}
	w.runControl(tally, trial{afterBytes: wire.Never})
	if tally.halted {
		return
	}
	tally.Passes++
	// usualBytes is for a kernel that does not tell an allocation's size. It is less than a socket buffer's head.
	const usualBytes, maxTrials = 192, 64
	for bytes := uint32(1); tally.Trials <= maxTrials && !tally.halted; {
		o := w.record(tally, trial{afterBytes: bytes})
		if o.point == nil {
			break
		}
		tally.count(injection{}, o)
		bytes += cmp.Or(o.point.GetBytes(), usualBytes)
	}
	tally.halted = true // There is no dry run to repeat at first use.
}

// playTraffic takes an error completion for a refusal, after which the QP must work once it is reset.
func (o *outcome) playTraffic(f *fixture, opcode wire.Opcode) {
	f.sendMessage()
	local, remote := f.slot(slots, 0, payloadBytes), f.slot(f.filled%slots, 0, payloadBytes)
	does, from, to, completions := ops.OpcodeOf(opcode), local, remote, uint32(1)
	if does.TakesReceive() {
		f.postReceives(1)
		f.filled, completions = f.filled+1, 2
	}
	if does.Atomic {
		local.Length, remote.Length = 8, 8
	}
	if does.Fetches() {
		from, to = remote, local
	}
	seed := f.fill(from)
	f.Flush()
	if f.ended() {
		return
	}
	// Adding 1 shows an atomic that a retransmission runs twice.
	send := &wire.SendRequest{Opcode: opcode, Signaled: true, Gather: []*wire.Span{local}, Remote: remote,
		CompareOrAdd: 1}
	var polled *wire.Result
	err := f.lab.Faults().Kernel.FailSlab(o.afterBytes, func() {
		f.must(wire.On(f.qp(), &wire.PostSend{Requests: []*wire.SendRequest{send}}))
		polled = f.try(f.polling(completions))
	})
	if status.Code(err) == codes.Unimplemented {
		o.lacking = status.Convert(err).Message()
		return
	}
	f.Err = cmp.Or(f.Err, err)
	if f.ended() {
		return
	}
	entries := polled.GetCompletions().GetEntries()
	o.returned = len(entries) == int(completions)
	o.refused = slices.ContainsFunc(entries, func(c *wire.Completion) bool { return c.Status != wire.Status_SUCCESS })
	switch {
	case !o.returned:
		f.symptom = "a request never completes"
	case o.refused && o.afterBytes == wire.Never:
		f.symptom = "a request fails"
	case o.refused:
		f.state = wire.QpState_ERR
	default:
		f.compare(to, seed)
	}
	f.sendMessage()
}

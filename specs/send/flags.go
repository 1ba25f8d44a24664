package send

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "SEND-9",
	Statement: "A request completes if it is signalled, if its QP signals all, or if it fails. Otherwise it does not.",
	Source:    "ibv_post_send(3), ibv_create_qp(3) and InfiniBand Architecture 10.7.3.1",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	traffic.Over(traffic.All, "completes only the signalled ones", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport)
		messages := link.Requests(traffic.Payload, slices.Repeat(link.Movers(), 3)...)
		for i, m := range messages {
			m.Signaled = i%3 == 2
		}
		link.Carry("requests of which some are signalled", messages...)
		link.Sender.CompletesNothing("completions of unsignalled requests")
	})

	traffic.Over(traffic.All, "completes each on a QP that signals all", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport, func(create *wire.CreateQp) { create.SignalAll = true })
		link.CarryAs("unsignalled requests on such a QP", func(post *wire.PostSend) {
			for i, request := range post.GetRequests() {
				post.Requests[i] = proto.CloneOf(request)
				post.Requests[i].Signaled = false
			}
		}, link.Requests(traffic.Payload, link.Movers()...)...)
	})

	// A device may give these in their completions, if it knows that each request has one.
	It("gives short responses on a QP that signals all", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Entries(2), func(create *wire.CreateQp) { create.SignalAll = true })
		var messages []traffic.Message
		for _, length := range []uint32{2, 32, 33, 64, 65} {
			messages = append(messages, link.Request(traffic.Read, length), link.Gathering(traffic.Read, 1, length-1))
		}
		if lab.Device().Advertises(wire.FeatureAtomics) {
			messages = append(messages, link.Request(traffic.Add, 8))
		}
		link.Carry("short reads and atomics on such a QP", messages...)
	})

	It("completes an unsignalled request that fails", harness.ByDevice, func() {
		link := host.Pair(traffic.RC)
		good, bad := link.Write().Unsignalled(), link.Write().Unsignalled()
		bad.Remote.KeyFlip = badKey
		link.Send(good, bad)
		link.EndsWith(wire.Status_REM_ACCESS_ERR, bad)
		link.Moved(good)
	})
})

// badKey changes both the index of a key and its tag.
const badKey = 0x400055

var _ = rules.Add(harness.Rule{
	ID:        "SEND-10",
	Statement: "A fenced request does not begin until the reads and atomics before it have ended.",
	Source:    "ibv_post_send(3) and InfiniBand Architecture 10.8.3.3",
}, func(lab *harness.Lab) {
	// passesOn has a fenced request send what the one before it fetches.
	passesOn := func(fetch wire.Opcode, length uint32) {
		link := traffic.Open(lab).Pair(traffic.RC)
		for _, opcode := range []wire.Opcode{traffic.Write, traffic.Send, traffic.SendImm} {
			first, fenced := link.Request(fetch, length), link.Request(opcode, length)
			fenced.Gather, fenced.Seed, fenced.Fenced = first.Gather, first.Seed, true
			link.Carry("a fenced request for the bytes of "+fetch.String(), first, fenced)
		}
	}

	It("sends what a read has fetched", harness.ByDriver, func() { passesOn(traffic.Read, 4*lab.Device().GetMtu()) })

	It("sends what an atomic has fetched", harness.ByDriver, traffic.NeedsAtomics, func() {
		lab.Responder().Need(wire.FeatureAtomics)
		passesOn(traffic.Add, 8)
	})

	It("is tried again although a read after it has begun", harness.ByDevice, func() {
		link := traffic.Open(lab).Pair(traffic.RC)
		messages := link.Requests(traffic.Payload, traffic.Send, traffic.Read)
		messages[0].Fenced = true
		link.Send(messages...)
		link.Sender.CompletesNothing("completions with no receive")
		link.Carried("a fenced send that has waited for its receive", messages, link.PostFor(messages))
	})

	It("lets a read see the bytes that a fenced write then replaces", harness.ByDriver, func() {
		link, length := traffic.Open(lab).Pair(traffic.RC), 8*lab.Device().GetMtu()
		read, write := link.Request(traffic.Read, length), link.Write()
		write.Fenced = true
		write.Remote = &wire.Span{Mr: read.Remote.GetMr(),
			Offset: read.Remote.GetOffset() + uint64(length-write.Length),
			Length: write.Length}
		link.Carry("a read, and a fenced write to its last bytes", read, write)
	})
})

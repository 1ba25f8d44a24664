package send

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// depthOf is how many sends the link's queue was granted, as far as its CQs and its receiver have room.
func depthOf(link *traffic.Link) int {
	return int(min(link.Sender.Granted().GetMaxSendWr(), link.Receiver.Granted().GetMaxRecvWr(), traffic.Roomy))
}

// laps makes requests for so many rounds of the send queue. Each place in it gets another kind in each round.
func laps(link *traffic.Link, rounds int) (messages []traffic.Message) {
	granted, opcodes := link.Sender.Granted(), link.Movers()
	inline, entries := granted.GetMaxInlineData(), granted.GetMaxSendSge()
	kinds := []func(wire.Opcode) traffic.Message{
		func(opcode wire.Opcode) traffic.Message { return link.Request(opcode, inline).Inlined() },
		func(opcode wire.Opcode) traffic.Message { return link.Request(opcode, 40) },
		func(opcode wire.Opcode) traffic.Message { return link.Gathering(opcode, 3, inline-10).Inlined() },
		func(opcode wire.Opcode) traffic.Message { return link.Gathering(opcode, traffic.Uneven(entries)...) },
		func(opcode wire.Opcode) traffic.Message { return link.Request(opcode, 5).Inlined() },
		func(opcode wire.Opcode) traffic.Message { return link.Request(opcode, 0) },
		func(opcode wire.Opcode) traffic.Message { return link.Gathering(opcode, 7, 9, 11) },
	}
	for i := range rounds*int(min(granted.GetMaxSendWr(), traffic.Roomy)) + len(kinds) {
		opcode, kind := opcodes[i%len(opcodes)], i%len(kinds)
		if opcode == traffic.Read {
			kind = 1
		}
		messages = append(messages, kinds[kind](opcode))
	}
	return messages
}

var _ = rules.Add(harness.Rule{
	ID: "SEND-4",
	Statement: "All that a create has granted can be used at once: a whole queue of requests, each with the most " +
		"entries or inline bytes. A QP is made only for opcodes that its transport has.",
	Source: "ibv_create_qp(3) and ibv_wr_post(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// The device gets a chain only once all of it is in the queue, so requests that overlap there show.
	fills := func(check string, link *traffic.Link, next func(wire.Opcode) traffic.Message) {
		opcode := traffic.Write
		if link.Path.Type == traffic.UD {
			opcode = traffic.Send
		}
		link.Carry(check, traffic.Times(depthOf(link), func() traffic.Message { return next(opcode) })...)
	}
	transports := []wire.QpType{traffic.RC, traffic.UD}

	for _, width := range widths {
		traffic.Over(transports, fmt.Sprintf("holds a whole queue of lists, made for %d entries", width),
			harness.ByDriver,
			func(transport wire.QpType) {
				link := host.Pair(transport, traffic.Entries(width), traffic.Depths(50, 128))
				granted := link.Sender.Granted()
				lab.Require("less is granted than was asked for", granted.GetMaxSendWr() < 50 ||
					granted.GetMaxSendSge() < width).
					To(BeFalse())
				fills("a whole queue of the longest lists", link, func(opcode wire.Opcode) traffic.Message {
					return link.Request(opcode, 2*granted.GetMaxSendSge()).Split(granted.GetMaxSendSge())
				})
			})
	}

	for _, size := range []struct{ depth, entries, inline uint32 }{{128, 4, 64}, {64, 1, 40}, {100, 3, 200}} {
		text := fmt.Sprintf("holds a whole queue of inline data, made for %d bytes and %d entries", size.inline,
			size.entries)
		traffic.Over(transports, text, harness.ByDriver, func(transport wire.QpType) {
			link := host.Pair(transport, traffic.Entries(size.entries), traffic.Inline(size.inline),
				traffic.Depths(size.depth, 256))
			fills("a whole queue of inline data", link, func(opcode wire.Opcode) traffic.Message {
				return link.Request(opcode, link.Sender.Granted().GetMaxInlineData()).Inlined()
			})
		})
	}

	It("holds a whole queue of receives with the most entries", harness.ByDriver, func() {
		for _, width := range []uint32{1, 3, 4} {
			link := host.Pair(traffic.RC, traffic.Entries(width), traffic.Depths(128, 20))
			granted := link.Receiver.Granted()
			lab.Require("fewer receives or entries are granted than were asked for",
				granted.GetMaxRecvWr() < 20 || granted.GetMaxRecvSge() < width).To(BeFalse())
			receives := link.Receiver.PostThese(traffic.Times(depthOf(link), func() *wire.RecvRequest {
				return link.Receiver.Receive(slices.Repeat([]uint32{20}, int(granted.GetMaxRecvSge()))...)
			})...)
			link.Carried("messages into a whole queue of the longest lists", link.Send(traffic.Times(len(receives),
				func() traffic.Message { return link.Message(20 * granted.GetMaxRecvSge()) })...), receives)
		}
	})

	It("works with one queue and not the other", harness.ByDriver, func() {
		path := lab.Path(traffic.RC)
		sender := host.Requester().NewShaped(traffic.RC,
			func(c *wire.CreateQp) { c.Cap.MaxRecvWr, c.Cap.MaxRecvSge = 0, 0 })
		receiver, result := host.Responder().TryQP(host.Responder().Shaped(traffic.RC, traffic.Depths(0, 4)))
		if result.Failed() {
			// The manual does not say that a QP may have no send queue.
			receiver = host.Responder().NewShaped(traffic.RC)
		}
		link := host.Join(sender, receiver, path)
		link.Carry("requests between QPs of one queue", link.Requests(traffic.Payload, link.Movers()...)...)
	})

	traffic.Over(traffic.All, "is made for each opcode alone that it can then post", harness.ByDriver,
		func(transport wire.QpType) {
			for _, opcode := range ops.UsualOpcodes(transport, lab.Device()) {
				link := host.Pair(transport, traffic.Entries(3), func(create *wire.CreateQp) {
					// UC needs a send to show that a write has arrived.
					create.SendOps = append([]wire.Opcode{opcode},
						map[wire.QpType][]wire.Opcode{traffic.UC: {traffic.Send}}[transport]...)
				})
				link.Carry(opcode.String()+" on a QP that is made for it", link.Request(opcode, 8))
			}
		}, harness.OnlyExtended)

	It("is not made for an opcode that its transport lacks", harness.ByDriver, harness.OnlyExtended, func() {
		for _, lacking := range []struct {
			transport wire.QpType
			opcode    wire.Opcode
		}{{traffic.UD, traffic.Write}, {traffic.UD, traffic.Read}, {traffic.UD, traffic.Add},
			{traffic.UC, traffic.Read},
			{traffic.UC, traffic.Swap}} {
			create := host.Shaped(lacking.transport)
			create.SendOps = []wire.Opcode{traffic.Send, lacking.opcode}
			host.Refused(fmt.Sprintf("create a %s QP for %s", lacking.transport, lacking.opcode),
				host.TryCreate(create))
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SEND-5",
	Statement: "A queue goes round without end. A request keeps nothing of the one that had its place before, and " +
		"may lie across the end of the queue.",
	Source: "ibv_post_send(3) and ibv_wr_post(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	traffic.Over(traffic.All, "carries chains of all kinds of request for several rounds", harness.ByDriver,
		func(transport wire.QpType) {
			link := host.Pair(transport, traffic.Depths(16, 16), traffic.Entries(4), traffic.Inline(64))
			link.CarryAll("requests of all kinds, round after round", 13, laps(link, 2)...)
		})

	// A library may keep the long parts in a ring of their own, which only the largest requests take round.
	for _, long := range []struct {
		name string
		make func(link *traffic.Link, lessBy uint32) traffic.Message
	}{
		{"lists", func(link *traffic.Link, lessBy uint32) traffic.Message {
			entries := link.Sender.Granted().GetMaxSendSge() - lessBy
			return link.Request(link.Movers()[0], 2*entries).Split(entries)
		}},
		{"inline data", func(link *traffic.Link, lessBy uint32) traffic.Message {
			const entryBytes = 16
			return link.Request(link.Movers()[0], link.Sender.Granted().GetMaxInlineData()-lessBy*entryBytes).Inlined()
		}},
	} {
		traffic.Over([]wire.QpType{traffic.RC, traffic.UD}, "carries the longest "+long.name+" across the end",
			harness.ByDriver, func(transport wire.QpType) {
				link := host.Pair(transport, traffic.Entries(6), traffic.Inline(64))
				// The first is a little shorter, and puts the others out of step with the ring.
				messages := append([]traffic.Message{long.make(link, 1)},
					traffic.Times(depthOf(link)+2, func() traffic.Message { return long.make(link, 0) })...)
				link.CarryAll("the longest "+long.name+", for more than a round", 32, messages...)
			})
	}

	// A device may get a request that comes alone in another way.
	for _, listed := range []bool{false, true} {
		text := map[bool]string{false: "each given as one entry", true: "each given as a list"}[listed]
		traffic.Over([]wire.QpType{traffic.RC, traffic.UD}, "carries single requests for several rounds, "+text,
			harness.ByDriver,
			func(transport wire.QpType) {
				link := host.Pair(transport, traffic.Depths(16, 256), traffic.Inline(16))
				link.Sender.Reserve(64 << 10)
				depth, opcodes := int(link.Sender.Granted().GetMaxSendWr()), link.Movers()
				var messages []traffic.Message
				for i := range min(2*depth+2, 256) {
					m := link.Request(opcodes[0], 8)
					m.Inline, messages = i/depth == 1 && i%2 == 0, append(messages, m)
				}
				receives := link.PostFor(messages)
				for chunk := range slices.Chunk(messages, depth) {
					for _, m := range chunk {
						post := traffic.Chain(m)
						post.AsLists = listed
						link.Must(link.Sender.Handle, post)
					}
					taken := min(len(receives), len(chunk))
					if !link.Carried("single requests, round after round", chunk, receives[:taken]) {
						return
					}
					receives = receives[taken:]
				}
			}, map[bool]Labels{true: harness.OnlyExtended}[listed])
	}

	It("gives a place none of the flags that it had", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Depths(16, 256))
		depth := depthOf(link)
		for _, flagged := range []bool{true, false} {
			messages := traffic.Times(depth, func() traffic.Message {
				m := link.Request(map[bool]wire.Opcode{true: traffic.SendImm, false: traffic.Send}[flagged], 8)
				m.Signaled, m.Fenced, m.Solicited = flagged, flagged, flagged
				return m
			})
			messages[depth-1].Signaled = true
			link.Carry("a round of requests with or without flags", messages...)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SEND-6",
	Statement: "A full queue refuses one more request and keeps those that it has. A send has its place until it, or " +
		"a later one, has been polled.",
	Source: "InfiniBand Architecture 10.8.6 and 11.4.1.1. The profile gives the error",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// fill posts one at a time, and returns those that were taken. A queue may hold more than was granted.
	fill := func(queue string, granted uint32, post func() *harness.Pending) int {
		full := harness.Stated(lab, lab.Profile().QpFull)
		results := lists.Map(traffic.Times(int(4*granted+4), post), (*harness.Pending).Result)
		taken := slices.IndexFunc(results, (*wire.Result).Failed)
		if !lab.Vendor("a full "+queue+" refuses a request", taken >= 0).To(BeTrue()) {
			return -1
		}
		lab.Require("a "+queue+" takes fewer than was granted", taken < int(granted)).To(BeFalse())
		host.RefusedAsStated(full, "a post to a full "+queue, results[taken])
		if !lab.Extended() || queue == "receive queue" {
			lab.Require("bad_wr for a full "+queue, traffic.BadRequest(results[taken])).To(Equal("request 0"))
		}
		return taken
	}

	It("refuses a send, and goes on once it has room", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Depths(10, 512))
		for range 2 {
			var messages []traffic.Message
			// With no receive, none ends.
			taken := fill("send queue", link.Sender.Granted().GetMaxSendWr(), func() *harness.Pending {
				messages = append(messages, link.Request(traffic.SendImm, 0))
				return link.Queue(wire.On(link.Sender.Handle, traffic.Chain(messages[len(messages)-1])))
			})
			if taken < 0 || !link.Carried("the sends of a full queue", messages[:taken],
				link.PostFor(messages[:taken])) {
				return
			}
		}
	})

	It("refuses a receive, and goes on once it has room", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Depths(512, 10))
		for range 2 {
			var receives []*wire.RecvRequest
			taken := fill("receive queue", link.Receiver.Granted().GetMaxRecvWr(), func() *harness.Pending {
				receives = append(receives, link.Receiver.Receive())
				return link.Queue(wire.On(link.Receiver.Handle, &wire.PostRecv{Requests: receives[len(receives)-1:]}))
			})
			if taken < 0 || !link.Carried("messages into a full receive queue",
				link.Send(traffic.Times(taken, func() traffic.Message { return link.Message(0) })...),
				receives[:taken]) {
				return
			}
		}
	})

	It("stops a chain at the first request that has no room", harness.ByDriver, func() {
		harness.Stated(lab, lab.Profile().QpFull)
		link := host.Pair(traffic.RC, traffic.Depths(10, 512))
		granted := int(link.Sender.Granted().GetMaxSendWr())
		messages := traffic.Times(4*granted+4, func() traffic.Message { return link.Request(traffic.SendImm, 0) })
		result := link.Try(link.Sender.Handle, traffic.Chain(messages...))
		if !lab.Vendor("a chain that is too long is refused", result.Failed()).To(BeTrue()) {
			return
		}
		if taken := int(result.GetBadWr()); !lab.Extended() {
			lab.Require("bad_wr is within what was granted", taken < granted).To(BeFalse())
			link.Carried("the sends before the one with no room", messages[:taken], link.PostFor(messages[:taken]))
		}
		link.Carry("a request after a chain that was too long", link.Message(traffic.Payload))
	})

	It("gives back the places of unsignalled sends with the next completion", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Depths(10, 1))
		for range 3 {
			messages := traffic.Times(int(link.Sender.Granted().GetMaxSendWr()), func() traffic.Message {
				return link.Request(traffic.Write, 8).Unsignalled()
			})
			messages[len(messages)-1].Signaled = true
			link.Carry("a whole queue with one signalled request", messages...)
		}
	})
})

package send

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// widths are how many entries a QP is asked for. They lie on both sides of what fits into a request itself.
var widths = []uint32{1, 2, 3, 6, 16}

func asLists(post *wire.PostSend) { post.AsLists = true }

var _ = rules.Add(harness.Rule{
	ID: "SEND-2",
	Statement: "The entries of a list are used one after another, however many there are up to the number granted. " +
		"An empty entry adds nothing, and so does an empty list.",
	Source: "ibv_post_send(3), ibv_post_recv(3) and ibv_wr_post(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// most leaves out the entries that only a send or a write may have.
	most := func(link *traffic.Link, opcode wire.Opcode) uint32 {
		if opcode == traffic.Read {
			return min(link.Sender.Granted().GetMaxSendSge(), lab.Device().GetLimits().GetMaxSgeRd())
		}
		return link.Sender.Granted().GetMaxSendSge()
	}

	traffic.Over(traffic.All, "gathers from each number of entries", harness.ByDriver, func(transport wire.QpType) {
		for _, width := range []uint32{2, 7} {
			link := host.Pair(transport, traffic.Entries(width))
			var messages []traffic.Message
			for _, opcode := range link.Movers() {
				for count := range most(link, opcode) + 1 {
					messages = append(messages, link.Gathering(opcode, traffic.Uneven(count)...))
				}
			}
			if !link.CarryAll("lists of each length", 32, messages...) {
				return
			}
		}
	})

	traffic.Over(traffic.All, "passes over empty gather entries", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport, traffic.Entries(5))
		var lone, messages []traffic.Message
		for _, opcode := range link.Movers() {
			// ibv_wr_* has a setter for one entry, and another for a list.
			lone = append(lone, link.Gathering(opcode, 0), link.Gathering(opcode, 9))
			for _, lengths := range [][]uint32{{0}, {0, 0}, {0, 9}, {9, 0}, {9, 0, 5}, {0, 0, 9}, {0, 3, 0, 4, 5},
				{3, 4, 5, 0, 0}} {
				if uint32(len(lengths)) <= most(link, opcode) {
					messages = append(messages, link.Gathering(opcode, lengths...))
				}
			}
		}
		if link.Carry("lone entries that are empty", lone...) {
			link.CarryAs("lists with empty entries", asLists, messages...)
		}
	})

	scatters := func(check string, link *traffic.Link, shapes [][]uint32) bool {
		for range traffic.QueueDepth/len(shapes) + 2 {
			var messages []traffic.Message
			var receives []*wire.RecvRequest
			for i, lengths := range shapes {
				// A device may give a short message another way, such as in its completion.
				messages = append(messages, link.Message([]uint32{150, 24, 60}[i%3]))
				receives = append(receives, &wire.RecvRequest{Id: lab.Rand().Uint64(),
					Scatter: link.Receiver.Apart(lengths...)})
			}
			link.Receiver.PostThese(receives...)
			if !link.Carried(check, link.Send(messages...), receives) {
				return false
			}
			shapes = append(shapes[1:], shapes[0])
		}
		return true
	}

	traffic.Over(traffic.All, "scatters over each number of entries", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport, traffic.Entries(6))
		var shapes [][]uint32
		// A longer list comes first, whose entries a shorter one in its place must not keep.
		for count := link.Receiver.Granted().GetMaxRecvSge(); count > 0; count-- {
			shapes = append(shapes, append(traffic.Uneven(count-1), 200))
		}
		if scatters("messages into lists", link, shapes) {
			scatters("messages into lists with empty entries", link,
				[][]uint32{{0, 200}, {100, 0, 100}, {200, 0}, {0, 0, 39, 2, 159}})
		}
	})

	It("passes over the empty entries of a receive in an SRQ", harness.ByDriver, traffic.NeedsSRQ, func() {
		link := host.NewSRQOf(traffic.Depth, 3).Connect(traffic.RC)
		// An empty entry points into a buffer that must stay as it is.
		spare := link.Receiver.Buffer(200)
		scatter := link.Receiver.Apart(100, 0, 100)
		scatter[1] = &wire.Span{Mr: spare.GetMr(), Offset: spare.GetOffset()}
		receives := link.Receiver.Inbox.PostThese(&wire.RecvRequest{Id: 1, Scatter: scatter})
		if link.Carried("a message into an SRQ's list with an empty entry", link.Send(link.Message(150)), receives) {
			link.Contains("bytes at an empty entry", 0, spare)
		}
	})

	It("takes an empty message in a receive that has no entry", harness.ByDriver, func() {
		link := host.Pair(traffic.RC)
		receives := link.Receiver.PostThese(link.Receiver.Receive(), link.Receiver.Receive())
		link.Carried("messages into empty receives",
			link.Send(link.Message(0), link.Request(traffic.WriteImm, traffic.Payload)), receives)
	})

	It("checks no key for a write or a read of no bytes", harness.ByDevice, func() {
		link := host.Pair(traffic.RC)
		messages := link.Requests(0, traffic.Write, traffic.Read, traffic.WriteImm)
		for _, m := range messages {
			m.Remote = nil
		}
		link.Carry("empty requests with no key", messages...)
	})

	It("keeps lists apart that have atomics between them", harness.ByDriver, traffic.NeedsAtomics, func() {
		link := host.Pair(traffic.RC, traffic.Entries(5))
		link.Receiver.Need(wire.FeatureAtomics)
		var messages []traffic.Message
		for count := range uint32(6) {
			messages = append(messages, link.Gathering(traffic.Write, traffic.Uneven(count)...),
				link.Request([]wire.Opcode{traffic.Add, traffic.Swap}[count%2], 8))
		}
		if link.Carry("lists and atomics in turn", messages...) {
			link.CarryAs("atomics that are given as lists", asLists, link.Requests(8, traffic.Add, traffic.Swap)...)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SEND-3",
	Statement: "Inline data of each length up to the one granted arrives whole, from one buffer or from a list. It " +
		"is copied during the post, and no key is checked. More is refused, or arrives whole too.",
	Source: "ibv_post_send(3), ibv_wr_post(3) and ibv_create_qp(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	opcodeFor := func(link *traffic.Link, turn uint32) wire.Opcode {
		opcodes := slices.DeleteFunc(link.Movers(), func(opcode wire.Opcode) bool { return opcode == traffic.Read })
		return opcodes[int(turn)%len(opcodes)]
	}

	traffic.Over(traffic.All, "carries each length", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport, traffic.Inline(60), traffic.Entries(8))
		granted := link.Sender.Granted().GetMaxInlineData()
		lab.Require("inline bytes granted for 60", granted).To(BeNumerically(">=", 60))
		messages := []traffic.Message{link.Gathering(traffic.Send, 0).Inlined()}
		for length := range granted + 1 {
			if length <= 68 || length+2 >= granted {
				messages = append(messages, link.Request(opcodeFor(link, length), length).Inlined())
			}
		}
		link.CarryAll("inline data of each length", 16, messages...)
	})

	traffic.Over(traffic.All, "joins a list wherever it is cut", harness.ByDriver, func(transport wire.QpType) {
		link := host.Pair(transport, traffic.Inline(60), traffic.Entries(8))
		granted := link.Sender.Granted().GetMaxInlineData()
		var messages []traffic.Message
		for i, total := range []uint32{7, 8, 9, 24, 32, 33, 48, granted - 1, granted} {
			total = min(total, granted)
			for _, lengths := range [][]uint32{
				{total}, {1, total - 1}, {total / 2, total - total/2}, {total - 1, 1}, {0, 3, 0, total - 5, 2, 0},
			} {
				messages = append(messages, link.Gathering(opcodeFor(link, uint32(i)), lengths...).Inlined())
			}
		}
		for chunk := range slices.Chunk(messages, 15) {
			if !link.CarryAs("inline data from a list", asLists, chunk...) {
				return
			}
		}
	})

	for _, asked := range []uint32{1, 33, 100, 256, 500} {
		It(fmt.Sprintf("carries all that it grants for %d bytes and one entry", asked), harness.ByDriver, func() {
			for _, transport := range []wire.QpType{traffic.RC, traffic.UD} {
				link := host.Pair(transport, traffic.Inline(asked))
				granted := link.Sender.Granted().GetMaxInlineData()
				lab.Require("fewer inline bytes are granted than were asked for", granted < asked).To(BeFalse())
				link.Carry("inline data of the granted length",
					link.Request(opcodeFor(link, 0), min(granted, lab.Device().GetMtu())).Inlined())
			}
		})
	}

	It("has copied the data when the post returns, and checks no key", harness.ByDriver, func() {
		link := host.Pair(traffic.RC, traffic.Inline(48), traffic.Entries(4))
		// With no receive, they stay in the queue.
		messages := []traffic.Message{link.Message(8).Inlined(),
			link.Message(min(48, link.Sender.Granted().GetMaxInlineData())).Inlined()}
		for _, m := range messages {
			m.Gather[0].KeyFlip = 0x5a5a
			link.Send(m)
			link.Must(0, &wire.Fill{Span: m.Gather[0]})
		}
		link.Carried("inline data whose buffer is reused", messages, link.PostFor(messages))
	})

	It("needs only the setter, and no flag", harness.ByDriver, harness.OnlyExtended, func() {
		link := host.Pair(traffic.RC, traffic.Inline(32))
		link.CarryAs("inline data with no flag", func(post *wire.PostSend) { post.FlagsInline = false },
			link.Request(traffic.Write, 24).Inlined())
	})

	traffic.Over(traffic.All, "refuses one byte more than it granted, or carries it", harness.ByDriver,
		func(transport wire.QpType) {
			harness.Stated(lab, lab.Profile().QpRequestTooLarge)
			link := host.Pair(transport, traffic.Inline(60), traffic.Entries(2))
			granted := link.Sender.Granted().GetMaxInlineData()
			for _, lengths := range [][]uint32{{granted + 1}, {granted, 1}} {
				over := []traffic.Message{link.Gathering(traffic.Send, lengths...).Inlined()}
				if link.Try(link.Sender.Handle, traffic.Chain(over...)).Failed() {
					continue
				}
				// An unreliable message may have been dropped, so one that has a receive is judged.
				link.Sender.Completions(1)
				link = host.Pair(transport, traffic.Inline(60), traffic.Entries(2))
				if !link.Carry("more inline data than was granted",
					link.Gathering(traffic.Send, lengths...).Inlined()) {
					return
				}
			}
			link.Carry("a request after too much inline data", link.Message(traffic.Payload))
		})
})

package send

import (
	"encoding/binary"
	"math"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "SEND-1",
	Statement: "Each opcode that a transport has moves its bytes, whatever their number, and completes at both ends " +
		"with its id, opcode, QP and length.",
	Source: "ibv_post_send(3), ibv_wr_post(3) and ibv_poll_cq(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	traffic.Over(traffic.All, "moves each length around a packet's", harness.ByDevice, func(transport wire.QpType) {
		link, mtu := host.Pair(transport), lab.Device().GetMtu()
		lengths := []uint32{0, 1, 3, mtu - 1, mtu}
		if transport != traffic.UD {
			lengths = append(lengths, mtu+1, 2*mtu)
		}
		for _, opcode := range link.Movers() {
			link.Carry(opcode.String()+" of each length", lists.Map(lengths, func(length uint32) traffic.Message {
				return link.Request(opcode, length)
			})...)
		}
	})

	It("cuts messages at each path MTU", harness.ByDevice, func() {
		for mtu := uint32(256); mtu <= lab.Device().GetMtu(); mtu *= 2 {
			path := lab.Path(traffic.RC)
			// The last packets have PSNs that have wrapped.
			path.MTU, path.PSN = mtu, ops.PSNs-4
			link := host.PairOn(path)
			link.Carry("requests of several packets", link.Requests(2*mtu+1, link.Movers()...)...)
		}
	})

	It("gives each atomic its operands", harness.ByDevice, traffic.NeedsAtomics, func() {
		// Each reads the same in either byte order, and no sum has a carry.
		const first, second, third = 0x0102030404030201, 0x1020304040302010, 0x0506070808070605
		link := host.Pair(traffic.RC)
		link.Receiver.Need(wire.FeatureAtomics)
		word := link.Receiver.Buffer(8)
		read := func(span *wire.Span) uint64 {
			return binary.NativeEndian.Uint64(link.Must(0, &wire.Read{Span: span}).Result().GetData())
		}
		for _, step := range []struct {
			what                        string
			opcode                      wire.Opcode
			compareOrAdd, swap, was, is uint64
		}{
			{"an add", traffic.Add, first, third, 0, first},
			{"another add", traffic.Add, second, third, first, first + second},
			{"a swap that does not match", traffic.Swap, first, third, first + second, first + second},
			{"a swap that matches", traffic.Swap, first + second, third, first + second, third},
		} {
			atomic := link.Message(8)
			atomic.Opcode, atomic.Remote, atomic.CompareOrAdd, atomic.Swap = step.opcode, word, step.compareOrAdd,
				step.swap
			link.Completes(atomic)
			lab.Require("the value that "+step.what+" returns", read(atomic.Gather[0])).To(Equal(step.was))
			lab.Require("the word after "+step.what, read(word)).To(Equal(step.is))
		}
	})

	It("has as many reads outstanding as it was told", harness.ByDevice, func() {
		path := lab.Path(traffic.RC)
		path.Reads = min(4, lab.Device().GetLimits().GetMaxQpInitRdAtom(),
			host.Responder().Device().GetLimits().GetMaxQpRdAtom())
		link := host.PairOn(path)
		link.Carry("more reads than may be outstanding", traffic.Times(12, func() traffic.Message {
			return link.Request(traffic.Read, lab.Device().GetMtu()+1)
		})...)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SEND-7",
	Statement: "An immediate arrives as it was given, in network byte order, and only a request that has one sets " +
		"the flag.",
	Source: "ibv_post_send(3) and ibv_poll_cq(3)",
}, func(lab *harness.Lab) {
	traffic.Over(traffic.All, "delivers each value, with and without a payload", harness.ByDriver,
		func(transport wire.QpType) {
			link := traffic.Open(lab).Pair(transport)
			var messages []traffic.Message
			for i, value := range []uint32{0, math.MaxUint32, 0x01020304, 0x80000001} {
				for _, opcode := range link.Movers() {
					m := link.Request(opcode, uint32(i%2)*traffic.Payload)
					m.Immediate, messages = value, append(messages, m)
				}
			}
			link.Carry("requests with and without an immediate", messages...)
		})
})

var _ = rules.Add(harness.Rule{
	ID: "SEND-8",
	Statement: "A send with invalidate ends the receiver's key before its receive completes, and the completion " +
		"names that key. A key that cannot be invalidated fails the receive, and stays valid.",
	Source: "ibv_wr_post(3), ibv_poll_cq(3) and InfiniBand Architecture 9.4.1.1",
	Needs:  []string{wire.FeatureWindows, wire.FeatureWindowsType2},
}, func(lab *harness.Lab) {
	const invalidating = wire.Opcode_SEND_WITH_INV
	open := func(type2 bool) *traffic.Window {
		link := traffic.Open(lab).Pair(traffic.RC, traffic.Opcodes(lab, wire.Opcode_BIND_MW, invalidating))
		window := link.NewWindow(type2)
		if !window.Bind(link.Bindable(2*traffic.Payload, traffic.ForWindows), wire.Access_REMOTE_WRITE) {
			return nil
		}
		return window
	}

	for packets, text := range []string{"no payload", "one packet", "several packets"} {
		It("ends the key with "+text, harness.ByDevice, func() {
			w := open(true)
			if w == nil || !w.Carry("a write before", w.Through(traffic.Write, 0, traffic.Payload)) {
				return
			}
			m := w.Invalidation(invalidating, uint32(packets)*lab.Device().GetMtu())
			receives := w.PostFor([]traffic.Message{m})
			if !lab.Require("a send with invalidate", w.Sender.Fate(m)).To(Equal(traffic.Success)) {
				return
			}
			received := w.Receiver.Completions(1)
			w.Succeeded("its receive", 1, received)
			w.Landed([]traffic.Message{m}, receives, received)
			if lab.Require("the completion has the flag", received[0].InvalidatedKey != nil).To(BeTrue()) {
				lab.Require("the completion names the key", received[0].GetInvalidatedKey() == w.Key()).To(BeTrue())
			}
			w.Denies("a write after", w.Through(traffic.Write, traffic.Payload, traffic.Payload),
				wire.Status_REM_ACCESS_ERR)
		})
	}

	It("leaves a window of type 1 as it is", harness.ByDevice, func() {
		w := open(false)
		if w == nil {
			return
		}
		m := w.Invalidation(invalidating, traffic.Payload)
		w.PostFor([]traffic.Message{m})
		w.Send(m)
		lab.Require("the receive of a send that names such a key", w.Receiver.Next()).
			To(Not(BeElementOf(traffic.Success, traffic.Lost)))
		w.Link = w.Pair(traffic.RC)
		w.Carry("a write through the window", w.Through(traffic.Write, 0, traffic.Payload))
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SEND-15",
	Statement: "An XRC request takes a receive of the SRQ that it names, and completes on that SRQ's CQ.",
	Source:    "ibv_create_srq_ex(3), ibv_wr_post(3) and annex A14 of InfiniBand Architecture",
	Needs:     []string{wire.FeatureXRC},
}, func(lab *harness.Lab) {
	// connect returns a link for each SRQ. All ends are in one process, since no op names the SRQ of another.
	connect := func(srqs int, shapes ...traffic.Shape) []*traffic.Link {
		host := traffic.Open(lab)
		domain := host.Create(&wire.OpenXrcd{Context: host.Context})
		sender := host.NewShaped(wire.QpType_XRC_SEND,
			append(shapes, func(create *wire.CreateQp) { create.Cap.MaxRecvSge = 0 })...)
		target := host.NewQP(&wire.CreateQp{Type: wire.QpType_XRC_RECV, Xrcd: domain})
		path := lab.Path(wire.QpType_XRC_RECV)
		host.MustAll(path.Connect(target.Handle, sender.Handle)...)
		path.Type = wire.QpType_XRC_SEND
		host.MustAll(path.Connect(sender.Handle, target.Handle)...)
		return traffic.Times(srqs, func() *traffic.Link {
			target.CQ = host.NewCQ(0)
			target.Inbox = host.NewSRQWith(&wire.CreateSrq{Attr: traffic.Attr(traffic.QueueDepth),
				Type: wire.SrqType_XRC.Enum(), Xrcd: domain, Cq: target.CQ}).RecvQueue
			return &traffic.Link{Host: host, Sender: sender, Receiver: target, Path: path}
		})
	}

	It("carries each opcode to each of several SRQs", harness.ByDevice, func() {
		links := connect(3)
		for _, link := range append(links, links[0]) {
			messages := link.Requests(lab.Device().GetMtu()+1, link.Movers()...)
			if lab.Device().Advertises(wire.FeatureAtomics) {
				messages = append(messages, link.Requests(8, traffic.Add, traffic.Swap)...)
			}
			link.Carry("requests over XRC", messages...)
		}
	})

	It("carries lists and inline data round its queue", harness.ByDriver, func() {
		link := connect(1, traffic.Entries(4), traffic.Inline(64))[0]
		link.CarryAll("lists and inline data over XRC", 16, laps(link, 2)...)
	})
})

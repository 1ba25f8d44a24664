package dca

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "DCA-11",
	Statement: "If an attach fails for any reason, RLIMIT_MEMLOCK included, the post returns ENOMEM, of either sign. " +
		"bad_wr is the first request, nothing is queued, and the QP's state does not change.",
	Source: "implementation: hns_roce_attach_dca_mem; bad_wr is from ibv_post_send(3)",
}, func(lab *harness.Lab) {
	harmless := func(p pool, qp traffic.QP, result *wire.Result) {
		p.RefusedWith(wire.Errno_ENOMEM.Enum(), "a post that cannot attach", result)
		if !lab.Extended() {
			lab.Require("bad_wr", traffic.BadRequest(result)).To(Equal("request 0"))
		}
		lab.Require("the QP's state", qp.State()).To(Equal(wire.QpState_RTS))
		lab.Require("the QP's buffer", p.buffer(qp)).To(Equal(detached))
	}
	// recovers requires that the next post works, and is all that the QP ever sends.
	recovers := func(p pool, link *traffic.Link, refused []traffic.Message) {
		p.carries(link)
		link.Sender.CompletesNothing("completions of refused requests")
		for _, message := range refused {
			p.Contains("bytes written by a refused request", 0, message.Remote)
		}
	}

	It("refuses a chain of sends when the pool is full", harness.ByDriver, func() {
		p := holding(lab, 1)
		holder, link := p.loop(), p.loop()
		hold(holder)
		refused := link.Writes(3)
		harmless(p, link.Sender, tryPost(link, refused...))
		reset(holder)
		recovers(p, link, refused)
	})

	It("refuses a chain of receives when the pool is full", harness.ByDriver, func() {
		p := holding(lab, 1)
		holder, link := p.loop(), p.receiving(short, withRQ)
		hold(holder)
		harmless(p, link.Receiver, link.Receiver.TryPost(p.Receives(3)...))
		reset(holder)
		link.DeliversN(2)
	})

	cannotGrow := func(shortage func(pool) *wire.Shortage) {
		b := bufferBytes(lab)
		// There is room for one chunk, so one that was counted and not added would show.
		p := openSized(lab, b, 2*b, unset)
		link := p.loop()
		refused, grown := link.Writes(2), p.watch()
		harmless(p, link.Sender, p.TryShortOf(shortage(p), link.Sender.Handle, traffic.Chain(refused...)))
		lab.Require("bytes pinned by the refused post", grown()).To(BeZero())
		recovers(p, link, refused)
	}

	DescribeTable("refuses a send, and pins nothing, when the pool cannot grow for", harness.ByDriver, cannotGrow,
		Entry("RLIMIT_MEMLOCK", func(p pool) *wire.Shortage {
			limit := uint64(p.Pinned() + pages(lab, 1))
			return &wire.Shortage{Of: &wire.Shortage_LockableBytes{LockableBytes: limit}}
		}),
		Entry("a failed malloc", func(pool) *wire.Shortage { return &wire.Shortage{Of: &wire.Shortage_Mallocs{}} }),
	)

	DescribeTable("gives the pages back when the device refuses them, on", harness.ByDriver, func(prime *uint32) {
		b := bufferBytes(lab)
		s := settings(b, 2*b, unset)
		s.PrimeQps = prime
		p := openWith(lab, s)
		link := p.loop()
		refused := link.Writes(2)
		var result *wire.Result
		command := lab.SoftDevice().Refusing(&wire.Refusal{Action: wire.Command_REMAP}, func() {
			result = tryPost(link, refused...)
		})
		lab.Require("the device is told of a new buffer", command != nil).To(BeTrue())
		harmless(p, link.Sender, result)
		recovers(p, link, refused)
	},
		Entry("a prime QP", new(uint32(1))), Entry("any other QP", nil),
	)
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-12",
	Statement: "A post that finds the pool full neither waits nor takes an idle QP's buffer. Repeating it succeeds " +
		"once B is free.",
	Source: "implementation: hns_roce_attach_dca_mem",
}, func(lab *harness.Lab) {
	var p pool
	var holder, link *traffic.Link
	BeforeEach(func() {
		p = holding(lab, 1)
		holder, link = p.loop(), p.loop()
	})

	It("returns at once, and leaves a QP its buffer whose work is done but not polled", harness.ByDriver, func() {
		write := hold(holder)
		p.Sleep(lab.Quiet())
		// The quickest of several, since the target may stand still during any one.
		quickest := time.Hour
		for range 3 {
			result := findsPoolFull(link, link.Write())
			quickest = min(quickest, time.Duration(result.GetEndNs()-result.GetStartNs()))
		}
		lab.Vendor("a refused post returns within half a second", quickest < ageingTime/2).To(BeTrue())
		lab.Vendor("the holder's buffer", p.buffer(holder.Sender)).To(Equal(attached))
		holder.Transferred(write...)
	})

	It("does not hurry a release that is pending", harness.ByDriver, func() {
		write := link.Write()
		asked := drain(holder)
		result := tryPost(link, write)
		if time.Duration(result.GetEndNs()-asked) >= earliestRelease && !result.Failed() {
			lab.Skip("the target was too slow to post before the release")
		}
		lab.Vendor("the post's error", result.Cause()).To(Equal(wire.Errno_ENOMEM))
	})

	It("takes the same request on a prime QP, whose posts do not go through the driver", harness.ByDriver, func() {
		s := roomFor(lab, 1)
		s.PrimeQps = new(uint32(1))
		p := openWith(lab, s)
		holder, link := p.loop(), p.loop()
		hold(holder)
		write := link.Write()
		for range 2 {
			findsPoolFull(link, write)
		}
		reset(holder)
		link.Transfers(write)
	})

	DescribeTable("takes the same request once the holder", harness.ByDriver, func(free func([]traffic.Message)) {
		held, write := hold(holder), link.Write()
		for range 2 {
			findsPoolFull(link, write)
		}
		free(held)
		link.Transfers(write)
	},
		Entry("has been destroyed", func([]traffic.Message) { p.Destroys(holder.Sender.Handle) }),
		Entry("has gone idle", func(held []traffic.Message) {
			holder.Transferred(held...)
			p.released(holder)
		}),
	)
})

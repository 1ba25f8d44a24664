package dca

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var shrinking = harness.Rule{
	ID: "DCA-20",
	Statement: "The pool shrinks when its free size exceeds min. It also needs min below max. " +
		"Only wholly free chunks go, one at a time, so the free size can end below min.",
	Source: "hnsdv_open_device(3); the details are implementation: shrink_dca_mem",
	Specs: func(lab *harness.Lab) {
		var b int64
		BeforeEach(func() { b = bufferBytes(lab) })

		// keptOf returns what is still pinned after so many QPs have had buffers and gone idle.
		keptOf := func(qps int, s *wire.DcaPool) int64 {
			GinkgoHelper()
			p := open(lab, s)
			links := p.loops(qps)
			grown := p.watch()
			work(links...)
			p.released(links...)
			p.pollOnce()
			return grown()
		}

		It("gives everything up with a min of 0", harness.ByDriver, func() {
			lab.Require("bytes kept", keptOf(5, settings(b, unset, 0))).To(BeZero())
		})

		It("keeps min, and no more", harness.ByDriver, func() {
			lab.Require("bytes kept", keptOf(5, settings(b, unset, 2*b))).To(Equal(2 * b))
		})

		It("ends below min when the last chunk to go is larger than the excess", harness.ByDriver, func() {
			lab.Vendor("bytes kept", keptOf(1, settings(pages(lab, 1), unset, pages(lab, 1)))).To(BeZero())
		})

		It("keeps everything when min is not below max", harness.ByDriver, func() {
			lab.Vendor("bytes kept", keptOf(3, settings(b, 4*b, 4*b))).To(Equal(3 * b))
		})

		It("counts only free pages against min", harness.ByDriver, func() {
			p := open(lab, settings(b, unset, 2*b))
			links := p.loops(5)
			grown := p.watch()
			hold(links...)
			reset(links[:2]...)
			lab.Require("the pool's size with min free", grown()).To(Equal(5 * b))
			reset(links[2])
			lab.Require("the pool's size after one more was freed", grown()).To(Equal(4 * b))
		})

		DescribeTable("keeps a chunk of which a QP still uses", harness.ByDriver, func(user int) {
			p := open(lab, settings(3*b, unset, 0))
			links := []*traffic.Link{p.link(p.request()), p.link(p.request()), p.link(p.request())}
			grown, stalled := p.watch(), make([][]traffic.Message, len(links))
			for i, link := range links {
				stalled[i] = link.Send(link.Messages(6)...)
			}
			reset(slices.Delete(slices.Clone(links), user, user+1)...)
			lab.Require("the pool's size", grown()).To(Equal(3 * b))
			links[user].Feeds(stalled[user])
		},
			Entry("the start", 0), Entry("the middle", 1), Entry("the end", 2),
		)
	},
}

var shrinkPoints = harness.Rule{
	ID: "DCA-21",
	Statement: "The pool shrinks only inside a poll, an empty one too, a modify or a destroy. " +
		"While it may shrink and is not empty, each poll costs a system call.",
	Source: "implementation: the library's poll, modify and destroy",
	Specs: func(lab *harness.Lab) {
		DescribeTable("keeps free chunks through time, queries and posts, and drops them at", harness.ByDriver, func(call func(pool, traffic.QP)) {
			b := bufferBytes(lab)
			p := open(lab, settings(b, unset, 0))
			links, spare := p.loops(3), p.NewQP(p.request())
			grown := p.watch()
			writes, began := hold(links...), p.now()
			finish(links, writes)
			if time.Duration(p.now()-began) >= earliestRelease {
				lab.Skip("the target was so slow that a buffer may have aged while the others were polled")
			}
			p.released(links...)
			links[0].Sender.State()
			hold(links[0])
			lab.Vendor("the pool's size before the call", grown()).To(Equal(3 * b))
			call(p, spare)
			lab.Vendor("the pool's size after the call", grown()).To(Equal(b))
		},
			Entry("an empty poll", func(p pool, _ traffic.QP) { p.pollOnce() }),
			Entry("a modify", func(_ pool, spare traffic.QP) { spare.Loop() }),
			Entry("a destroy", func(p pool, spare traffic.QP) { p.Destroys(spare.Handle) }),
		)

		It("makes a system call in each poll only while it may shrink and has a chunk", harness.ByDriver, func() {
			shrinks, keeps := open(lab, settings(unset, unset, 0)), open(lab, &wire.DcaPool{})
			lab.Vendor("calls in a poll with an empty pool", shrinks.pollOnce().GetIoctls()).To(BeZero())
			hold(shrinks.loop(), keeps.loop())
			lab.Vendor("calls in a poll with a pool that may shrink", shrinks.pollOnce().GetIoctls()).
				To(BeNumerically(">", 0))
			lab.Vendor("calls in a poll with a pool that may not", keeps.pollOnce().GetIoctls()).To(BeZero())
		})
	},
}

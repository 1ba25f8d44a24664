package dca

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// firstGrowth returns how much a new pool pins for its first buffer.
func firstGrowth(lab *harness.Lab, unit int64) int64 {
	p := openSized(lab, unit, unset, unset)
	link, grown := p.loop(), p.watch()
	link.Works()
	return grown()
}

var _ = rules.Add(harness.Rule{
	ID:        "DCA-4",
	Statement: "The unit is rounded up to whole pages, and is 16 pages by default.",
	Source:    "implementation: set_dca_pool_param",
}, func(lab *harness.Lab) {
	BeforeEach(func() { bufferBytes(lab) })

	It("grows by 16 pages by default", harness.ByDriver, func() {
		lab.Vendor("bytes pinned by the first post", firstGrowth(lab, unset)).To(Equal(pages(lab, 16)))
	})

	It("takes a unit of whole pages as it is", harness.ByDriver, func() {
		lab.Vendor("bytes pinned by the first post", firstGrowth(lab, pages(lab, 7))).To(Equal(pages(lab, 7)))
	})

	It("rounds any other unit up", harness.ByDriver, func() {
		lab.Vendor("bytes pinned for a unit just over five pages", firstGrowth(lab, pages(lab, 5)+1)).
			To(Equal(pages(lab, 6)))
		lab.Vendor("bytes pinned for a unit of one byte", firstGrowth(lab, 1)).To(Equal(pages(lab, 4)))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-5",
	Statement: "Max and min are rounded up to a multiple of the unit. With no max the pool is unlimited, and with no " +
		"min it never shrinks. A max of 0 forbids all growth.",
	Source: "implementation: set_dca_pool_param",
}, func(lab *harness.Lab) {
	It("rounds max up", harness.ByDriver, func() {
		b := bufferBytes(lab)
		lab.Vendor("QPs that get a buffer", admitted(openSized(lab, 3*b, 3*b+1, unset).loops(8))).To(Equal(6))
	})

	It("rounds min up", harness.ByDriver, func() {
		b := bufferBytes(lab)
		p := openSized(lab, b, unset, b+1)
		links, grown := p.loops(4), p.watch()
		hold(links...)
		reset(links...)
		lab.Vendor("bytes kept", grown()).To(Equal(2 * b))
	})

	It("grows without limit when there is no max", harness.ByDriver, func() {
		links := open(lab).loops(80)
		finish(links, hold(links...))
	})

	It("never shrinks when there is no min", harness.ByDriver, func() {
		p := open(lab)
		links, grown := p.loops(9), p.watch()
		hold(links...)
		most := grown()
		reset(links...)
		p.pollOnce()
		lab.Vendor("bytes given up", most-grown()).To(BeZero())
	})

	It("never grows with a max of 0", harness.ByDriver, func() {
		p := openSized(lab, unset, 0, unset)
		link, grown := p.loop(), p.watch()
		lab.Vendor("the post's error", tryPost(link, link.Write()).Cause()).To(Equal(wire.Errno_ENOMEM))
		lab.Vendor("bytes pinned", grown()).To(BeZero())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-10",
	Statement: "The pool grows on demand while it is below max. It grows only if its size plus B is less than max, " +
		"and by B rounded up to the unit. One thread never takes it past max, though several can.",
	Source: "hnsdv_open_device(3); the details are implementation: add_dca_mem",
}, func(lab *harness.Lab) {
	var b int64
	BeforeEach(func() { b = bufferBytes(lab) })

	It("adds one chunk when, and only when, the free pages run out", harness.ByDriver, func() {
		p := openSized(lab, 2*b, unset, unset)
		links, grown := p.loops(5), p.watch()
		sizes := lists.Map(links, func(link *traffic.Link) int64 {
			hold(link)
			return grown() / b
		})
		lab.Vendor("the pool's size after each post, in buffers", sizes).To(Equal([]int64{2, 2, 4, 4, 6}))
	})

	It("rounds a buffer that is larger than the unit up to whole units", harness.ByDriver, func() {
		lab.Vendor("bytes pinned by the first post", firstGrowth(lab, pages(lab, 3))).To(Equal(pages(lab, 6)))
	})

	It("uses pages that came back before it adds any", harness.ByDriver, func() {
		p := openSized(lab, b, unset, unset)
		links := p.loops(4)
		hold(links[:2]...)
		reset(links[:2]...)
		grown := p.watch()
		work(links[2:]...)
		lab.Require("bytes pinned while enough were free", grown()).To(BeZero())
	})

	It("grows again, up to max, after it has shrunk", harness.ByDriver, func() {
		p := openSized(lab, b, 4*b, 0)
		for range 3 {
			links, grown := p.loops(3), p.watch()
			work(links...)
			reset(links...)
			lab.Require("bytes kept", grown()).To(BeZero())
		}
	})

	It("cannot attach at all when max is one buffer", harness.ByDriver, func() {
		lab.Vendor("QPs that get a buffer", admitted(openSized(lab, b, b, unset).loops(1))).To(BeZero())
	})

	It("stops one unit short of max when the unit is one buffer", harness.ByDriver, func() {
		lab.Vendor("QPs that get a buffer", admitted(openSized(lab, b, 4*b, unset).loops(6))).To(Equal(3))
	})

	It("fills up, and never passes max, with buffers of mixed sizes", harness.ByDriver, func() {
		unit, most := pages(lab, 3), pages(lab, 30)
		p := openSized(lab, unit, most, unset)
		var links []*traffic.Link
		for range 8 {
			links = append(links, p.loop(), p.loop(short), p.loop(withRQ))
		}
		grown := p.watch()
		lab.Require("QPs that get a buffer", admitted(links)).To(BeNumerically("<", len(links)))
		lab.Require("the pool's size", grown()).To(And(BeNumerically("<=", most), BeNumerically(">=", most-2*unit)))
		p.balances(senders(links...)...)
	})

	It("serves many QPs in turn from a pool at its maximum", harness.ByDriver, func() {
		const room = 8
		p := holding(lab, room)
		waiting := p.loops(3 * room)
		all, grown := senders(waiting...), p.watch()
		for len(waiting) > 0 {
			var served, refused []*traffic.Link
			var writes []traffic.Message
			for _, i := range lab.Rand().Perm(len(waiting)) {
				write := waiting[i].Write()
				if tryPost(waiting[i], write).Failed() {
					refused = append(refused, waiting[i])
				} else {
					served, writes = append(served, waiting[i]), append(writes, write)
				}
			}
			lab.Require("QPs served in one turn", len(served)).To(Equal(room))
			lab.Require("the pool's size", grown()).To(BeNumerically("<=", room*b+pages(lab, 1)))
			p.balances(all...)
			finish(served, writes)
			p.released(served...)
			waiting = refused
		}
	})

	It("gives each of several threads a whole buffer or ENOMEM", harness.ByDriver, func() {
		const threads, each, room = 4, 4, 6
		p := openSized(lab, b, (room+1)*b, unset)
		links := p.loops(threads * each)
		writes := lists.Map(links, (*traffic.Link).Write)
		posts := make([]*wire.Op, len(links))
		for i, link := range links {
			posts[i] = wire.On(link.Sender.Handle, traffic.Chain(writes[i]))
		}
		grown := p.watch()
		var tasks []wire.Handle
		for own := range slices.Chunk(posts, each) {
			tasks = append(tasks, p.Start(own...))
		}
		var results []*wire.Result
		for _, task := range tasks {
			results = append(results, p.Finish(task)...)
		}
		lab.Require("the pool's size", grown()).To(BeNumerically("<=", (room+threads)*b))
		p.balances(senders(links...)...)
		for i, result := range results {
			if result.Failed() {
				p.RefusedWith(wire.Errno_ENOMEM.Enum(), "a post to a full pool", result)
			} else {
				links[i].Transferred(writes[i])
			}
		}
	})
})

// keptOf returns what is still pinned after so many QPs have had buffers and gone idle.
func (p pool) keptOf(qps int) int64 {
	links, grown := p.loops(qps), p.watch()
	work(links...)
	p.released(links...)
	p.pollOnce()
	return grown()
}

var _ = rules.Add(harness.Rule{
	ID: "DCA-20",
	Statement: "The pool shrinks when its free size exceeds min. It also needs min below max. Only wholly free " +
		"chunks go, one at a time, so the free size can end below min.",
	Source: "hnsdv_open_device(3); the details are implementation: shrink_dca_mem",
}, func(lab *harness.Lab) {
	var b int64
	BeforeEach(func() { b = bufferBytes(lab) })

	It("gives everything up with a min of 0", harness.ByDriver, func() {
		lab.Require("bytes kept", openSized(lab, b, unset, 0).keptOf(5)).To(BeZero())
	})

	It("keeps min, and no more", harness.ByDriver, func() {
		lab.Require("bytes kept", openSized(lab, b, unset, 2*b).keptOf(5)).To(Equal(2 * b))
	})

	It("ends below min when the last chunk to go is larger than the excess", harness.ByDriver, func() {
		lab.Vendor("bytes kept", openSized(lab, pages(lab, 1), unset, pages(lab, 1)).keptOf(1)).To(BeZero())
	})

	It("keeps everything when min is not below max", harness.ByDriver, func() {
		lab.Vendor("bytes kept", openSized(lab, b, 4*b, 4*b).keptOf(3)).To(Equal(3 * b))
	})

	It("counts only free pages against min", harness.ByDriver, func() {
		p := openSized(lab, b, unset, 2*b)
		links, grown := p.loops(5), p.watch()
		hold(links...)
		reset(links[:2]...)
		lab.Require("the pool's size with min free", grown()).To(Equal(5 * b))
		reset(links[2])
		lab.Require("the pool's size after one more was freed", grown()).To(Equal(4 * b))
	})

	DescribeTable("keeps a chunk of which a QP still uses", harness.ByDriver, func(user int) {
		p := openSized(lab, 3*b, unset, 0)
		links := []*traffic.Link{p.link(), p.link(), p.link()}
		grown := p.watch()
		stalled := lists.Map(links, func(link *traffic.Link) []traffic.Message { return link.SendN(6) })
		reset(slices.Delete(slices.Clone(links), user, user+1)...)
		lab.Require("the pool's size", grown()).To(Equal(3 * b))
		links[user].Feeds(stalled[user])
	},
		Entry("the start", 0), Entry("the middle", 1), Entry("the end", 2),
	)
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-21",
	Statement: "The pool shrinks only inside a poll, an empty one too, a modify or a destroy. While it may shrink " +
		"and is not empty, each poll costs a system call.",
	Source: "implementation: the library's poll, modify and destroy",
}, func(lab *harness.Lab) {
	dropsAt := func(call func(pool, traffic.QP)) {
		b := bufferBytes(lab)
		p := openSized(lab, b, unset, 0)
		links, spare := p.loops(3), p.qp()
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
	}

	DescribeTable("keeps free chunks through time, queries and posts, and drops them at", harness.ByDriver, dropsAt,
		Entry("an empty poll", func(p pool, _ traffic.QP) { p.pollOnce() }),
		Entry("a modify", func(_ pool, spare traffic.QP) { spare.Loop() }),
		Entry("a destroy", func(p pool, spare traffic.QP) { p.Destroys(spare.Handle) }),
	)

	It("makes a system call in each poll only while it may shrink and has a chunk", harness.ByDriver, func() {
		shrinks, keeps := openSized(lab, unset, unset, 0), open(lab)
		lab.Vendor("calls in a poll with an empty pool", shrinks.pollOnce().GetIoctls()).To(BeZero())
		hold(shrinks.loop(), keeps.loop())
		lab.Vendor("calls in a poll with a pool that may shrink", shrinks.pollOnce().GetIoctls()).
			To(BeNumerically(">", 0))
		lab.Vendor("calls in a poll with a pool that may not", keeps.pollOnce().GetIoctls()).To(BeZero())
	})
})

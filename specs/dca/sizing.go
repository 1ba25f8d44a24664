package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

// firstGrowth returns how much a new pool pins for its first buffer.
func firstGrowth(lab *harness.Lab, unit int64) int64 {
	GinkgoHelper()
	p := open(lab, settings(unit, unset, unset))
	link := p.loop()
	grown := p.watch()
	link.Works()
	return grown()
}

var unitSize = harness.Rule{
	ID:        "DCA-4",
	Statement: "The unit is rounded up to whole pages, and is 16 pages by default.",
	Source:    "implementation: set_dca_pool_param",
	Specs: func(lab *harness.Lab) {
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
	},
}

var bounds = harness.Rule{
	ID: "DCA-5",
	Statement: "Max and min are rounded up to a multiple of the unit. With no max the pool is unlimited, and with no " +
		"min it never shrinks. A max of 0 forbids all growth.",
	Source: "implementation: set_dca_pool_param",
	Specs: func(lab *harness.Lab) {
		It("rounds max up", harness.ByDriver, func() {
			b := bufferBytes(lab)
			lab.Vendor("QPs that get a buffer", admitted(open(lab, settings(3*b, 3*b+1, unset)).loops(8))).To(Equal(6))
		})

		It("rounds min up", harness.ByDriver, func() {
			b := bufferBytes(lab)
			p := open(lab, settings(b, unset, b+1))
			links := p.loops(4)
			grown := p.watch()
			hold(links...)
			reset(links...)
			lab.Vendor("bytes kept", grown()).To(Equal(2 * b))
		})

		It("grows without limit when there is no max", harness.ByDriver, func() {
			links := open(lab, &wire.DcaPool{}).loops(80)
			finish(links, hold(links...))
		})

		It("never shrinks when there is no min", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			links := p.loops(9)
			grown := p.watch()
			hold(links...)
			most := grown()
			reset(links...)
			p.pollOnce()
			lab.Vendor("bytes given up", most-grown()).To(BeZero())
		})

		It("never grows with a max of 0", harness.ByDriver, func() {
			p := open(lab, settings(unset, 0, unset))
			link := p.loop()
			grown := p.watch()
			lab.Vendor("the post's error", tryPost(link, link.Write()).Cause()).To(Equal(wire.Errno_ENOMEM))
			lab.Vendor("bytes pinned", grown()).To(BeZero())
		})
	},
}

var growth = harness.Rule{
	ID: "DCA-10",
	Statement: "The pool grows on demand while it is below max. It grows only if its size plus B is less than max, " +
		"and by B rounded up to the unit. " +
		"One thread never takes it past max, though several can.",
	Source: "hnsdv_open_device(3); the details are implementation: add_dca_mem",
	Specs: func(lab *harness.Lab) {
		var b int64
		BeforeEach(func() { b = bufferBytes(lab) })

		It("adds one chunk when, and only when, the free pages run out", harness.ByDriver, func() {
			p := open(lab, settings(2*b, unset, unset))
			links := p.loops(5)
			grown := p.watch()
			var sizes []int64
			for _, link := range links {
				hold(link)
				sizes = append(sizes, grown()/b)
			}
			lab.Vendor("the pool's size after each post, in buffers", sizes).To(Equal([]int64{2, 2, 4, 4, 6}))
		})

		It("rounds a buffer that is larger than the unit up to whole units", harness.ByDriver, func() {
			lab.Vendor("bytes pinned by the first post", firstGrowth(lab, pages(lab, 3))).To(Equal(pages(lab, 6)))
		})

		It("uses pages that came back before it adds any", harness.ByDriver, func() {
			p := open(lab, settings(b, unset, unset))
			links := p.loops(4)
			hold(links[:2]...)
			reset(links[:2]...)
			grown := p.watch()
			work(links[2:]...)
			lab.Require("bytes pinned while enough were free", grown()).To(BeZero())
		})

		It("grows again, up to max, after it has shrunk", harness.ByDriver, func() {
			p := open(lab, settings(b, 4*b, 0))
			for range 3 {
				links := p.loops(3)
				grown := p.watch()
				work(links...)
				reset(links...)
				lab.Require("bytes kept", grown()).To(BeZero())
			}
		})

		It("cannot attach at all when max is one buffer", harness.ByDriver, func() {
			lab.Vendor("QPs that get a buffer", admitted(open(lab, settings(b, b, unset)).loops(1))).To(BeZero())
		})

		It("stops one unit short of max when the unit is one buffer", harness.ByDriver, func() {
			lab.Vendor("QPs that get a buffer", admitted(open(lab, settings(b, 4*b, unset)).loops(6))).To(Equal(3))
		})

		It("fills up, and never passes max, with buffers of mixed sizes", harness.ByDriver, func() {
			unit, most := pages(lab, 3), pages(lab, 30)
			p := open(lab, settings(unit, most, unset))
			var links []*traffic.Link
			for range 8 {
				links = append(links, p.loop(), p.NewQP(short(p.request())).Loop(), p.NewQP(withRQ(p.request())).Loop())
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
					if write := waiting[i].Write(); tryPost(waiting[i], write).Failed() {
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
			p := open(lab, settings(b, (room+1)*b, unset))
			links, writes, tasks := p.loops(threads*each), make([]traffic.Message, threads*each),
				make([]wire.Handle, threads)
			posts := make([]*wire.Op, len(links))
			for i, link := range links {
				writes[i] = link.Write()
				posts[i] = wire.On(link.Sender.Handle, traffic.Chain(writes[i]))
			}
			grown := p.watch()
			for i := range tasks {
				tasks[i] = p.Start(posts[i*each:][:each]...)
			}
			var results []*wire.Result
			for _, task := range tasks {
				results = append(results, p.Finish(task)...)
			}
			lab.Require("the pool's size", grown()).To(BeNumerically("<=", (room+threads)*b))
			p.balances(senders(links...)...)
			for i, result := range results {
				if result.Failed() {
					p.RefusedWith(wire.Errno_ENOMEM, "a post to a full pool", result)
				} else {
					links[i].Transferred(writes[i])
				}
			}
		})
	},
}

package dca

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var ringIndices = harness.Rule{
	ID: "DCA-19",
	Statement: "Ring indices survive a detach, and the next attach may get other pages. Data, order and wr_id " +
		"are unaffected at any position, across a wrap and with extra gather entries.",
	Source:        "implementation: dca_attach_qp_buf, sync_dca_buf_offset",
	LendsDCAPools: true,
	Specs: func(lab *harness.Lab) {
		// moves detaches QPs at several positions, and attaches them in reverse, so that
		// they swap pages. Each then sends past the end of a page or of its ring.
		moves := func(p pool, entries uint32) {
			GinkgoHelper()
			var links []*traffic.Link
			for i := range 4 {
				create := p.request()
				if create.Cap.MaxSendSge = entries; i > 0 {
					create = short(create)
				}
				link := p.link(create)
				depth := int(link.Sender.Granted().GetMaxSendWr())
				advance(link, []int{depth/4 - 2, 1, depth - 2, depth}[i])
				links = append(links, link)
			}
			for range 2 {
				p.released(links...)
				slices.Reverse(links)
				stalled := make([][]traffic.Message, len(links))
				for i, link := range links {
					for n := range uint32(5) {
						stalled[i] = append(stalled[i], link.Message(traffic.Payload).Split(1+(entries+n-1)%entries))
					}
					link.Send(stalled[i]...)
				}
				for i, link := range links {
					link.Feeds(stalled[i])
					lab.Require("completions beyond the requests", traffic.Statuses(link.Sender.Drain())).To(BeEmpty())
				}
			}
		}

		eachKindOfQP("goes on from any ring position on other pages", lab, func(p pool) { moves(p, 1) })

		It("goes on with extra gather entries on other pages", harness.ByDriver, func() {
			moves(open(lab, &wire.DcaPool{}), min(6, lab.Device().GetMaxSge()))
		})

		It("sends from pages that last held another QP's receives", harness.ByDriver, func() {
			p := holding(lab, 1)
			create := short(p.request())
			create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = 2*create.Cap.MaxSendWr, 4
			earlier, link := p.NewQP(create).Loop(), p.link(p.request())
			// A receive's length lies where a send has its flags, so each of its bits is set.
			span := p.Buffer(1<<15 - 1)
			for range earlier.Sender.Granted().GetMaxRecvWr() {
				earlier.Sender.PostThese(&wire.RecvRequest{Scatter: []*wire.Span{span, span, span, span}})
			}
			reset(earlier)
			// These would fit in the request, so a stale inline flag spoils them with no error.
			const length = 16
			var spoilt bool
			for range int(link.Sender.Granted().GetMaxSendWr()) / traffic.QueueDepth {
				writes := make([]traffic.Message, traffic.QueueDepth)
				for i := range writes {
					writes[i] = link.Request(wire.Opcode_RDMA_WRITE, length)
				}
				link.Ended(link.Send(writes...), link.Sender.Completions(len(writes)), wire.Status_SUCCESS)
				var differences []func() uint64
				for _, write := range writes {
					differences = append(differences, p.Differences(write.Seed, write.Remote))
				}
				spoilt = spoilt ||
					slices.ContainsFunc(differences, func(count func() uint64) bool { return count() > 0 })
			}
			lab.Require("writes from such pages carry wrong bytes", spoilt).To(BeFalse())
		})

		It("goes on in a new chunk after the old one was given up", harness.ByDriver, func() {
			p := open(lab, settings(unset, unset, 0))
			link := p.link(p.request())
			for range 2 {
				link.Feeds(link.Send(link.Messages(7)...))
				p.released(link)
				p.pollOnce()
			}
			link.Feeds(link.Send(link.Messages(7)...))
		})
	},
}

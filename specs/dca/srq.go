package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var sharedReceives = harness.Rule{
	ID: "DCA-22",
	Statement: "An SRQ's buffer never comes from the pool, and a receive through an SRQ needs no attach. " +
		"ibv_post_recv on such a QP fails with EINVAL as usual.",
	Source:    "implementation: check_qp_recv",
	Needs:     []string{wire.FeatureSRQ},
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		connect := func(p pool) (*traffic.SRQ, *traffic.Link) {
			srq, create := p.NewSRQ(), p.request()
			create.Srq = srq.Handle
			return srq, p.LinkTo(p.NewQP(create), lab.Path(rc))
		}

		It("receives with a pool that can never grow", harness.ByDriver, func() {
			srq, link := connect(open(lab, settings(unset, 0, unset)))
			link.Delivers(srq.Post(4)...)
		})

		It("stays detached while it receives", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			srq, link := connect(p)
			link.Delivers(srq.Post(4)...)
			lab.Vendor("the receiver's buffer", p.buffer(link.Receiver)).To(Equal(detached))
			other := p.loop()
			hold(other)
			p.balances(link.Receiver, other.Sender)
		})

		It("refuses ibv_post_recv, and attaches nothing for it", harness.ByDriver, func() {
			harness.Stated(lab, lab.Profile().PostRecvWithSrq)
			p := open(lab, &wire.DcaPool{})
			_, link := connect(p)
			p.RefusedAsStated(wire.Errno_EINVAL, "ibv_post_recv on a QP with an SRQ",
				p.Try(link.Receiver.Handle, &wire.PostRecv{Requests: p.Receives(1)}))
			lab.Vendor("the receiver's buffer", p.buffer(link.Receiver)).To(Equal(detached))
		})
	},
}

package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "DCA-1",
	Statement: "A pool belongs to one device context. A QP uses it only if both the context and the QP opted in.",
	Source:    "hns_dca(7)",
}, func(lab *harness.Lab) {
	staysOut := func(p pool, changes ...change) {
		link := p.loop(changes...)
		grown := p.watch()
		link.Works()
		lab.Require("the QP's buffer", p.buffer(link.Sender)).To(Equal(ordinary))
		lab.Require("bytes pinned by a post", grown()).To(BeZero())
	}

	It("lends to a QP when both opted in", harness.ByDriver, func() {
		p := open(lab)
		link := p.loop()
		lab.Require("the QP's buffer", p.buffer(link.Sender)).To(Equal(detached))
		link.Works()
	})

	It("leaves out a QP that did not opt in, even after one that did", harness.ByDriver, func() {
		p := open(lab)
		p.loop()
		staysOut(p, optOut)
	})

	It("leaves out a QP whose context did not opt in, even beside one that did", harness.ByDriver, func() {
		hold(open(lab).loop())
		staysOut(openWith(lab, nil))
	})

	It("does not lend one context's free pages to another", harness.ByDriver, func() {
		rich, poor := open(lab), openSized(lab, unset, 0, unset)
		hold(rich.loop())
		link := poor.loop()
		poor.Refused("a post from a context whose pool is empty for good", tryPost(link, link.Write()))
	})

	It("grows each context's pool for its own QPs", harness.ByDriver, func() {
		first, second := open(lab), open(lab)
		links := []*traffic.Link{first.loop(), second.loop()}
		var writes []traffic.Message
		for _, link := range links {
			grown := first.watch()
			writes = append(writes, hold(link)...)
			lab.Require("bytes pinned by a context's first post", grown()).To(BeNumerically(">", 0))
		}
		first.balances(links[0].Sender)
		second.balances(links[1].Sender)
		finish(links, writes)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-2",
	Statement: "RC and XRC QPs qualify, and UD QPs do not. XRC means XRC_SEND; any other type silently becomes an " +
		"ordinary QP.",
	Source: "the hns RoCE feature manual for openEuler; the second sentence is implementation: " +
		"check_qp_support_dca",
	LendsDCAPools: true,
}, func(lab *harness.Lab) {
	p := traffic.Fresh(lab, open)

	It("carries sends between two RC QPs that both borrow", harness.ByDriver, func() {
		link := p.Join(p.qp(withRQ), p.qp(withRQ), lab.Path(rc))
		lab.Require("the buffers of RC QPs", distinct(p.buffers(link.Sender, link.Receiver))).To(only(detached))
		link.DeliversN(3)
		link.Reversed().DeliversN(3)
	})

	It("lends to an XRC_SEND QP", harness.ByDriver, traffic.NeedsXRC, func() {
		lab.Require("the buffer of an XRC_SEND QP", p.buffer(p.qp(ofType(wire.QpType_XRC_SEND)))).To(Equal(detached))
	})

	It("makes an XRC_RECV QP an ordinary one", harness.ByDriver, traffic.NeedsXRC, func() {
		create := &wire.CreateQp{Type: wire.QpType_XRC_RECV,
			Xrcd: p.Create(&wire.OpenXrcd{Context: p.Context}), Dca: true}
		lab.Vendor("the buffer of an XRC_RECV QP", p.buffer(p.NewQP(create))).To(Equal(ordinary))
	})

	It("makes a UD QP an ordinary one, which carries datagrams", harness.ByDriver, func() {
		const ud = wire.QpType_UD
		link := p.Join(p.qp(withRQ, ofType(ud)), p.qp(withRQ, ofType(ud)), lab.Path(ud))
		link.DeliversN(2)
		lab.Require("the buffers of UD QPs", distinct(p.buffers(link.Sender, link.Receiver))).To(only(ordinary))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-3",
	Statement: "A unit size of 0 gives ordinary QPs, with no error. On a device without DCA the context opens, and a " +
		"create either fails with ENOMEM or gives an ordinary QP.",
	Source: "implementation: init_dca_context; its descendants fall back where it fails",
}, func(lab *harness.Lab) {
	It("gives ordinary QPs for a unit of 0", harness.ByDriver, func() {
		p := openSized(lab, 0, unset, unset)
		link := p.loop()
		lab.Vendor("the QP's buffer", p.buffer(link.Sender)).To(Equal(ordinary))
		link.Works()
	})

	withoutDCA := harness.Without(wire.FeatureDCA)
	It("refuses cleanly or falls back on a device without DCA", harness.ByDriver, withoutDCA, func() {
		p := open(lab)
		create := p.request()
		qp, result := p.TryQP(create)
		if result.Failed() {
			p.RefusedWith(wire.Errno_ENOMEM.Enum(), "create a DCA QP on a device without DCA", result)
			p.Destroys(create.GetSendCq())
		} else {
			lab.Require("the QP's buffer", p.buffer(qp)).To(Equal(ordinary))
			qp.Loop().Works()
		}
		p.bystander.Loop().Works()
	})
})

var _ = rules.Add(harness.Rule{
	ID: "DCA-22",
	Statement: "An SRQ's buffer never comes from the pool, and a receive through an SRQ needs no attach. " +
		"ibv_post_recv on such a QP fails with EINVAL as usual.",
	Source:    "implementation: check_qp_recv",
	Needs:     []string{wire.FeatureSRQ},
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	connect := func(p pool) *traffic.Link { return p.receiving(on(p.NewSRQ())) }

	It("receives with a pool that can never grow", harness.ByDriver, func() {
		connect(openSized(lab, unset, 0, unset)).DeliversN(4)
	})

	It("stays detached while it receives", harness.ByDriver, func() {
		p := open(lab)
		link := connect(p)
		link.DeliversN(4)
		lab.Vendor("the receiver's buffer", p.buffer(link.Receiver)).To(Equal(detached))
		other := p.loop()
		hold(other)
		p.balances(link.Receiver, other.Sender)
	})

	It("refuses ibv_post_recv, and attaches nothing for it", harness.ByDriver, func() {
		harness.Stated(lab, lab.Profile().PostRecvWithSrq)
		p := open(lab)
		link := connect(p)
		p.RefusedAsStated(wire.Errno_EINVAL.Enum(), "ibv_post_recv on a QP with an SRQ",
			link.Receiver.TryPost(p.Receives(1)...))
		lab.Vendor("the receiver's buffer", p.buffer(link.Receiver)).To(Equal(detached))
	})
})

var _ = rules.Add(harness.Rule{
	ID:            "DCA-23",
	Statement:     "A DCA QP has no direct WQE, and its buffer always has pages of 4 KiB.",
	Source:        "implementation: alloc_wqe_buf",
	LendsDCAPools: true,
}, func(lab *harness.Lab) {
	p := traffic.Fresh(lab, open)

	It("writes no request straight to the device", harness.ByDriver, func() {
		link := p.loop()
		link.Works()
		link.Works()
		seen := p.OnDevice(wire.DeviceObject_QP, link.Sender.Number())
		lab.Vendor("the device was told of DCA", seen.GetDca()).To(BeTrue())
		lab.Vendor("direct WQEs", seen.GetDirectWqes()).To(BeZero())
	})

	It("gives the device small pages for a large buffer too", harness.ByDriver, func() {
		link := p.loop(func(create *wire.CreateQp) { create.Cap.MaxSendWr = min(lab.Device().GetMaxQpWr(), 1<<14) })
		link.Works()
		lab.Vendor("the buffer's page size", p.OnDevice(wire.DeviceObject_QP, link.Sender.Number()).GetPageBytes()).
			To(BeEquivalentTo(4096))
	})
})

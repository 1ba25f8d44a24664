package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var optIn = harness.Rule{
	ID:        "DCA-1",
	Statement: "A pool belongs to one device context. A QP uses it only if both the context and the QP opted in.",
	Source:    "hns_dca(7)",
	Specs: func(lab *harness.Lab) {
		staysOut := func(p pool, create *wire.CreateQp) {
			GinkgoHelper()
			link := p.NewQP(create).Loop()
			grown := p.watch()
			link.Works()
			lab.Require("the QP's buffer", p.buffer(link.Sender)).To(Equal(ordinary))
			lab.Require("bytes pinned by a post", grown()).To(BeZero())
		}

		It("lends to a QP when both opted in", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			link := p.loop()
			lab.Require("the QP's buffer", p.buffer(link.Sender)).To(Equal(detached))
			link.Works()
		})

		It("leaves out a QP that did not opt in, even after one that did", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			p.loop()
			create := p.request()
			create.Dca = false
			staysOut(p, create)
		})

		It("leaves out a QP whose context did not opt in, even beside one that did", harness.ByDriver, func() {
			hold(open(lab, &wire.DcaPool{}).loop())
			p := open(lab, nil)
			staysOut(p, p.request())
		})

		It("does not lend one context's free pages to another", harness.ByDriver, func() {
			rich, poor := open(lab, &wire.DcaPool{}), open(lab, settings(unset, 0, unset))
			hold(rich.loop())
			link := poor.loop()
			poor.Refused("a post from a context whose pool is empty for good", tryPost(link, link.Write()))
		})

		It("grows each context's pool for its own QPs", harness.ByDriver, func() {
			first, second := open(lab, &wire.DcaPool{}), open(lab, &wire.DcaPool{})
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
	},
}

var transports = harness.Rule{
	ID: "DCA-2",
	Statement: "RC and XRC QPs qualify, and UD QPs do not. XRC means XRC_SEND; any other type silently becomes " +
		"an ordinary QP.",
	Source: "the hns RoCE feature manual for openEuler; the second sentence is implementation: " +
		"check_qp_support_dca",
	LendsDCAPools: true,
	Specs: func(lab *harness.Lab) {
		var p pool
		BeforeEach(func() { p = open(lab, &wire.DcaPool{}) })

		It("carries sends between two RC QPs that both borrow", harness.ByDriver, func() {
			link := p.Join(p.NewQP(withRQ(p.request())), p.NewQP(withRQ(p.request())), lab.Path(rc))
			lab.Require("the buffers of RC QPs", distinct(p.buffers(link.Sender, link.Receiver))).To(only(detached))
			link.Delivers(link.Receiver.Post(3)...)
			link.Reversed().Delivers(link.Sender.Post(3)...)
		})

		It("lends to an XRC_SEND QP", harness.ByDriver, harness.Needs(wire.FeatureXRC), func() {
			create := p.request()
			create.Type = wire.QpType_XRC_SEND
			lab.Require("the buffer of an XRC_SEND QP", p.buffer(p.NewQP(create))).To(Equal(detached))
		})

		It("makes an XRC_RECV QP an ordinary one", harness.ByDriver, harness.Needs(wire.FeatureXRC), func() {
			create := &wire.CreateQp{Type: wire.QpType_XRC_RECV,
				Xrcd: p.Create(&wire.OpenXrcd{Context: p.Context}), Dca: true}
			lab.Vendor("the buffer of an XRC_RECV QP", p.buffer(p.NewQP(create))).To(Equal(ordinary))
		})

		It("makes a UD QP an ordinary one, which carries datagrams", harness.ByDriver, func() {
			datagramQP := func() traffic.QP {
				create := withRQ(p.request())
				create.Type = wire.QpType_UD
				return p.NewQP(create)
			}
			link := p.Join(datagramQP(), datagramQP(), lab.Path(wire.QpType_UD))
			link.Delivers(link.Receiver.Post(2)...)
			lab.Require("the buffers of UD QPs", distinct(p.buffers(link.Sender, link.Receiver))).To(only(ordinary))
		})
	},
}

var fallback = harness.Rule{
	ID: "DCA-3",
	Statement: "A unit size of 0 gives ordinary QPs, with no error. On a device without DCA the context opens, " +
		"and a create either fails with ENOMEM or gives an ordinary QP.",
	Source: "implementation: init_dca_context; its descendants fall back where it fails",
	Specs: func(lab *harness.Lab) {
		It("gives ordinary QPs for a unit of 0", harness.ByDriver, func() {
			p := open(lab, settings(0, unset, unset))
			link := p.loop()
			lab.Vendor("the QP's buffer", p.buffer(link.Sender)).To(Equal(ordinary))
			link.Works()
		})

		It("refuses cleanly or falls back on a device without DCA", harness.ByDriver, harness.Without(
			wire.FeatureDCA), func() {
			p := open(lab, &wire.DcaPool{})
			create := p.request()
			if qp, result := p.TryQP(create); result.Failed() {
				p.RefusedWith(wire.Errno_ENOMEM, "create a DCA QP on a device without DCA", result)
				p.Destroys(create.GetSendCq())
			} else {
				lab.Require("the QP's buffer", p.buffer(qp)).To(Equal(ordinary))
				qp.Loop().Works()
			}
			p.bystander.Loop().Works()
		})
	},
}

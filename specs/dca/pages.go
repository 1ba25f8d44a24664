package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var wholeBuffers = harness.Rule{
	ID:            "DCA-9",
	Statement:     "An attach takes all of B or nothing, in pages that may span chunks. No page has two owners.",
	Source:        "implementation: alloc_buf_from_dca_mem",
	LendsDCAPools: true,
	Specs: func(lab *harness.Lab) {
		// coexist fills every send queue while none can drain, so that a page with two
		// owners holds the wrong requests for one of them.
		coexist := func(links ...*traffic.Link) {
			GinkgoHelper()
			stalled := make([][]traffic.Message, len(links))
			for i, link := range links {
				stalled[i] = link.Send(link.Messages(int(link.Sender.Granted().GetMaxSendWr()))...)
			}
			for i, link := range links {
				link.Feeds(stalled[i])
			}
		}

		It("keeps the full send queues of several QPs apart", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			coexist(p.link(short(p.request())), p.link(p.request()), p.link(short(withRQ(p.request()))),
				p.link(short(p.request())))
		})

		It("keeps the receive queues of several QPs apart", harness.ByDriver, func() {
			p := open(lab, &wire.DcaPool{})
			links, posted := make([]*traffic.Link, 6), make([][]*wire.RecvRequest, 6)
			for i := range links {
				links[i] = p.LinkTo(p.NewQP(short(withRQ(p.request()))), lab.Path(rc))
				posted[i] = links[i].Receiver.Post(8)
			}
			for i, link := range links {
				link.Delivers(posted[i]...)
			}
		})

		It("builds a buffer from the end of one chunk and the start of the next", harness.ByDriver, func() {
			b := bufferBytes(lab)
			p := open(lab, settings(3*b/2, 6*b, unset))
			links := []*traffic.Link{p.link(p.request()), p.link(p.request()), p.link(p.request())}
			grown := p.watch()
			writes := hold(links...)
			lab.Vendor("the pool's size", grown()).To(Equal(3 * b))
			p.balances(senders(links...)...)
			finish(links, writes)
			coexist(links...)
		})

		It("builds a buffer from the holes that smaller ones left", harness.ByDriver, func() {
			p := holding(lab, 2)
			var kept, freed []*traffic.Link
			for range 4 {
				pair := []*traffic.Link{p.NewQP(short(p.request())).Loop(), p.link(short(p.request()))}
				hold(pair[0])
				pair[1].Works()
				freed, kept = append(freed, pair[0]), append(kept, pair[1])
			}
			writes := hold(kept...)
			reset(freed...)
			large := p.link(p.request())
			links := append(kept, large)
			writes = append(writes, hold(large)...)
			p.balances(senders(links...)...)
			finish(links, writes)
			coexist(links...)
		})

		It("takes nothing when only part of a buffer is free", harness.ByDriver, func() {
			p := holding(lab, 1)
			holder, large, small := p.loop(), p.loop(), p.NewQP(short(p.request())).Loop()
			hold(holder)
			p.Refused("a post with too few pages free", tryPost(large, large.Write()))
			lab.Require("the refused QP's buffer", p.buffer(large.Sender)).To(Equal(detached))
			p.balances(holder.Sender, large.Sender)
			small.Works()
		})

		It("loses and doubles no page while QPs come and go on another thread", harness.ByDriver, func() {
			p := open(lab, settings(pages(lab, 3), unset, unset))
			links := []*traffic.Link{p.link(short(p.request())), p.link(short(p.request())), p.link(short(p.request()))}
			stop := p.churn()
			for range 3 {
				coexist(links...)
				for _, link := range links {
					p.restart(link)
				}
			}
			stop()
			hold(links...)
			p.balances(senders(links...)...)
		})
	},
}

// churn takes QPs through attach and each way of release on another thread, until stop is called.
func (p pool) churn() (stop func()) {
	var round []*wire.Op
	qp, cq := p.NewHandle(), p.NewCQ(0)
	unsignalled := &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: wire.Opcode_SEND}}}
	for i, create := range []*wire.CreateQp{p.requestOn(cq), withRQ(p.requestOn(cq)), short(p.requestOn(cq))} {
		// The bystander stays in RESET, and so answers nothing.
		round = append(append(round, wire.On(qp, create)), p.Lab.Path(rc).Connect(qp, p.bystander.Handle)...)
		round = append(round, wire.On(qp, unsignalled))
		if i > 0 {
			round = append(round,
				wire.On(qp, &wire.ModifyQp{State: []wire.QpState{1: wire.QpState_RESET, 2: wire.QpState_ERR}[i]}))
		}
		round = append(round, wire.On(qp, &wire.Destroy{}))
	}
	task := p.Create(&wire.Start{Ops: wire.StopOnFailure(round...), Repeat: true})
	return func() {
		GinkgoHelper()
		outcome := p.Must(task, &wire.Await{Stop: true, TimeoutNs: int64(4 * p.Lab.Patience())}).Result().GetTask()
		p.Lab.Require("the calls on another thread return", outcome.GetDone()).To(BeTrue())
		p.Accepted("the last call on another thread", outcome.GetResults()[len(outcome.GetResults())-1])
	}
}

package dca

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:            "DCA-9",
	Statement:     "An attach takes all of B or nothing, in pages that may span chunks. No page has two owners.",
	Source:        "implementation: alloc_buf_from_dca_mem",
	LendsDCAPools: true,
}, func(lab *harness.Lab) {
	// coexist fills every send queue while none can drain, so that a page with two
	// owners holds the wrong requests for one of them.
	coexist := func(links ...*traffic.Link) {
		stalled := lists.Map(links, func(link *traffic.Link) []traffic.Message { return link.SendN(depth(link)) })
		for i, link := range links {
			link.Feeds(stalled[i])
		}
	}

	It("keeps the full send queues of several QPs apart", harness.ByDriver, func() {
		p := open(lab)
		coexist(p.link(short), p.link(), p.link(short, withRQ), p.link(short))
	})

	It("keeps the receive queues of several QPs apart", harness.ByDriver, func() {
		p := open(lab)
		links, posted := make([]*traffic.Link, 6), make([][]*wire.RecvRequest, 6)
		for i := range links {
			links[i] = p.receiving(short, withRQ)
			posted[i] = links[i].Receiver.Post(8)
		}
		for i, link := range links {
			link.Delivers(posted[i]...)
		}
	})

	It("builds a buffer from the end of one chunk and the start of the next", harness.ByDriver, func() {
		b := bufferBytes(lab)
		p := openSized(lab, 3*b/2, 6*b, unset)
		links := []*traffic.Link{p.link(), p.link(), p.link()}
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
			pair := []*traffic.Link{p.loop(short), p.link(short)}
			hold(pair[0])
			pair[1].Works()
			freed, kept = append(freed, pair[0]), append(kept, pair[1])
		}
		writes := hold(kept...)
		reset(freed...)
		large := p.link()
		links := append(kept, large)
		writes = append(writes, hold(large)...)
		p.balances(senders(links...)...)
		finish(links, writes)
		coexist(links...)
	})

	It("takes nothing when only part of a buffer is free", harness.ByDriver, func() {
		p := holding(lab, 1)
		holder, large, small := p.loop(), p.loop(), p.loop(short)
		hold(holder)
		p.Refused("a post with too few pages free", tryPost(large, large.Write()))
		lab.Require("the refused QP's buffer", p.buffer(large.Sender)).To(Equal(detached))
		p.balances(holder.Sender, large.Sender)
		small.Works()
	})

	It("loses and doubles no page while QPs come and go on another thread", harness.ByDriver, func() {
		p := openSized(lab, pages(lab, 3), unset, unset)
		links := []*traffic.Link{p.link(short), p.link(short), p.link(short)}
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
})

// churn takes QPs through attach and each way of release on another thread, until stop is called.
func (p pool) churn() (stop func()) {
	var round []*wire.Op
	qp, cq := p.NewHandle(), p.NewCQ(0)
	unsignalled := &wire.PostSend{Requests: []*wire.SendRequest{{Opcode: wire.Opcode_SEND}}}
	life := func(create *wire.CreateQp, states ...wire.QpState) {
		// The bystander stays in RESET, and so answers nothing.
		round = append(append(round, wire.On(qp, create)), p.Lab.Path(rc).Connect(qp, p.bystander.Handle)...)
		round = append(round, wire.On(qp, unsignalled))
		for _, state := range states {
			round = append(round, wire.On(qp, &wire.ModifyQp{State: state}))
		}
		round = append(round, wire.On(qp, &wire.Destroy{}))
	}
	life(p.requestOn(cq))
	life(p.requestOn(cq, withRQ), wire.QpState_RESET)
	life(p.requestOn(cq, short), wire.QpState_ERR)
	task := p.Create(&wire.Start{Ops: wire.StopOnFailure(round...), Repeat: true})
	return func() {
		outcome := p.Must(task, &wire.Await{Stop: true, TimeoutNs: int64(4 * p.Lab.Patience())}).Result().GetTask()
		p.Lab.Require("the calls on another thread return", outcome.GetDone()).To(BeTrue())
		p.Accepted("the last call on another thread", outcome.GetResults()[len(outcome.GetResults())-1])
	}
}

var _ = rules.Add(harness.Rule{
	ID: "DCA-19",
	Statement: "Ring indices survive a detach, and the next attach may get other pages. Data, order and wr_id are " +
		"unaffected at any position, across a wrap and with extra gather entries.",
	Source:        "implementation: dca_attach_qp_buf, sync_dca_buf_offset",
	LendsDCAPools: true,
}, func(lab *harness.Lab) {
	// moves detaches QPs at several positions, and attaches them in reverse, so that
	// they swap pages. Each then sends past the end of a page or of its ring.
	moves := func(p pool, entries uint32) {
		var links []*traffic.Link
		for i := range 4 {
			link := p.link(func(create *wire.CreateQp) {
				create.Cap.MaxSendSge = entries
				if i > 0 {
					short(create)
				}
			})
			ring := depth(link)
			advance(link, []int{ring/4 - 2, 1, ring - 2, ring}[i])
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
				link.Sender.CompletesNothing("completions beyond the requests")
			}
		}
	}

	eachKindOfQP("goes on from any ring position on other pages", lab, func(p pool) { moves(p, 1) })

	It("goes on with extra gather entries on other pages", harness.ByDriver, func() {
		moves(open(lab), min(6, lab.Device().GetMaxSge()))
	})

	It("sends from pages that last held another QP's receives", harness.ByDriver, func() {
		p := holding(lab, 1)
		create := p.request(short)
		create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = 2*create.Cap.MaxSendWr, 4
		earlier, link := p.NewQP(create).Loop(), p.link()
		// A receive's length lies where a send has its flags, so each of its bits is set.
		span := p.Buffer(1<<15 - 1)
		for range earlier.Sender.Granted().GetMaxRecvWr() {
			earlier.Sender.PostThese(&wire.RecvRequest{Scatter: []*wire.Span{span, span, span, span}})
		}
		reset(earlier)
		// These would fit in the request, so a stale inline flag spoils them with no error.
		const length = 16
		var corrupt bool
		for range depth(link) / traffic.QueueDepth {
			writes := link.Requests(length, slices.Repeat([]wire.Opcode{wire.Opcode_RDMA_WRITE}, traffic.QueueDepth)...)
			link.EndsWith(wire.Status_SUCCESS, link.Send(writes...)...)
			counts := lists.Map(writes, func(w traffic.Message) func() uint64 {
				return p.Differences(w.Seed, w.Remote)
			})
			corrupt = corrupt || slices.ContainsFunc(counts, func(count func() uint64) bool { return count() > 0 })
		}
		lab.Require("writes from such pages carry wrong bytes", corrupt).To(BeFalse())
	})

	It("goes on in a new chunk after the old one was given up", harness.ByDriver, func() {
		p := openSized(lab, unset, unset, 0)
		link := p.link()
		for range 2 {
			link.Feeds(link.SendN(7))
			p.released(link)
			p.pollOnce()
		}
		link.Feeds(link.SendN(7))
	})
})

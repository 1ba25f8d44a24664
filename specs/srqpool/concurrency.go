package srqpool

import (
	"slices"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "POOL-9",
	Statement: "Under concurrent get and put, borrowed plus free equals created. With QPs spread over one SRQ for " +
		"each completion vector, each receive completes once, on the CQ of the QP that took it, and an empty SRQ " +
		"does not hold up the others.",
	Source: postings,
}, func(lab *harness.Lab) {
	It("never lends one SRQ to two threads, and loses none", harness.ByReference, func() {
		const threads, rounds = 4, 40
		p, srqs := openPool(lab, threads/2)
		tasks := traffic.Times(threads, func() wire.Handle {
			loan := p.NewHandle()
			round := []*wire.Op{
				wire.On(p.handle, &wire.PoolGet{Loan: loan}),
				wire.On(p.handle, &wire.QueryPool{}),
				// A call that sleeps, so that the threads overlap even on one CPU.
				wire.On(p.Context, &wire.GetEvent{TimeoutNs: int64(50 * time.Microsecond)}),
				wire.On(p.handle, &wire.PoolPut{What: &wire.PoolPut_Loan{Loan: loan}}),
			}
			return p.Start(slices.Repeat(round, rounds)...)
		})

		var loans []loan
		for _, task := range tasks {
			for round := range slices.Chunk(p.Finish(task), 4) {
				got, state, returned := round[0], round[1].GetPool(), round[3]
				p.Accepted("put from another thread", returned)
				lab.Require("free and borrowed together", slices.Concat(state.GetFree(), state.GetBorrowed())).
					To(ConsistOf(srqs))
				if got.GetBorrowed() != 0 {
					loans = append(loans, loan{got.GetBorrowed(), got.GetEndNs(), returned.GetStartNs()})
				}
			}
		}
		lab.Require("loans made", len(loans)).To(BeNumerically(">=", len(srqs)))
		lab.Require("loans of one SRQ that overlap", overlaps(loans)).To(BeZero())
		p.holds(srqs, nil)
	})

	// spread borrows an SRQ for each vector, and puts two QPs with CQs on that vector on each.
	spread := func(transport wire.QpType) (srqs []*traffic.SRQ, links [][]*traffic.Link) {
		const fewest, most = 2, 4
		vectors := max(lab.Device().GetCompletionVectors(), 1)
		count := min(max(vectors, fewest), most)
		p, _ := openPool(lab, int(count))
		for i := range count {
			srq := p.get()
			srqs, links = append(srqs, srq), append(links, traffic.Times(2, func() *traffic.Link {
				create := srq.QPRequest(transport, srq.NewCQ(i%vectors), srq.Handle)
				return srq.LinkTo(srq.NewQP(create), lab.Path(transport))
			}))
		}
		return srqs, links
	}

	traffic.OverEach("completes each receive once, on the CQ of the QP that took it",
		harness.ByDevice, func(transport wire.QpType) {
			const perQP = 6
			srqs, links := spread(transport)
			posted, sent := make([][]*wire.RecvRequest, len(srqs)), map[*traffic.Link][]traffic.Message{}
			for i, srq := range srqs {
				posted[i] = srq.Post(2 * perQP)
				for _, link := range links[i] {
					sent[link] = link.Messages(perQP)
				}
			}
			for _, link := range slices.Concat(links...) {
				link.Send(sent[link]...)
			}

			for i, unclaimed := range posted {
				for _, link := range links[i] {
					completions := link.Receiver.Completions(perQP)
					link.Succeeded("the receiver's completions", perQP, completions)
					var taken []*wire.RecvRequest
					for _, completion := range completions {
						at := traffic.Positions([]*wire.Completion{completion}, unclaimed)[0]
						lab.Require("a completion is for an untaken receive of the QP's own SRQ", at >= 0).To(BeTrue())
						taken = append(taken, unclaimed[at])
						unclaimed = slices.Delete(slices.Clone(unclaimed), at, at+1)
					}
					link.Landed(sent[link], taken, completions)
				}
			}
		})

	It("serves the other SRQs while one is empty", harness.ByDevice, func() {
		srqs, links := spread(wire.QpType_RC)
		stalled := links[0][0]
		waiting := stalled.SendN(2)
		for _, others := range links[1:] {
			others[0].DeliversN(4)
		}
		stalled.Receiver.CompletesNothing("completions on the empty SRQ")
		stalled.Arrives(waiting, srqs[0].Post(2))
	})
})

// A loan is a time during which one thread surely held an SRQ.
type loan struct {
	srq      wire.Handle
	from, to int64
}

func overlaps(loans []loan) (count int) {
	for i, a := range loans {
		for _, b := range loans[:i] {
			if a.srq == b.srq && a.from < b.to && b.from < a.to {
				count++
			}
		}
	}
	return count
}

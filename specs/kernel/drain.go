package kernel

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// drains requires that just these requests have been handled by the time that a drain returns.
func drains(qp traffic.QP, queues wire.DrainQp_Queues, ids ...uint64) {
	qp.Must(qp.Handle, &wire.DrainQp{Queues: queues})
	handled := traffic.IDs(qp.Poll(len(ids)+1, 0)())
	if queues != wire.DrainQp_BOTH {
		// The other queue is flushed too, in its own time.
		handled = lists.Keep(append(handled, traffic.IDs(qp.Poll(2*traffic.QueueDepth, 0)())...),
			func(id uint64) bool { return slices.Contains(ids, id) })
	}
	outcome := "each once"
	if len(handled) < len(ids) {
		outcome = "too few"
	} else if !slices.Equal(slices.Sorted(slices.Values(handled)), slices.Sorted(slices.Values(ids))) {
		outcome = "others"
	}
	qp.Lab.Require("the requests that are handled when a drain returns", outcome).To(Equal("each once"))
	qp.Lab.Require("the state after a drain", qp.State()).To(Equal(wire.QpState_ERR))
}

var _ = rules.Add(harness.Rule{
	ID: "KERN-8",
	Statement: "ib_drain_qp, ib_drain_sq and ib_drain_rq move a QP to ERR, and return once each request that was " +
		"posted to the queue has been handled. A QP's drain leaves its SRQ's other receives alone.",
	Source: "the kernel-doc of ib_drain_qp",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// stuck has sends that find no receive, and receives that get no send.
	stuck := func(context wire.Polling) (qp traffic.QP, sends, receives []uint64) {
		link := pair(*host, traffic.RC, polledBy(*host, context, 0))
		return link.Sender, traffic.IDs(link.SendN(20)), traffic.IDs(link.Sender.Post(20))
	}

	inEach(append(slices.Clip(eventDriven), wire.Polling_DIRECT), "waits for both queues", func(context wire.Polling) {
		qp, sends, receives := stuck(context)
		drains(qp, wire.DrainQp_BOTH, append(sends, receives...)...)
	})

	It("waits for the sends alone, or the receives", harness.ByDriver, func() {
		qp, sends, _ := stuck(wire.Polling_SOFTIRQ)
		drains(qp, wire.DrainQp_SENDS, sends...)
		qp, _, receives := stuck(wire.Polling_SOFTIRQ)
		drains(qp, wire.DrainQp_RECEIVES, receives...)
	})

	It("waits for requests that are on their way", harness.ByDriver, func() {
		for range 4 {
			link := pair(*host, traffic.RC, polledBy(*host, wire.Polling_WORKQUEUE, 0))
			writes := link.Requests(9000, traffic.Write, traffic.Read, traffic.Write, traffic.Read, traffic.Write)
			drains(link.Sender, wire.DrainQp_BOTH, traffic.IDs(link.Send(writes...))...)
		}
	})

	for steps, state := range []string{"INIT", "RTR", "RTS"} {
		It("drains a QP in "+state+", and again in ERR", harness.ByDriver, func() {
			qp := host.NewShaped(traffic.RC, polledBy(*host, wire.Polling_SOFTIRQ, 0))
			host.MustAll(lab.Path(traffic.RC).Connect(qp.Handle, qp.Handle)[:steps+1]...)
			drains(qp, wire.DrainQp_BOTH, traffic.IDs(qp.Post(3))...)
			drains(qp, wire.DrainQp_BOTH, traffic.IDs(qp.Post(3))...)
		})
	}

	It("leaves an SRQ's receives to its other QPs", harness.ByDriver, traffic.NeedsSRQ, func() {
		srq := host.NewSRQ()
		links := traffic.Times(2, func() *traffic.Link {
			create := host.QPRequest(traffic.RC, 0, srq.Handle)
			polledBy(*host, wire.Polling_WORKQUEUE, 0)(create)
			return host.Join(host.NewShaped(traffic.RC), host.NewQP(create), lab.Path(traffic.RC))
		})
		receives := srq.Post(4)
		links[0].Delivers(receives[0])
		drains(links[0].Receiver, wire.DrainQp_BOTH)
		links[1].Delivers(receives[1:]...)
	})
})

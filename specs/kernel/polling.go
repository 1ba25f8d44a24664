package kernel

import (
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// The contexts in which the core polls by itself.
var eventDriven = []wire.Polling{wire.Polling_SOFTIRQ, wire.Polling_WORKQUEUE, wire.Polling_UNBOUND_WORKQUEUE}

// inEach declares a spec once for each context.
func inEach(contexts []wire.Polling, text string, body func(wire.Polling)) {
	GinkgoHelper()
	for _, context := range contexts {
		It(text+", polled by "+strings.ToLower(context.String()), harness.ByDriver, func() { body(context) })
	}
}

// polledBy gives each QP a CQ of its own with that context.
func polledBy(host traffic.Host, context wire.Polling, vector uint32) traffic.Shape {
	return func(create *wire.CreateQp) {
		traffic.OnCQ(host.Create(&wire.CreateCq{Context: host.Context, Entries: traffic.Roomy, Polling: context,
			Vector: vector}))(create)
	}
}

// handledIn requires that the handlers of a message have run in the context.
func handledIn(link *traffic.Link, context wire.Polling) {
	link.Receiver.Post(1)
	link.SendN(1)
	completions := append(link.Sender.Completions(1), link.Receiver.Completions(1)...)
	link.Succeeded("the completions of a message", 2, completions)
	link.Lab.Require("where the handlers have run",
		slices.Compact(lists.Map(completions, (*wire.Completion).GetHandledIn))).
		To(Equal([]wire.Polling{context}))
}

var _ = rules.Add(harness.Rule{
	ID: "KERN-6",
	Statement: "On a CQ from ib_alloc_cq, each completion reaches its request's handler once and in order, in the " +
		"CQ's polling context, however many come at a time and on whichever vector. None is stranded by an " +
		"arming with IB_CQ_REPORT_MISSED_EVENTS.",
	Source: "the kernel-doc of ib_alloc_cq, ib_process_cq_direct and ib_req_notify_cq",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	inEach(append(slices.Clip(eventDriven), wire.Polling_DIRECT), "handles messages one by one, and flushes",
		func(context wire.Polling) {
			link := pair(*host, traffic.RC, polledBy(*host, context, 0))
			for range 4 {
				handledIn(link, context)
			}
			link.Carry("requests of each opcode", link.Requests(traffic.Payload, link.Movers()...)...)
			receives := link.Receiver.Post(20)
			link.Receiver.MoveTo(wire.QpState_ERR)
			link.Receiver.Flushes("the receives of a QP in ERR", traffic.IDs(receives)...)
			link.CompletesNothing("handlers beyond the requests")
		})

	inEach(eventDriven, "handles a burst beyond one turn's budget, and is armed again", func(context wire.Polling) {
		// A softirq's turn ends after 256.
		const burst = 300
		link := pair(*host, traffic.RC, polledBy(*host, context, 0), traffic.Depths(burst, burst))
		link.Carry("a burst of messages", traffic.Times(burst, func() traffic.Message { return link.Message(1) })...)
		handledIn(link, context)
	})

	// The core's own loop has this window too, but only by chance.
	It("tells of a completion that has come between the last poll and the arming", harness.ByDriver, func() {
		channel := host.Create(&wire.CreateChannel{Context: host.Context})
		cq := host.Create(&wire.CreateCq{Context: host.Context, Entries: traffic.QueueDepth, Channel: channel})
		link := host.Join(host.NewShaped(traffic.RC), host.NewShaped(traffic.RC, traffic.OnCQ(cq)),
			lab.Path(traffic.RC))
		link.Receiver.Post(1)
		link.Completes(link.SendN(1)[0])
		told := host.Must(cq, &wire.ArmCq{ReportMissed: true}).Result().GetKernelCq().GetMissed() ||
			host.Must(channel, &wire.GetCqEvent{TimeoutNs: int64(lab.Patience())}).Result().GetNotified() == cq
		lab.Require("the arming or an event tells of a completion that is waiting", told).To(BeTrue())
	})

	It("handles them on each vector", harness.ByDriver, func() {
		const most = 8
		for vector := range min(lab.Device().GetCompletionVectors(), most) {
			handledIn(pair(*host, traffic.RC, polledBy(*host, wire.Polling_SOFTIRQ, vector)), wire.Polling_SOFTIRQ)
		}
	})

	It("handles the receives of an SRQ on the CQ of the QP that took them", harness.ByDriver, traffic.NeedsSRQ, func() {
		srq := host.NewSRQ()
		links := lists.Map(eventDriven, func(context wire.Polling) *traffic.Link {
			create := host.QPRequest(traffic.RC, 0, srq.Handle)
			polledBy(*host, context, 0)(create)
			return host.Join(host.NewShaped(traffic.RC), host.NewQP(create), lab.Path(traffic.RC))
		})
		for _, link := range slices.Concat(links, links) {
			link.DeliversN(2)
		}
	})
})

// A share is some entries of a CQ of the core's pool.
type share struct {
	handle wire.Handle
	*wire.KernelCq
}

func borrow(host traffic.Host, context wire.Polling, entries, vector uint32) share {
	handle := host.NewHandle()
	return share{handle, host.Must(handle, &wire.CreateCq{Context: host.Context, Entries: entries, Vector: vector,
		Polling: context, Shared: true}).Result().GetKernelCq()}
}

var _ = rules.Add(harness.Rule{
	ID: "KERN-7",
	Statement: "ib_cq_pool_get gives a CQ with the context and the room that were asked for, and shares it as far " +
		"as that room lasts. Each user gets its own completions, also while another's QP goes.",
	Source: "the kernel-doc of ib_cq_pool_get and ib_cq_pool_put",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	sharing := func(context wire.Polling) traffic.Shape {
		return func(create *wire.CreateQp) {
			traffic.OnCQ(borrow(*host, context, 2*traffic.QueueDepth, 0).handle)(create)
		}
	}

	inEach(eventDriven, "gives each user its own completions", func(context wire.Polling) {
		staying, going := pair(*host, traffic.RC, sharing(context)), pair(*host, traffic.RC, sharing(context))
		handledIn(staying, context)
		ours, theirs := staying.Messages(16), going.Messages(16)
		receives := staying.PostFor(ours)
		going.PostFor(theirs)
		going.Send(theirs...)
		staying.Send(ours...)
		going.Close()
		staying.Carried("messages beside a QP that goes", ours, receives)
		handledIn(staying, context)
	})

	It("shares a CQ until it is full, and has the room back after a put", harness.ByDriver, func() {
		// No consumer in the kernel shares CQs of this context.
		const context, few, mostCQs = wire.Polling_UNBOUND_WORKQUEUE, 100, 8
		first := borrow(*host, context, few, 0)
		isFirst := func(s share) bool { return s.GetId() == first.GetId() }
		rest := borrow(*host, context, first.GetEntries()-few, 0)
		lab.Require("a user that takes just the rest shares the CQ", isFirst(rest)).To(BeTrue())
		lab.Require("a user shares a CQ that is full", isFirst(borrow(*host, context, 1, 0))).To(BeFalse())
		host.Destroys(first.handle, rest.handle)
		isBack := false
		for try := 0; try < mostCQs && !isBack; try++ {
			isBack = isFirst(borrow(*host, context, first.GetEntries(), 0))
		}
		lab.Require("all of a CQ can be had once its users have put it", isBack).To(BeTrue())
	})

	It("gives a CQ that is large enough, on the vector of the hint", harness.ByDriver, func() {
		const large = 5000
		for vector := range min(lab.Device().GetCompletionVectors(), 2) {
			got := borrow(*host, wire.Polling_SOFTIRQ, min(large, lab.Device().GetMaxCqe()), vector)
			lab.Require("the CQ has the entries", got.GetEntries() >= min(large, lab.Device().GetMaxCqe())).To(BeTrue())
			// The pool uses no more vectors than the machine has CPUs.
			lab.Require("the CQ is on the vector of the hint", got.GetVector() == vector || lab.CPUs() == 1).
				To(BeTrue())
		}
	})
})

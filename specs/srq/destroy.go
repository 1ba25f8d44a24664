package srq

import (
	"math"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-12",
	Statement: "Destroying an SRQ fails while a QP is attached to it, and the SRQ stays usable.",
	Source:    "ibv_create_srq(3); that the errno is EBUSY is implementation: ib_destroy_srq_user",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	const withQP = "destroy with a QP attached"

	traffic.OverEach("refuses, and goes on filling old and new receives", harness.ByDriver, func(kind wire.QpType) {
		link, posted := srq.Connect(kind), srq.Post(2)
		srq.Busy(withQP, srq.Handle)
		link.Delivers(append(posted, srq.Post(1)...)...)
	})

	It("refuses until the last QP is gone", harness.ByDriver, func() {
		first, second := srq.Attach(rc), srq.Attach(ud)
		srq.Destroys(first.Handle)
		srq.Busy(withQP, srq.Handle)
		srq.Destroys(second.Handle, srq.Handle)
	})

	It("refuses for a QP in ERR or back in RESET too", harness.ByDriver, func() {
		receiver := srq.Connect(rc).Receiver
		for _, state := range []wire.QpState{wire.QpState_ERR, wire.QpState_RESET} {
			receiver.MoveTo(state)
			srq.Busy(withQP, srq.Handle)
		}
	})

	It("is not held by a QP that failed to be created", harness.ByDriver, func() {
		create := srq.AttachedQP(rc)
		create.Cap.MaxSendWr = math.MaxInt32
		result := srq.TryCreate(create)
		if srq.Refused("create a QP with an oversized send queue", result); result.Failed() {
			srq.Destroys(srq.Handle)
		}
	})

	It("is not held by posted receives or an armed limit", harness.ByDriver, func() {
		srq.Post(4)
		srq.Arm(2)
		srq.Destroys(srq.Handle)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-13",
	Statement: "Destroying an SRQ blocks until every event that was read for it has been acknowledged.",
	Source:    "ibv_get_async_event(3)",
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	raiseEvent := func() {
		link, posted := srq.Connect(rc), srq.Post(1)
		srq.Arm(1)
		link.Delivers(posted...)
		link.Close()
	}
	holdEvent := func() wire.Handle {
		raiseEvent()
		held, raised := srq.HoldEvent(srq.Handle)
		lab.Require("the event is raised below the limit", raised).To(BeTrue())
		return held
	}
	waitsFor := func(events ...wire.Handle) {
		destroy := srq.Start(wire.On(srq.Handle, &wire.Destroy{}))
		for _, event := range events {
			lab.Require("destroy returns before the acknowledgement", srq.Await(destroy, lab.Quiet()).GetDone()).
				To(BeFalse())
			srq.Must(event, &wire.AckEvent{})
		}
		srq.Accepted("destroy after the acknowledgement", srq.Finish(destroy)[0])
	}

	It("waits for an event that was read", harness.ByDriver, func() { waitsFor(holdEvent()) })

	It("waits for the last of several", harness.ByDriver, func() { waitsFor(holdEvent(), holdEvent()) })

	It("does not wait for an event that nobody read, and withdraws it", harness.ByDriver, func() {
		raiseEvent()
		srq.Accepted("destroy with an unread event", srq.Finish(srq.Start(wire.On(srq.Handle, &wire.Destroy{})))[0])
		srq.RaisesNothing("events of a destroyed SRQ")
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-22",
	Statement: "Freeing a PD fails while it has an SRQ.",
	Source: "ibv_alloc_pd(3), as \"may fail\"; the kernel's RDMA core refuses it with EBUSY for every driver, in " +
		"uverbs_free_pd",
}, func(lab *harness.Lab) {
	const withSRQ = "free a PD that has an SRQ"
	srq := freshSRQ(lab)

	It("refuses, and the PD and the SRQ go on working", harness.ByDriver, func() {
		srq.Busy(withSRQ, srq.PD)
		srq.Works()
	})

	It("refuses until the last SRQ is gone", harness.ByDriver, func() {
		second := srq.NewSRQ()
		srq.Destroys(srq.Handle)
		srq.Busy(withSRQ, srq.PD)
		srq.Destroys(second.Handle, srq.PD)
	})
})

package srq

import (
	"math"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var busyDestroy = harness.Rule{
	ID:        "SRQ-12",
	Statement: "Destroying an SRQ fails while a QP is attached to it, and the SRQ stays usable.",
	Source:    "ibv_create_srq(3); that the errno is EBUSY is implementation: ib_destroy_srq_user",
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		var srq *traffic.SRQ
		BeforeEach(func() { srq = traffic.Open(lab).NewSRQ() })

		isBusy := func() {
			GinkgoHelper()
			srq.RefusedWith(wire.Errno_EBUSY, "destroy with a QP attached", srq.Try(srq.Handle, &wire.Destroy{}))
		}

		traffic.OverEach("refuses, and goes on filling old and new receives", harness.ByDriver, func(transport wire.QpType) {
			link := srq.Connect(transport)
			posted := srq.Post(2)
			isBusy()
			link.Delivers(append(posted, srq.Post(1)...)...)
		})

		It("refuses until the last QP is gone", harness.ByDriver, func() {
			first, second := srq.Attach(rc), srq.Attach(ud)
			srq.Destroys(first.Handle)
			isBusy()
			srq.Destroys(second.Handle, srq.Handle)
		})

		It("refuses for a QP in ERR or back in RESET too", harness.ByDriver, func() {
			receiver := srq.Connect(rc).Receiver
			for _, state := range []wire.QpState{wire.QpState_ERR, wire.QpState_RESET} {
				receiver.MoveTo(state)
				isBusy()
			}
		})

		It("is not held by a QP that failed to be created", harness.ByDriver, func() {
			create := srq.QPRequest(rc, srq.NewCQ(0), srq.Handle)
			create.Cap.MaxSendWr = math.MaxInt32
			srq.Refused("create a QP with an oversized send queue", srq.Try(srq.NewHandle(), create))
			srq.Destroys(srq.Handle)
		})

		It("is not held by posted receives or an armed limit", harness.ByDriver, func() {
			srq.Post(4)
			srq.Arm(2)
			srq.Destroys(srq.Handle)
		})
	},
}

var destroyAwaitsAcks = harness.Rule{
	ID:        "SRQ-13",
	Statement: "Destroying an SRQ blocks until every event that was read for it has been acknowledged.",
	Source:    "ibv_get_async_event(3)",
	Specs: func(lab *harness.Lab) {
		var srq *traffic.SRQ
		BeforeEach(func() { srq = traffic.Open(lab).NewSRQ() })

		raiseEvent := func() {
			GinkgoHelper()
			link := srq.Connect(rc)
			posted := srq.Post(1)
			srq.Arm(1)
			link.Delivers(posted...)
			link.Close()
		}
		holdEvent := func() wire.Handle {
			GinkgoHelper()
			raiseEvent()
			held, raised := srq.HoldEvent(srq.Handle)
			lab.Require("the event is raised below the limit", raised).To(BeTrue())
			return held
		}
		blocksUntilAllAreAcknowledged := func(events ...wire.Handle) {
			GinkgoHelper()
			destroy := srq.Start(wire.On(srq.Handle, &wire.Destroy{}))
			for _, event := range events {
				lab.Require("destroy returns before the acknowledgement", srq.Await(destroy, lab.Quiet()).GetDone()).
					To(BeFalse())
				srq.Must(event, &wire.AckEvent{})
			}
			srq.Accepted("destroy after the acknowledgement", srq.Finish(destroy)[0])
		}

		It("waits for an event that was read", harness.ByDriver, func() {
			blocksUntilAllAreAcknowledged(holdEvent())
		})

		It("waits for the last of several", harness.ByDriver, func() {
			blocksUntilAllAreAcknowledged(holdEvent(), holdEvent())
		})

		It("does not wait for an event that nobody read, and withdraws it", harness.ByDriver, func() {
			raiseEvent()
			srq.Accepted("destroy with an unread event", srq.Finish(srq.Start(wire.On(srq.Handle, &wire.Destroy{})))[0])
			lab.Require("events of a destroyed SRQ", srq.Events()).To(BeEmpty())
		})
	},
}

var busyPD = harness.Rule{
	ID:        "SRQ-22",
	Statement: "Freeing a PD fails while it has an SRQ.",
	Source: "ibv_alloc_pd(3), as \"may fail\"; the kernel's RDMA core refuses it with EBUSY for every driver, in " +
		"uverbs_free_pd",
	Specs: func(lab *harness.Lab) {
		var host traffic.Host
		var srq *traffic.SRQ
		BeforeEach(func() {
			host = traffic.Open(lab)
			srq = host.NewSRQ()
		})

		isBusy := func() {
			GinkgoHelper()
			host.RefusedWith(wire.Errno_EBUSY, "free a PD that has an SRQ", host.Try(host.PD, &wire.Destroy{}))
		}

		It("refuses, and the PD and the SRQ go on working", harness.ByDriver, func() {
			isBusy()
			srq.Works()
		})

		It("refuses until the last SRQ is gone", harness.ByDriver, func() {
			second := host.NewSRQ()
			host.Destroys(srq.Handle)
			isBusy()
			host.Destroys(second.Handle, host.PD)
		})
	},
}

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
	ID:        "SRQ-20",
	Statement: "Creating a QP with an SRQ ignores max_recv_wr and max_recv_sge, and fails unless the QP is RC or UD.",
	Source:    "ibv_create_qp(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	ignores := func(call string, transport wire.QpType, depth, entries uint32) {
		create := srq.AttachedQP(transport)
		create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = depth, entries
		probe := srq.NewHandle()
		if srq.Accepted(call, srq.Try(probe, create)) {
			srq.Destroys(probe)
			srq.LinkTo(srq.NewQP(create), lab.Path(transport)).DeliversN(4)
		}
	}

	traffic.OverEach("ignores a max_recv_wr above the device's", harness.ByDriver, func(transport wire.QpType) {
		ignores("create with an oversized max_recv_wr", transport, lab.Device().GetMaxQpWr()+1, 1)
	})

	// max_qp_wr may be the limit of the send queue, and that of the receive queue higher.
	It("ignores a max_recv_wr that no queue could have", harness.ByDriver, func() {
		ignores("create with the largest max_recv_wr", rc, math.MaxInt32, 1)
	})

	It("ignores a max_recv_sge above the device's", harness.ByDriver, func() {
		ignores("create with an oversized max_recv_sge", rc, 1, lab.Device().GetMaxSge()+1)
	})

	It("is not held to a max_recv_wr below the SRQ's", harness.ByDevice, func() {
		ignores("create with max_recv_wr 1", rc, 1, 1)
	})

	It("refuses a UC QP", harness.ByDriver, func() {
		srq.Refused("create a UC QP with an SRQ", srq.Try(srq.NewHandle(), srq.AttachedQP(wire.QpType_UC)))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SRQ-23",
	Statement: "The keys of a receive are checked. Where the profile says so, a QP and its SRQ may be in different " +
		"PDs, and the SRQ's PD is the one that counts.",
	Source:    "implementation, as PdSrqTest in rdma-unit-test expects",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)
	var elsewhere traffic.Host
	BeforeEach(func() { elsewhere = srq.WithNewPD() })

	// ends sends one message to a QP in the other PD, and checks how the receive ends.
	ends := func(check string, receive *wire.RecvRequest, want string) {
		traffic.OnlyIfStated(lab, lab.Profile().GetSrqHasOwnPd())
		posted := srq.PostThese(receive)
		link := elsewhere.SRQ(srq.Handle).Connect(rc)
		messages, completions := link.SendN(1), link.Receiver.Completions(1)
		lab.Require("receives completed", len(completions)).To(Equal(1))
		if completions[0].GetStatus() == wire.Status_SUCCESS {
			lab.Vendor(check, "filled").To(Equal(want))
			link.Landed(messages, posted, completions)
		} else {
			lab.Vendor(check, "refused").To(Equal(want))
			srq.Contains("bytes written under a refused key", 0, receive.GetScatter()...)
		}
	}

	It("fills a receive whose key is in the SRQ's PD", harness.ByDevice, func() {
		ends("a receive with a key of the SRQ's PD", srq.Receive(traffic.Payload), "filled")
	})

	It("refuses a receive whose key is in the QP's PD", harness.ByDevice, func() {
		ends("a receive with a key of the QP's PD", elsewhere.Receive(traffic.Payload), "refused")
	})

	DescribeTable("writes nothing to a receive whose key", harness.ByDevice, func(bad func() *wire.RecvRequest) {
		receive := srq.PostThese(bad())[0]
		failsIn(srq.Connect(rc), receive, lab.Profile().GetBadReceiveKey())
		srq.Contains("bytes written under a refused key", 0, receive.GetScatter()...)
	},
		Entry("is in neither PD", func() *wire.RecvRequest { return elsewhere.Receive(traffic.Payload) }),
		Entry("is invalid", func() *wire.RecvRequest {
			receive := srq.Receive(traffic.Payload)
			receive.Scatter[0].KeyFlip = 0x5a5a5a
			return receive
		}),
	)
})

// xrcRequest asks for an XRC SRQ, with a new domain and CQ.
func xrcRequest(host traffic.Host) *wire.CreateSrq {
	return &wire.CreateSrq{Attr: traffic.Attr(traffic.Depth), Type: wire.SrqType_XRC.Enum(),
		Xrcd: host.Create(&wire.OpenXrcd{Context: host.Context}), Cq: host.NewCQ(0)}
}

var _ = rules.Add(harness.Rule{
	ID: "SRQ-24",
	Statement: "An XRC SRQ takes an XRC domain and a CQ. Where the profile says so, it holds both until it is " +
		"destroyed, and cannot be attached to an ordinary QP.",
	Source:    "ibv_create_srq_ex(3) for the fields; the rest is implementation, in the kernel's RDMA core",
	Needs:     []string{wire.FeatureXRC},
	NoTraffic: true,
}, func(lab *harness.Lab) {
	var create *wire.CreateSrq
	var srq *traffic.SRQ
	BeforeEach(func() {
		host := traffic.Open(lab)
		create = xrcRequest(host)
		srq = host.NewSRQWith(create)
	})

	It("holds its domain and its CQ until it is destroyed", harness.ByDriver, func() {
		want := harness.Stated(lab, lab.Profile().XrcSrqHolds)
		srq.RefusedAsStated(want, "close the domain of an XRC SRQ", srq.Try(create.GetXrcd(), &wire.Destroy{}))
		srq.RefusedAsStated(want, "destroy the CQ of an XRC SRQ", srq.Try(create.GetCq(), &wire.Destroy{}))
		srq.Destroys(srq.Handle, create.GetXrcd(), create.GetCq())
	})

	It("cannot be attached to an RC QP", harness.ByDriver, func() {
		want := harness.Stated(lab, lab.Profile().QpWithXrcSrq)
		srq.RefusedAsStated(want, "create an RC QP with an XRC SRQ",
			srq.TryCreate(srq.QPRequest(rc, create.GetCq(), srq.Handle)))
		srq.Destroys(srq.Handle)
	})
})

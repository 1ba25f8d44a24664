package ctxmem

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var sizeLimits = harness.Rule{
	ID: "CTX-10",
	Statement: "A QP is granted no less than was asked for, or is refused. Where the profile says that the device's " +
		"limits are exact, " +
		"a QP or a CQ that is one above max_qp_wr, max_sge or max_cqe is refused.",
	Source: "ibv_create_qp(3), ibv_query_device(3). Some drivers report what their most demanding kind of QP can " +
		"have, and give the others more",
	Specs: func(lab *harness.Lab) {
		traffic.OverEach("refuses a QP that is one above a limit, or grants it in full", harness.ByDriver, func(transport wire.QpType) {
			host, device := traffic.Open(lab), lab.Device()
			cq := host.NewCQ(0)
			for _, size := range []struct {
				name  string
				limit uint32
				in    func(*wire.QpCap) *uint32
			}{
				{"max_send_wr", device.GetMaxQpWr(), func(c *wire.QpCap) *uint32 { return &c.MaxSendWr }},
				{"max_recv_wr", device.GetMaxQpWr(), func(c *wire.QpCap) *uint32 { return &c.MaxRecvWr }},
				{"max_send_sge", device.GetMaxSge(), func(c *wire.QpCap) *uint32 { return &c.MaxSendSge }},
				{"max_recv_sge", device.GetMaxSge(), func(c *wire.QpCap) *uint32 { return &c.MaxRecvSge }},
			} {
				create, call := host.QPRequest(transport, cq, 0), "create with "+size.name+" one above the limit"
				*size.in(create.GetCap()) = size.limit + 1
				switch qp, result := host.TryQP(create); {
				case lab.Profile().GetLimitsAreExact():
					host.StatedRefusal(call, result)
				case result.Failed():
					host.Refused(call, result)
				default:
					lab.Require("the "+size.name+" granted", *size.in(qp.Granted())).To(BeNumerically(">", size.limit))
					host.Destroys(qp.Handle)
				}
			}
			create := host.QPRequest(transport, cq, 0)
			granted := host.NewQP(create).Granted()
			lab.Require("the max_send_wr granted", granted.GetMaxSendWr()).
				To(BeNumerically(">=", create.GetCap().GetMaxSendWr()))
		})

		It("refuses a CQ that is one above max_cqe", harness.ByDriver, func() {
			traffic.OnlyIfStated(lab, lab.Profile().GetLimitsAreExact())
			host := traffic.Open(lab)
			host.StatedRefusal("create one above max_cqe", host.Try(host.NewHandle(),
				&wire.CreateCq{Context: host.Context, Entries: lab.Device().GetMaxCqe() + 1}))
		})
	},
}

var resizedCQ = harness.Rule{
	ID: "CTX-11",
	Statement: "A driver that has ibv_resize_cq grows a CQ to at least the request, and keeps the completions that " +
		"are in it.",
	Source: "ibv_resize_cq(3)",
	Specs: func(lab *harness.Lab) {
		It("keeps the completions of a CQ that grows, and holds many more", harness.ByDriver, func() {
			const small = 4
			host := traffic.Open(lab)
			cq := host.Create(&wire.CreateCq{Context: host.Context, Entries: small})
			link := host.NewQP(host.QPRequest(rc, cq, 0)).Loop()
			// The pauses let completions gather before a resize or a poll makes room.
			writes := link.Send(link.Writes(small - 1)...)
			host.Sleep(lab.Quiet())
			result := host.Try(cq, &wire.ResizeCq{Entries: traffic.QueueDepth})
			if result.ShowsLack(lab.Profile().CqResize) {
				lab.Need("ibv_resize_cq")
			}
			if host.Accepted("resize a CQ", result) {
				writes = append(writes, link.Send(link.Writes(traffic.QueueDepth-small)...)...)
				host.Sleep(lab.Quiet())
			}
			link.Transferred(writes...)
		})
	},
}

package ctxmem

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CTX-8",
	Statement: "A QP's SQ, extra gather entries and RQ share one root table, in that order, each with levels of its " +
		"own. Every mix of one-page and larger regions must work, and after a RESET all are empty.",
	Source: "implementation: hns_roce_qp.c, hns_roce_hem.c. What RESET does is basic transport behaviour",
}, func(lab *harness.Lab) {
	// The small sizes fill at most a page of 4 KiB, and the large ones more.
	size := func(large bool, small, big uint32) (uint32, string) {
		if large {
			return big, "large"
		}
		return small, "small"
	}
	for mix := range 8 {
		sends, sq := size(mix&4 != 0, 64, 128)
		gather, extra := size(mix&2 != 0, 3, 8)
		scatter, rq := size(mix&1 != 0, 1, 8)
		text := fmt.Sprintf("keeps apart a %s SQ, %s extra entries and a %s RQ, all full at once", sq, extra, rq)
		It(text, harness.ByDriver, func() {
			if max(gather, scatter) > lab.Device().GetMaxSge() {
				lab.Skip("the device takes too few entries in a request")
			}
			host := traffic.Open(lab)
			mixed, peer := host.DeepQP(), host.DeepQP()
			mixed.Cap.MaxSendWr, mixed.Cap.MaxSendSge, mixed.Cap.MaxRecvSge = sends, gather, scatter
			link := host.Join(host.NewQP(mixed), host.NewQP(peer), lab.Path(rc))

			messages := lists.Map(link.Messages(int(sends)),
				func(m traffic.Message) traffic.Message { return m.Split(gather) })
			lengths := slices.Repeat([]uint32{traffic.Payload/scatter + 1}, int(scatter))
			receives := traffic.Times(traffic.QueueDepth, func() *wire.RecvRequest { return host.Receive(lengths...) })
			// The sends stall, since the peer has no receives yet.
			link.Sender.PostThese(receives[:len(receives)/2]...)
			link.Send(messages...)
			link.Sender.PostThese(receives[len(receives)/2:]...)
			link.Feeds(messages)
			link.Reversed().Delivers(receives...)
		})
	}

	// reconnected has carried three messages before both of its QPs were reset.
	reconnected := func(path harness.Path) *traffic.Link {
		host := traffic.Open(lab)
		link := host.LinkTo(host.NewQP(host.DeepQP()), lab.Path(rc))
		link.DeliversN(3)
		link.Reconnect(path)
		return link
	}

	It("has no receive from before a RESET", harness.ByDriver, func() {
		impatient := lab.Path(rc)
		impatient.RNRRetry = 0
		link := reconnected(impatient)
		link.SendN(1)
		ended := traffic.Statuses(link.Sender.Completions(1))
		lab.Require("how a message ends for which no receive was posted", ended).
			To(HaveExactElements(wire.Status_RNR_RETRY_EXC_ERR))
	})

	It("flushes no send from before a RESET", harness.ByDriver, func() {
		sender := reconnected(lab.Path(rc)).Sender
		sender.MoveTo(wire.QpState_ERR)
		lab.Require("completions of a QP that has posted nothing", len(sender.Drain())).To(BeZero())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-10",
	Statement: "A QP is granted no less than was asked for, or is refused. Where the profile says that the device's " +
		"limits are exact, a QP or a CQ that is one above max_qp_wr, max_sge or max_cqe is refused.",
	Source: "ibv_create_qp(3), ibv_query_device(3). Some drivers report what their most demanding kind of QP can " +
		"have, and give the others more",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	traffic.OverEach("refuses a QP that is one above a limit, or grants it in full",
		harness.ByDriver, func(transport wire.QpType) {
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
				qp, result := host.TryQP(create)
				switch {
				case lab.Profile().GetLimitsAreExact():
					host.RefusedAsStated(nil, call, result)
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
		create := &wire.CreateCq{Context: host.Context, Entries: lab.Device().GetMaxCqe() + 1}
		host.RefusedAsStated(nil, "create one above max_cqe", host.TryCreate(create))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-11",
	Statement: "A driver that has ibv_resize_cq grows a CQ to at least the request, and keeps the completions that " +
		"are in it.",
	Source: "ibv_resize_cq(3)",
}, func(lab *harness.Lab) {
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
})

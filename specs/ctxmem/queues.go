package ctxmem

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var queueRegions = harness.Rule{
	ID: "CTX-8",
	Statement: "A QP's SQ, extra gather entries and RQ share one root table, in that order, each with levels of its " +
		"own. " +
		"Every mix of one-page and larger regions must work, and after a RESET all are empty.",
	Source: "implementation: hns_roce_qp.c, hns_roce_hem.c. What RESET does is basic transport behaviour",
	Specs: func(lab *harness.Lab) {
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
			It(fmt.Sprintf("keeps apart a %s SQ, %s extra entries and a %s RQ, all full at once", sq, extra,
				rq), harness.ByDriver, func() {
				if max(gather, scatter) > lab.Device().GetMaxSge() {
					lab.Skip("the device takes too few entries in a request")
				}
				host := traffic.Open(lab)
				mixed, peer := host.QPRequest(rc, host.NewCQ(0), 0), host.QPRequest(rc, host.NewCQ(0), 0)
				mixed.Cap = &wire.QpCap{MaxSendWr: sends, MaxSendSge: gather, MaxRecvWr: traffic.QueueDepth,
					MaxRecvSge: scatter}
				peer.Cap.MaxRecvWr = traffic.QueueDepth
				link := host.Join(host.NewQP(mixed), host.NewQP(peer), lab.Path(rc))

				receives, messages := make([]*wire.RecvRequest, traffic.QueueDepth), link.Messages(int(sends))
				for i := range receives {
					receives[i] = host.Receive(slices.Repeat([]uint32{traffic.Payload/scatter + 1}, int(scatter))...)
				}
				for i, message := range messages {
					messages[i] = message.Split(gather)
				}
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
			GinkgoHelper()
			host := traffic.Open(lab)
			create := host.QPRequest(rc, host.NewCQ(0), 0)
			create.Cap.MaxRecvWr = traffic.QueueDepth
			link := host.LinkTo(host.NewQP(create), lab.Path(rc))
			link.Delivers(link.Receiver.Post(3)...)
			link.Reconnect(path)
			return link
		}

		It("has no receive from before a RESET", harness.ByDriver, func() {
			impatient := lab.Path(rc)
			impatient.RNRRetry = 0
			link := reconnected(impatient)
			link.Send(link.Messages(1)...)
			lab.Require("how a message ends for which no receive was posted",
				traffic.Statuses(link.Sender.Completions(1))).
				To(Equal([]wire.Status{wire.Status_RNR_RETRY_EXC_ERR}))
		})

		It("flushes no send from before a RESET", harness.ByDriver, func() {
			sender := reconnected(lab.Path(rc)).Sender
			sender.MoveTo(wire.QpState_ERR)
			lab.Require("completions of a QP that has posted nothing", len(sender.Drain())).To(BeZero())
		})
	},
}

package main

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var suite = harness.Suite{Name: "siw", Summary: "What an iWARP application needs of a QP before it is connected.",
	Rules: []harness.Rule{earlyFlush}}

// An iWARP application posts its receives before it connects, and needs them back if the connection is refused.
var earlyFlush = harness.Rule{
	ID:        "SIW-1",
	Statement: "A QP that enters ERR before it was ever connected flushes its receives, in the order of posting.",
	Source:    "implementation: siw_qp_nextstate_from_idle",
	Specs: func(lab *harness.Lab) {
		It("flushes each receive once, in order", harness.ByDriver, func() {
			const receives = 3
			endpoint := lab.Open()
			cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 2 * receives})
			qp := endpoint.Create(&wire.CreateQp{
				Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
				Cap: &wire.QpCap{MaxSendWr: 1, MaxSendSge: 1, MaxRecvWr: receives, MaxRecvSge: 1},
			})
			endpoint.Must(qp,
				&wire.ModifyQp{State: wire.QpState_INIT, PkeyIndex: new(uint32(0)), Access: new(uint32(0))})
			for id := range uint64(receives) {
				endpoint.Must(qp, &wire.PostRecv{Requests: []*wire.RecvRequest{{Id: id + 1,
					Scatter: []*wire.Span{endpoint.Buffer(64)}}}})
			}

			endpoint.Must(qp, &wire.ModifyQp{State: wire.QpState_ERR})

			var ids []uint64
			// The second poll watches for a completion too many.
			for _, poll := range []*wire.Poll{{Count: receives, TimeoutNs: int64(lab.Patience())},
				{Count: 1, TimeoutNs: int64(lab.Quiet())}} {
				for _, completion := range endpoint.Must(cq, poll).Result().GetCompletions().GetEntries() {
					lab.Require("the status of a receive", completion.GetStatus()).To(Equal(wire.Status_WR_FLUSH_ERR))
					ids = append(ids, completion.GetId())
				}
			}
			lab.Require("the receives flushed", ids).To(Equal([]uint64{1, 2, 3}))
		})
	},
}

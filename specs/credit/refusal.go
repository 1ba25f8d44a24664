package credit

import (
	"cmp"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

// refusedCleanly requires EINVAL for a create, and that nothing of it stays.
func refusedCleanly(h host, call string, create *wire.CreateQp) {
	GinkgoHelper()
	h.Lab.Quietly(func() {
		qps, pinned := h.Lab.Tracked("qp"), h.Pinned()
		qp, result := h.TryQP(create)
		if h.RefusedWith(wire.Errno_EINVAL, call, result); !result.Failed() {
			h.Destroys(qp.Handle)
		}
		h.Lab.Require("QPs left by the create", h.Lab.Tracked("qp")-qps).To(BeZero())
		h.Lab.Require("bytes left pinned by the create", h.Pinned()-pinned).To(BeZero())
	})
	h.Destroys(cmp.Or(create.GetXrcd(), create.GetSendCq()))
}

var noCapability = harness.Rule{
	ID:        "CREDIT-4",
	Statement: "Without the capability, a create with the flag fails and leaves nothing behind.",
	Source:    "mlx5dv_create_qp(3); that the errno is EINVAL is implementation: process_vendor_flags",
	Specs: func(lab *harness.Lab) {
		It("refuses the flag, and holds on to nothing", harness.ByDriver, harness.Without(
			wire.FeaturePacketCredits), func() {
			h := open(lab)
			refusedCleanly(h, "create with the flag", h.request(byPacket))
			h.Destroys(h.PD)
		})

		It("refuses it beside a valid flag too, and still makes other QPs", harness.ByDriver, harness.Without(
			wire.FeaturePacketCredits), func() {
			h := open(lab)
			create := h.request(byPacket)
			create.OtherFlag = wire.CreateQp_VALID
			refusedCleanly(h, "create with the flag", create)
			link := h.link(byMessage)
			link.Delivers(link.Receiver.Post(1)...)
		})
	},
}

var onlyRC = harness.Rule{
	ID:        "CREDIT-5",
	Statement: "The mode is for RC. A QP of any other type is refused, and never created without the mode.",
	Source:    "mlx5dv_query_device(3); that the errno is EINVAL is implementation",
	Specs: func(lab *harness.Lab) {
		xrc := harness.Needs(wire.FeatureXRC)
		DescribeTable("refuses the flag for", harness.ByDriver, func(kind wire.QpType) {
			h := open(lab)
			request := func(flagged bool) *wire.CreateQp {
				create := &wire.CreateQp{Type: kind}
				if kind == wire.QpType_XRC_RECV {
					create.Xrcd = h.Create(&wire.OpenXrcd{Context: h.Context})
				} else {
					create = h.QPRequest(kind, h.NewCQ(0), 0)
				}
				create.PacketCredits = flagged
				return create
			}
			if _, result := h.TryQP(request(false)); result.Failed() {
				lab.Skip("the device has no QPs of this type, so a refusal would prove nothing")
			}
			refusedCleanly(h, "create with the flag and the type "+kind.String(), request(true))
		},
			Entry("UD", wire.QpType_UD), Entry("UC", wire.QpType_UC),
			Entry("XRC_SEND", xrc, wire.QpType_XRC_SEND), Entry("XRC_RECV", xrc, wire.QpType_XRC_RECV),
		)
	},
}

var otherFlags = harness.Rule{
	ID:        "CREDIT-6",
	Statement: "The flag combines with other valid create flags. With an undefined flag, the create fails.",
	Source:    "implementation: create_qp in libmlx5",
	Specs: func(lab *harness.Lab) {
		with := func(h host, m mode, flag wire.CreateQp_OtherFlag) *wire.CreateQp {
			create := h.request(m)
			create.OtherFlag = flag
			return create
		}

		It("carries messages with a valid flag beside it", harness.ByDriver, func() {
			h := open(lab)
			link := h.Join(h.NewQP(with(h, byPacket, wire.CreateQp_VALID)),
				h.NewQP(with(h, byPacket, wire.CreateQp_VALID)), lab.Path(rc))
			link.Exchanges(oneOfEach(link, traffic.Payload)...)
		})

		It("still tells the device the mode with a valid flag beside it", harness.ByDriver, func() {
			h := open(lab)
			lab.Vendor("the mode that the device was told", h.modeOf(h.NewQP(with(h, byPacket, wire.CreateQp_VALID)))).
				To(Equal(byPacket))
		})

		DescribeTable("refuses an undefined flag", harness.ByDriver, func(m mode) {
			h := open(lab)
			_, result := h.TryQP(with(h, m, wire.CreateQp_UNDEFINED))
			lab.Vendor("create with an undefined flag", result.Cause()).To(Equal(wire.Errno_EINVAL))
		},
			Entry("beside it", byPacket), Entry("alone", byMessage),
		)
	},
}

package credit

import (
	"cmp"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-1",
	Statement: "A context reports the packet-based credit mode exactly when the device has the capability.",
	Source:    "mlx5dv_query_device(3)",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	It("reports the mode on a device that has it", harness.ByDriver, traffic.NeedsLibrary, func() {
		if lab.HasSoftDevice() &&
			slices.Contains(lab.SoftDevice().State().GetCapabilities(), wire.FeaturePacketCredits) {
			lab.Require("the context reports the mode", lab.Open().Advertises(wire.FeaturePacketCredits)).To(BeTrue())
		}
		lab.Need(wire.FeaturePacketCredits)
		h := open(lab)
		h.Accepted("create in the mode that was reported", h.TryCreate(h.request(byPacket)))
	})

	It("does not report it with the capability off", harness.ByDriver, needsMode, capabilityOff, func() {
		lab.Require("the context reports the mode", lab.Open().Advertises(wire.FeaturePacketCredits)).To(BeFalse())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-2",
	Statement: "On such a device an RC QP can be created with the flag, and the device is told the mode when the QP " +
		"is created.",
	Source: "mlx5dv_create_qp(3)",
}, func(lab *harness.Lab) {
	It("creates RC QPs with the flag, which carry a message", harness.ByDriver, func() {
		open(lab).link(byPacket).DeliversN(1)
	})

	It("tells the device before any modify, for a QP with or without an RQ", harness.ByDriver, func() {
		h := open(lab)
		for _, receives := range []uint32{traffic.QueueDepth, 0} {
			create := h.request(byPacket)
			create.Cap.MaxRecvWr = receives
			h.told(byPacket, h.NewQP(create))
		}
	})

	It("tells the device again when it refused the first create", harness.ByDriver, func() {
		h := open(lab)
		create := h.request(byPacket)
		lab.SoftDevice().Refusing(&wire.Refusal{Action: wire.Command_CREATE, Kind: wire.DeviceObject_QP}, func() {
			// A driver that tries again by itself must not drop the flag to do so.
			if qp, result := h.TryQP(create); !result.Failed() {
				h.told(byPacket, qp)
			}
		})
		h.told(byPacket, h.NewQP(create))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-3",
	Statement: "Without the flag a QP is message-based, whatever its neighbours are, or an earlier QP with its " +
		"number was.",
	Source: "mlx5dv_create_qp(3)",
}, func(lab *harness.Lab) {
	h := traffic.Fresh(lab, open)

	It("keeps each QP's mode when the two alternate on one CQ", harness.ByDriver, func() {
		modes, cq := []mode{byMessage, byPacket, byMessage, byMessage, byPacket, byPacket, byMessage}, h.NewCQ(0)
		qps := lists.Map(modes, func(m mode) traffic.QP {
			create := h.QPRequest(rc, cq, 0)
			create.PacketCredits = m == byPacket
			return h.NewQP(create).Loop().Sender
		})
		for i, qp := range qps {
			h.told(modes[i], qp)
		}
	})

	It("does not inherit the mode with the number of a QP that is gone", harness.ByDriver, func() {
		flagged, plain := h.request(byPacket), h.request(byMessage)
		lab.Quietly(func() {
			earlier := h.NewQP(flagged).Loop().Sender
			h.Destroys(earlier.Handle)
			for range 64 {
				qp := h.NewQP(plain)
				if qp.Number() == earlier.Number() {
					h.told(byMessage, qp.Loop().Sender)
					return
				}
				h.Destroys(qp.Handle)
			}
			lab.Skip("the device does not soon give a QP number out again")
		})
	})

	It("does not inherit the mode from a create that failed", harness.ByDriver, func() {
		flagged, plain := h.request(byPacket), h.request(byMessage)
		lab.Quietly(func() {
			h.Refused("create beyond rdma.max", h.TryShortOf(traffic.ObjectsLeft(0), h.NewHandle(), flagged))
			h.told(byMessage, h.NewQP(plain))
		})
	})

	It("does not take another flag for this one", harness.ByDriver, func() {
		h.told(byMessage, h.NewQP(h.flagged(byMessage, wire.CreateQp_VALID)))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CREDIT-7",
	Statement: "The mode is chosen at creation only. A QP in it goes through every state, RESET included, and " +
		"connects again.",
	Source: coverLetter,
}, func(lab *harness.Lab) {
	It("connects again after RESET, and after ERR and RESET", harness.ByDriver, func() {
		link := open(lab).link(byPacket)
		for _, last := range []wire.QpState{wire.QpState_RESET, wire.QpState_ERR, wire.QpState_RESET} {
			link.Exchanges(oneOfEach(link, 20)...)
			link.Sender.MoveTo(last)
			link.Receiver.MoveTo(last)
			link.Reconnect(lab.Path(rc))
		}
		link.Works()
	})

	It("leaves the device's mode alone at each transition", harness.ByDriver, func() {
		h := open(lab)
		qp := h.qp(byPacket)
		to := func(state wire.QpState) *wire.Op { return wire.On(qp.Handle, &wire.ModifyQp{State: state}) }
		connect := lab.Path(rc).Connect(qp.Handle, qp.Handle)
		for _, step := range slices.Concat(connect,
			[]*wire.Op{to(wire.QpState_RTS), to(wire.QpState_ERR), to(wire.QpState_RESET)}, connect) {
			h.MustAll(step)
			h.told(byPacket, qp)
		}
	})

	It("still counts packets on the wire after it has connected again", harness.ByDevice, func() {
		link := open(lab).link(byPacket)
		link.Works()
		link.Reconnect(lab.Path(rc))
		const length = 200
		sent := burst(link, nil, longWrite(link, length))
		lab.Assumed("packets sent before any answer", sent).To(BeNumerically("<", length))
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-8",
	Statement: "An RC QP on an SRQ may have the flag.",
	Source:    "implementation: no layer of the driver checks for an SRQ",
	Needs:     []string{wire.FeatureSRQ},
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	It("shares an SRQ with a QP in the other mode", harness.ByDriver, func() {
		h := open(lab)
		srq := h.NewSRQ()
		links := []*traffic.Link{h.linkTo(srq, byPacket), h.linkTo(srq, byMessage)}
		for i, receive := range srq.Post(6) {
			links[i%2].Delivers(receive)
		}
		large := links[0].Message(packets(lab, 40))
		links[0].Carries(large, srq.PostOne(large.Length))
	})

	It("tells the device the mode of a QP on an SRQ", harness.ByDriver, func() {
		h := open(lab)
		lab.Vendor(toldMode, h.modeOf(h.linkTo(h.NewSRQ(), byPacket).Receiver)).To(Equal(byPacket))
	})
})

// refusedCleanly requires EINVAL for a create, and that nothing of it stays.
func (h host) refusedCleanly(call string, create *wire.CreateQp) {
	h.Lab.Quietly(func() {
		qps, pinned := h.Lab.Tracked("qp"), h.Pinned()
		qp, result := h.TryQP(create)
		h.RefusedWith(wire.Errno_EINVAL.Enum(), call, result)
		if !result.Failed() {
			h.Destroys(qp.Handle)
		}
		h.Lab.Require("QPs left by the create", h.Lab.Tracked("qp")-qps).To(BeZero())
		h.Lab.Require("bytes left pinned by the create", h.Pinned()-pinned).To(BeZero())
	})
	h.Destroys(cmp.Or(create.GetXrcd(), create.GetSendCq()))
}

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-4",
	Statement: "Without the capability, a create with the flag fails and leaves nothing behind.",
	Source:    "mlx5dv_create_qp(3); that the errno is EINVAL is implementation: process_vendor_flags",
}, func(lab *harness.Lab) {
	It("refuses the flag, and holds on to nothing", harness.ByDriver, capabilityOff, func() {
		h := open(lab)
		h.refusedCleanly("create with the flag", h.request(byPacket))
		h.Destroys(h.PD)
	})

	It("refuses it beside a valid flag too, and still makes other QPs", harness.ByDriver, capabilityOff, func() {
		h := open(lab)
		h.refusedCleanly("create with the flag", h.flagged(byPacket, wire.CreateQp_VALID))
		h.link(byMessage).DeliversN(1)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-5",
	Statement: "The mode is for RC. A QP of any other type is refused, and never created without the mode.",
	Source:    "mlx5dv_query_device(3); that the errno is EINVAL is implementation",
}, func(lab *harness.Lab) {
	DescribeTable("refuses the flag for", harness.ByDriver, func(kind wire.QpType) {
		h := open(lab)
		request := func(flagged bool) *wire.CreateQp {
			create := &wire.CreateQp{Type: kind}
			if kind == wire.QpType_XRC_RECV {
				create.Xrcd = h.Create(&wire.OpenXrcd{Context: h.Context})
			} else {
				create = h.PlainQP(kind)
			}
			create.PacketCredits = flagged
			return create
		}
		if h.TryCreate(request(false)).Failed() {
			lab.Skip("the device has no QPs of this type, so a refusal would prove nothing")
		}
		h.refusedCleanly("create with the flag and the type "+kind.String(), request(true))
	},
		Entry("UD", wire.QpType_UD), Entry("UC", wire.QpType_UC),
		Entry("XRC_SEND", traffic.NeedsXRC, wire.QpType_XRC_SEND),
		Entry("XRC_RECV", traffic.NeedsXRC, wire.QpType_XRC_RECV),
	)
})

var _ = rules.Add(harness.Rule{
	ID:        "CREDIT-6",
	Statement: "The flag combines with other valid create flags. With an undefined flag, the create fails.",
	Source:    "implementation: create_qp in libmlx5",
}, func(lab *harness.Lab) {
	h := traffic.Fresh(lab, open)
	withBoth := func() traffic.QP { return h.NewQP(h.flagged(byPacket, wire.CreateQp_VALID)) }

	It("carries messages with a valid flag beside it", harness.ByDriver, func() {
		link := h.Join(withBoth(), withBoth(), lab.Path(rc))
		link.Exchanges(link.Requests(traffic.Payload, dataOpcodes...)...)
	})

	It("still tells the device the mode with a valid flag beside it", harness.ByDriver, func() {
		lab.Vendor(toldMode, h.modeOf(withBoth())).To(Equal(byPacket))
	})

	DescribeTable("refuses an undefined flag", harness.ByDriver, func(m mode) {
		result := h.TryCreate(h.flagged(m, wire.CreateQp_UNDEFINED))
		lab.Vendor("create with an undefined flag", result.Cause()).To(Equal(wire.Errno_EINVAL))
	},
		Entry("beside it", byPacket), Entry("alone", byMessage),
	)
})

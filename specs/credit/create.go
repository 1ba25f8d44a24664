package credit

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
)

var capability = harness.Rule{
	ID:        "CREDIT-1",
	Statement: "A context reports the packet-based credit mode exactly when the device has the capability.",
	Source:    "mlx5dv_query_device(3)",
	Specs: func(lab *harness.Lab) {
		It("reports the mode on a device that has it", harness.ByDriver, func() {
			if lab.HasSoftDevice() &&
				slices.Contains(lab.SoftDevice().State().GetCapabilities(), wire.FeaturePacketCredits) {
				lab.Require("the context reports the mode", lab.Open().Advertises(wire.FeaturePacketCredits)).
					To(BeTrue())
			}
			lab.Need(wire.FeaturePacketCredits)
			h := open(lab)
			_, result := h.TryQP(h.request(byPacket))
			h.Accepted("create in the mode that was reported", result)
		})

		It("does not report it with the capability off", harness.ByDriver, harness.Needs(
			wire.FeaturePacketCredits), harness.Without(wire.FeaturePacketCredits), func() {
			lab.Require("the context reports the mode", lab.Open().Advertises(wire.FeaturePacketCredits)).To(BeFalse())
		})
	},
}

var creation = harness.Rule{
	ID: "CREDIT-2",
	Statement: "On such a device an RC QP can be created with the flag, and the device is told the mode when the QP " +
		"is created.",
	Source: "mlx5dv_create_qp(3)",
	Specs: func(lab *harness.Lab) {
		It("creates RC QPs with the flag, which carry a message", harness.ByDriver, func() {
			link := open(lab).link(byPacket)
			link.Delivers(link.Receiver.Post(1)...)
		})

		It("tells the device before any modify, for a QP with or without an RQ", harness.ByDriver, func() {
			h := open(lab)
			for _, receives := range []uint32{traffic.QueueDepth, 0} {
				create := h.request(byPacket)
				create.Cap.MaxRecvWr = receives
				lab.Require("the mode that the device was told", h.modeOf(h.NewQP(create))).To(Equal(byPacket))
			}
		})

		It("tells the device again when it refused the first create", harness.ByDriver, func() {
			h := open(lab)
			create := h.request(byPacket)
			lab.SoftDevice().Refusing(&wire.Refusal{Action: wire.Command_CREATE, Kind: wire.DeviceObject_QP}, func() {
				// A driver that tries again by itself must not drop the flag to do so.
				if qp, result := h.TryQP(create); !result.Failed() {
					lab.Require("the mode that the device was told", h.modeOf(qp)).To(Equal(byPacket))
				}
			})
			lab.Require("the mode that the device was told", h.modeOf(h.NewQP(create))).To(Equal(byPacket))
		})
	},
}

var defaultMode = harness.Rule{
	ID: "CREDIT-3",
	Statement: "Without the flag a QP is message-based, whatever its neighbours are, or an earlier QP with its " +
		"number was.",
	Source: "mlx5dv_create_qp(3)",
	Specs: func(lab *harness.Lab) {
		var h host
		BeforeEach(func() { h = open(lab) })

		It("keeps each QP's mode when the two alternate on one CQ", harness.ByDriver, func() {
			modes, cq := []mode{byMessage, byPacket, byMessage, byMessage, byPacket, byPacket, byMessage}, h.NewCQ(0)
			var qps []traffic.QP
			for _, m := range modes {
				create := h.QPRequest(rc, cq, 0)
				create.PacketCredits = m == byPacket
				qps = append(qps, h.NewQP(create).Loop().Sender)
			}
			for i, qp := range qps {
				lab.Require("the mode that the device was told", h.modeOf(qp)).To(Equal(modes[i]))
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
						lab.Require("the mode that the device was told", h.modeOf(qp.Loop().Sender)).
							To(Equal(byMessage))
						return
					}
					h.Destroys(qp.Handle)
				}
				lab.Skip("the device does not soon give a QP number out again")
			})
		})

		It("does not inherit the mode from a create that failed", harness.ByDriver, func() {
			short := &wire.Shortage{Of: &wire.Shortage_Objects{}}
			flagged, plain := h.request(byPacket), h.request(byMessage)
			lab.Quietly(func() {
				h.Refused("create beyond rdma.max", h.TryShortOf(short, h.NewHandle(), flagged))
				lab.Require("the mode that the device was told", h.modeOf(h.NewQP(plain))).To(Equal(byMessage))
			})
		})

		It("does not take another flag for this one", harness.ByDriver, func() {
			create := h.request(byMessage)
			create.OtherFlag = wire.CreateQp_VALID
			lab.Require("the mode that the device was told", h.modeOf(h.NewQP(create))).To(Equal(byMessage))
		})
	},
}

var states = harness.Rule{
	ID: "CREDIT-7",
	Statement: "The mode is chosen at creation only. A QP in it goes through every state, RESET included, and " +
		"connects again.",
	Source: coverLetter,
	Specs: func(lab *harness.Lab) {
		It("connects again after RESET, and after ERR and RESET", harness.ByDriver, func() {
			link := open(lab).link(byPacket)
			for _, last := range []wire.QpState{wire.QpState_RESET, wire.QpState_ERR, wire.QpState_RESET} {
				link.Exchanges(oneOfEach(link, packets(lab, 20))...)
				link.Sender.MoveTo(last)
				link.Receiver.MoveTo(last)
				link.Reconnect(lab.Path(rc))
			}
			link.Works()
		})

		It("leaves the device's mode alone at each transition", harness.ByDriver, func() {
			h := open(lab)
			qp := h.NewQP(h.request(byPacket))
			to := func(state wire.QpState) *wire.Op { return wire.On(qp.Handle, &wire.ModifyQp{State: state}) }
			connect := lab.Path(rc).Connect(qp.Handle, qp.Handle)
			for _, step := range slices.Concat(connect,
				[]*wire.Op{to(wire.QpState_RTS), to(wire.QpState_ERR), to(wire.QpState_RESET)}, connect) {
				h.MustAll(step)
				lab.Require("the mode that the device was told", h.modeOf(qp)).To(Equal(byPacket))
			}
		})

		It("still counts packets on the wire after it has connected again", harness.ByDevice, func() {
			link := open(lab).link(byPacket)
			link.Works()
			link.Reconnect(lab.Path(rc))
			const length = 200
			lab.Assumed("packets sent before any answer",
				len(burst(link, link.Request(wire.Opcode_RDMA_WRITE, packets(lab, length))))).
				To(BeNumerically("<", length))
		})
	},
}

var withSRQ = harness.Rule{
	ID:        "CREDIT-8",
	Statement: "An RC QP on an SRQ may have the flag.",
	Source:    "implementation: no layer of the driver checks for an SRQ",
	Needs:     []string{wire.FeatureSRQ},
	LendsSRQs: true,
	Specs: func(lab *harness.Lab) {
		It("shares an SRQ with a QP in the other mode", harness.ByDriver, func() {
			h := open(lab)
			srq := h.NewSRQ()
			links := []*traffic.Link{h.linkTo(srq, byPacket), h.linkTo(srq, byMessage)}
			for i, receive := range srq.Post(6) {
				links[i%2].Delivers(receive)
			}
			large := links[0].Message(packets(lab, 40))
			links[0].Carries(large, srq.PostThese(srq.Receive(large.Length))[0])
		})

		It("tells the device the mode of a QP on an SRQ", harness.ByDriver, func() {
			h := open(lab)
			lab.Vendor("the mode that the device was told", h.modeOf(h.linkTo(h.NewSRQ(), byPacket).Receiver)).
				To(Equal(byPacket))
		})
	},
}

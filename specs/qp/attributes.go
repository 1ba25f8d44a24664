package qp

import (
	"bytes"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// settings has a valid value for each attribute of a QP that is its own peer. Between the two sets, each bit is both 0
// and 1.
func settings(qp traffic.QP, set int) *wire.ModifyQp {
	of := func(values ...uint32) *uint32 { return &values[set] }
	// iWARP has other states and attributes, and so no path.
	device, path := qp.Device(), qp.Lab.Path(traffic.RC)
	reads := min(device.GetLimits().GetMaxQpRdAtom(), device.GetLimits().GetMaxQpInitRdAtom())
	return &wire.ModifyQp{
		PkeyIndex: of(0, 0), Qkey: of(0x25a5c3e1, 0x5a5a3c1e), Peer: wire.QP(qp.Handle),
		Access: of(uint32(wire.Access_REMOTE_WRITE),
			uint32(wire.Access_REMOTE_READ|wire.Access_REMOTE_ATOMIC)&usable(device)),
		Mtu: of(min(1024, path.MTU), 512), RecvPsn: of(0xa5c3e1, 0x5a3c1e), SendPsn: of(0x3c96a5, 0xc3695a),
		// A device may round these up to a power of two.
		MaxDestRdAtomic: of(min(2, reads), min(4, reads)), MaxRdAtomic: of(min(8, reads), 1),
		MinRnrTimer: of(10, 21), Timeout: of(18, 13), RetryCount: of(5, 2), RnrRetry: of(3, 4),
		Address: &wire.Address{Gid: path.Address.GetGid(), Lid: path.Address.GetLid(),
			ServiceLevel: *of(5, 2),
			Route: &wire.Route{HopLimit: *of(0x55, 0xaa), TrafficClass: *of(0xa8, 0x54),
				FlowLabel: *of(0xa5a5a, 0x5a5a5)}},
	}
}

// usable leaves out the right to atomics on a device that has none.
func usable(device *wire.Device) uint32 {
	if device.Advertises(wire.FeatureAtomics) {
		return harness.FullAccess
	}
	return harness.FullAccess &^ uint32(wire.Access_REMOTE_ATOMIC)
}

// shows requires that each attribute of a mask is seen as it was set.
func shows(qp traffic.QP, where string, seen *wire.QpAttributes, set *wire.ModifyQp, mask ops.Mask) {
	check := func(bit wire.Attribute, name string, seen, set uint32) {
		if mask&bit != 0 {
			qp.Lab.Require(name+" "+where, seen).To(Equal(set))
		}
	}
	same := func(bit wire.Attribute, name string, same bool) {
		if mask&bit != 0 {
			qp.Lab.Require(name+" "+where+" is the one set", same).To(BeTrue())
		}
	}
	check(wire.Attribute_QP_PORT, "port_num", seen.GetPort(), max(seen.GetPort(), 1))
	check(wire.Attribute_QP_PKEY_INDEX, "pkey_index", seen.GetPkeyIndex(), set.GetPkeyIndex())
	check(wire.Attribute_QP_QKEY, "qkey", seen.GetQkey(), set.GetQkey())
	// Local write is no attribute of a QP, and drivers add or drop it.
	rights := ^uint32(wire.Access_LOCAL_WRITE)
	if mask&wire.Attribute_QP_MAX_DEST_RD_ATOMIC == 0 {
		// Without room for them, as on UC, the rights to read and to atomics give nothing and may be dropped.
		rights = uint32(wire.Access_REMOTE_WRITE)
	}
	check(wire.Attribute_QP_ACCESS_FLAGS, "qp_access_flags", seen.GetAccess()&rights, set.GetAccess()&rights)
	check(wire.Attribute_QP_PATH_MTU, "path_mtu", seen.GetMtu(), set.GetMtu())
	same(wire.Attribute_QP_DEST_QPN, "dest_qp_num", seen.GetPeer() == qp.Number())
	check(wire.Attribute_QP_RQ_PSN, "rq_psn", seen.GetRecvPsn(), set.GetRecvPsn())
	check(wire.Attribute_QP_SQ_PSN, "sq_psn", seen.GetSendPsn(), set.GetSendPsn())
	check(wire.Attribute_QP_MAX_DEST_RD_ATOMIC, "max_dest_rd_atomic", seen.GetMaxDestRdAtomic(),
		set.GetMaxDestRdAtomic())
	check(wire.Attribute_QP_MAX_QP_RD_ATOMIC, "max_rd_atomic", seen.GetMaxRdAtomic(), set.GetMaxRdAtomic())
	check(wire.Attribute_QP_MIN_RNR_TIMER, "min_rnr_timer", seen.GetMinRnrTimer(), set.GetMinRnrTimer())
	check(wire.Attribute_QP_TIMEOUT, "timeout", seen.GetTimeout(), set.GetTimeout())
	check(wire.Attribute_QP_RETRY_CNT, "retry_cnt", seen.GetRetryCount(), set.GetRetryCount())
	check(wire.Attribute_QP_RNR_RETRY, "rnr_retry", seen.GetRnrRetry(), set.GetRnrRetry())
	path := func(bit wire.Attribute, prefix string, seen, set *wire.Address) {
		check(bit, prefix+"sl", seen.GetServiceLevel(), set.GetServiceLevel())
		same(bit, prefix+"dgid", bytes.Equal(seen.GetGid(), set.GetGid()))
		check(bit, prefix+"traffic_class", seen.GetRoute().GetTrafficClass(), set.GetRoute().GetTrafficClass())
		check(bit, prefix+"flow_label", seen.GetRoute().GetFlowLabel(), set.GetRoute().GetFlowLabel())
		// On Ethernet the kernel takes the hop limit from its routes.
		if !qp.Device().GetEthernet() {
			check(bit, prefix+"hop_limit", seen.GetRoute().GetHopLimit(), set.GetRoute().GetHopLimit())
			same(bit, prefix+"dlid", seen.GetLid() == set.GetLid())
		}
	}
	path(wire.Attribute_QP_AV, "", seen.GetAddress(), set.GetAddress())
	path(wire.Attribute_QP_ALT_PATH, "alternate ", seen.GetAlternate().GetAddress(), set.GetAlternate().GetAddress())
	check(wire.Attribute_QP_ALT_PATH, "alt_timeout", seen.GetAlternate().GetTimeout(), set.GetAlternate().GetTimeout())
}

// keepsAttributes declares the specs for one way to see a QP's attributes.
func keepsAttributes(lab *harness.Lab, where string, see func(traffic.QP) *wire.QpAttributes) {
	host := traffic.Fresh(lab, traffic.Open)
	bringUp := func(qp traffic.QP, transport wire.QpType, all *wire.ModifyQp) (given ops.Mask) {
		for _, state := range upwards[1:] {
			move := rise(transport, all, state)
			qp.Must(qp.Handle, move)
			given |= ops.MaskOf(move)
		}
		return given
	}

	traffic.Over(everyTransport, "has each attribute as it was set, and anew after a reset", harness.ByDriver,
		func(transport wire.QpType) {
			qp := anyQP(*host, transport)
			for set := range 2 {
				all := settings(qp, set)
				given := bringUp(qp, transport, all)
				if transport == wire.QpType_XRC_SEND {
					// It answers nothing, and so has no use for rights.
					given &^= wire.Attribute_QP_ACCESS_FLAGS
				}
				shows(qp, where, see(qp), all, given)
				qp.MoveTo(reset)
			}
		})

	traffic.Over(traffic.All, "changes an optional attribute, and no other", harness.ByDriver,
		func(transport wire.QpType) {
			qp := anyQP(*host, transport)
			now, next := settings(qp, 0), settings(qp, 1)
			given := bringUp(qp, transport, now)
			transition, _ := ops.TransitionOf(transport, rts, rts)
			for i, bit := range attributes(transition.Optional) {
				move := masked(next, rts, bit)
				// The state may be left out if it stays.
				move.MaskFlip ^= uint32(wire.Attribute_QP_STATE) * uint32(1-i%2)
				if !qp.Accepted("a change of "+bit.String()+" in RTS", qp.Try(qp.Handle, move)) {
					return
				}
				switch bit {
				case wire.Attribute_QP_ACCESS_FLAGS:
					now.Access = next.Access
				case wire.Attribute_QP_QKEY:
					now.Qkey = next.Qkey
				default:
					now.MinRnrTimer = next.MinRnrTimer
				}
				shows(qp, where, see(qp), now, given)
			}
		})

	traffic.Over(traffic.All, "takes what was changed in INIT", harness.ByDriver, func(transport wire.QpType) {
		qp := anyQP(*host, transport)
		all := settings(qp, 1)
		qp.Must(qp.Handle, rise(transport, settings(qp, 0), initial))
		again := rise(transport, all, initial)
		qp.MustAll(wire.On(qp.Handle, again), wire.On(qp.Handle, rise(transport, all, rtr)),
			wire.On(qp.Handle, rise(transport, all, rts)))
		shows(qp, where+" after a change in INIT", see(qp), all, ops.MaskOf(again))
	})

	It("has an alternate path as it was set", harness.ByDriver, harness.Needs(wire.FeaturePathMigration), func() {
		qp := anyQP(*host, traffic.RC)
		all := settings(qp, 0)
		given := bringUp(qp, traffic.RC, all)
		all.Alternate = &wire.AlternatePath{Address: settings(qp, 1).GetAddress(), Timeout: 13}
		qp.Must(qp.Handle, &wire.ModifyQp{State: rts, Alternate: all.GetAlternate(),
			Migration: wire.Migration_REARM.Enum()})
		shows(qp, where, see(qp), all, given|wire.Attribute_QP_ALT_PATH)
	})
}

var _ = rules.Add(harness.Rule{
	ID:        "QP-2",
	Statement: "A query returns what was set and what was granted, for each attribute and each kind of QP.",
	Source:    "ibv_query_qp(3) and ibv_create_qp(3)",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	query := func(qp traffic.QP) *wire.Qp {
		return qp.Must(qp.Handle, &wire.QueryQp{Attributes: true}).Result().GetQp()
	}
	keepsAttributes(lab, "in a query", func(qp traffic.QP) *wire.QpAttributes { return query(qp).GetAttributes() })

	traffic.Over(traffic.All, "has what it was created with", harness.ByDriver, func(transport wire.QpType) {
		host := traffic.Open(lab)
		for i, inline := range []uint32{0, 40} {
			receives := host.NewCQ(0)
			var asked *wire.CreateQp
			qp := host.NewShaped(transport, traffic.Depths(20, 70), traffic.Entries(3), traffic.Inline(inline),
				traffic.OnCQ(host.NewCQ(0)),
				func(create *wire.CreateQp) { create.RecvCq, create.SignalAll, asked = receives, i == 1, create })
			qp.Must(qp.Handle, rise(transport, settings(qp, 0), initial))
			seen, granted := query(qp), qp.Granted()
			lab.Require("qp_type", seen.GetAttributes().GetType()).To(Equal(transport))
			lab.Require("sq_sig_all", seen.GetAttributes().GetSignalAll()).To(Equal(asked.GetSignalAll()))
			lab.Require("the CQs are those given", proto.Equal(seen.GetMembers(),
				&wire.Members{SendCq: asked.GetSendCq(), RecvCq: receives})).To(BeTrue())
			for _, size := range traffic.Sizes {
				lab.Require(size.Name+" is the one granted", *size.Of(seen.GetCap()) == *size.Of(granted)).To(BeTrue())
			}
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "QP-3",
	Statement: "The device is given each attribute of a QP as it was set. A query alone could read back a field that " +
		"is misplaced.",
	Source:    "ibv_modify_qp(3)",
	NoTraffic: true,
}, func(lab *harness.Lab) {
	BeforeEach(func() { lab.SoftDevice() })
	keepsAttributes(lab, "in the device", func(qp traffic.QP) *wire.QpAttributes {
		return qp.OnDevice(wire.DeviceObject_QP, qp.Number()).GetAttributes()
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "QP-11",
	Statement: "The struct of each object points to what it was made with, by whichever call it was made.",
	Source:    "the structs of verbs.h, which programs read",
	Needs:     []string{wire.FeatureLibibverbs},
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	has := func(what string, object wire.Handle, want *wire.Members) {
		seen := host.Must(object, &wire.ReadMembers{}).Result().GetMembers()
		for _, member := range []struct {
			name string
			of   func(*wire.Members) uint32
		}{
			{"context", (*wire.Members).GetContext}, {"pd", (*wire.Members).GetPd},
			{"send_cq", (*wire.Members).GetSendCq},
			{"recv_cq", (*wire.Members).GetRecvCq}, {"srq", (*wire.Members).GetSrq},
			{"channel", (*wire.Members).GetChannel},
		} {
			if want.Context = host.Context; member.of(want) != 0 {
				lab.Require("the "+member.name+" of "+what+" is right", member.of(seen) == member.of(want)).To(BeTrue())
			}
		}
	}

	It("has the members of a PD, region, address handle, channel and CQ", harness.ByDriver, func() {
		channel := host.Create(&wire.CreateChannel{Context: host.Context})
		has("a PD", host.PD, &wire.Members{})
		has("a channel", channel, &wire.Members{})
		has("a CQ", host.Create(&wire.CreateCq{Context: host.Context, Entries: 1, Channel: channel}),
			&wire.Members{Channel: channel})
		has("a region", host.Buffer(1).GetMr(), &wire.Members{Pd: host.PD})
		has("an address handle", host.Create(&wire.CreateAh{Pd: host.PD, Address: lab.Path(traffic.UD).Address}),
			&wire.Members{Pd: host.PD})
	})

	traffic.Over(traffic.All, "has the members of a QP", harness.ByDriver, func(transport wire.QpType) {
		sends, receives := host.NewCQ(0), host.NewCQ(0)
		qp := host.NewShaped(transport, func(create *wire.CreateQp) { create.SendCq, create.RecvCq = sends, receives })
		has("a QP", qp.Handle, &wire.Members{Pd: host.PD, SendCq: sends, RecvCq: receives})
		host.MustAll(lab.Path(transport).Connect(qp.Handle, qp.Handle)...)
		seen := host.Must(qp.Handle, &wire.ReadMembers{}).Result().GetMembers()
		lab.Require("the qp_type of a QP", seen.GetQpType()).To(Equal(transport))
		lab.Require("the state of a QP", seen.GetQpState()).To(Equal(rts))
	})

	It("has the members of a plain SRQ from either call, and of its QP", harness.ByDriver, traffic.NeedsSRQ, func() {
		srq, extended := host.NewSRQ(), host.NewHandle()
		has("an SRQ", srq.Handle, &wire.Members{Pd: host.PD})
		has("a QP with an SRQ", srq.Attach(traffic.RC).Handle, &wire.Members{Pd: host.PD, Srq: srq.Handle})
		host.Has("ibv_create_srq_ex", host.Try(extended,
			&wire.CreateSrq{Pd: host.PD, Attr: traffic.Attr(1), Type: wire.SrqType_BASIC.Enum()}), nil)
		has("an SRQ from ibv_create_srq_ex", extended, &wire.Members{Pd: host.PD})
	})

	It("has the members of an XRC SRQ", harness.ByDriver, traffic.NeedsXRC, func() {
		has("an XRC SRQ", host.Create(&wire.CreateSrq{Pd: host.PD, Attr: traffic.Attr(1), Type: wire.SrqType_XRC.Enum(),
			Xrcd: host.Create(&wire.OpenXrcd{Context: host.Context}), Cq: host.NewCQ(0)}), &wire.Members{Pd: host.PD})
	})
})

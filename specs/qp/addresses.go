package qp

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "QP-9",
	Statement: "Each address handle keeps its own address and holds its PD. One that is made from a datagram's " +
		"completion leads back to the sender.",
	Source: "ibv_create_ah(3) and ibv_create_ah_from_wc(3)",
}, func(lab *harness.Lab) {
	link := traffic.Fresh(lab, func(*harness.Lab) traffic.Link { return *traffic.Open(lab).Pair(traffic.UD) })
	withClass := func(class uint32) wire.Handle {
		to := link.Receiver.Device().GetAddress()
		return link.Sender.Create(&wire.CreateAh{Pd: link.Sender.PD,
			Address: &wire.Address{Gid: to.GetGid(), Lid: to.GetLid(),
				Route: &wire.Route{HopLimit: 9, TrafficClass: class}}})
	}
	// through returns a datagram's completion, and where its route header is.
	through := func(ah wire.Handle) (*wire.Completion, *wire.Span) {
		link.AH = ah
		receive := link.Receiver.Post(1)[0]
		return link.Carries(link.Message(traffic.Payload), receive),
			&wire.Span{Mr: receive.Scatter[0].GetMr(), Offset: receive.Scatter[0].GetOffset(), Length: traffic.GRH}
	}

	for _, routed := range []bool{false, true} {
		It("answers a datagram "+map[bool]string{false: "with a plain address", true: "that has a route"}[routed],
			harness.ByDriver, func() {
				if routed {
					link.AH = withClass(0x20)
				}
				completion, header := through(link.AH)
				back := link.Reversed()
				back.AH = back.Sender.NewHandle()
				if back.Accepted("ibv_create_ah_from_wc", back.Sender.Try(back.AH,
					&wire.CreateAh{Pd: back.Sender.PD, ReplyTo: completion, RouteHeader: header})) {
					answer := back.Message(traffic.Payload)
					answer.Datagram.Qp = &wire.QpRef{By: &wire.QpRef_Number{Number: completion.GetSourceQpNumber()}}
					back.Carry("an answer to the sender", answer)
				}
			})
	}

	It("keeps its own address while others come and go", harness.ByDriver, func() {
		handles := []wire.Handle{withClass(0x20), withClass(0x40), withClass(0x60)}
		link.Destroys(handles[1])
		handles[1] = withClass(0x80)
		for i, class := range []uint32{0x20, 0x80, 0x60} {
			_, room := through(handles[i])
			header, _ := wire.ParseRouteHeader(link.Must(0, &wire.Read{Span: room}).Result().GetData())
			lab.Require("the traffic class of each handle", header.TrafficClass&^3).To(Equal(class))
		}
	})

	It("holds its PD", harness.ByDriver, harness.OnlyClassic, func() {
		other := link.Sender.WithNewPD()
		ah := other.Create(&wire.CreateAh{Pd: other.PD, Address: link.Path.Address})
		if refused(other, "free the PD of an address handle", other.PD) {
			other.Destroys(ah, other.PD)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "QP-10",
	Statement: "Each UD QP that is attached to a group gets one copy of its datagrams, until it is detached. No " +
		"other QP is attached, and none is destroyed while it is.",
	Source: "ibv_attach_mcast(3), ibv_create_qp(3) and InfiniBand Architecture 10.5",
	Needs:  []string{wire.FeatureMulticast},
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	newMember := func() traffic.QP {
		qp := host.NewShaped(traffic.UD)
		host.MustAll(lab.Path(traffic.UD).Connect(qp.Handle, 0)...)
		return qp
	}
	attach := func(qp traffic.QP, group uint32) wire.Handle {
		return host.Create(&wire.AttachMulticast{Qp: qp.Handle, Group: host.Group(group)})
	}

	It("delivers to each member, and to no other", harness.ByDevice, func() {
		if !lab.HasSoftDevice() {
			traffic.OnlyIfStated(lab, lab.Profile().GetMulticastLoopsBack())
		}
		link := &traffic.Link{Host: *host, Sender: newMember(), Path: lab.Path(traffic.UD)}
		link.AH = host.Create(&wire.CreateAh{Pd: host.PD, Address: host.Group(0)})
		first, second, outsider := newMember(), newMember(), newMember()
		leaves := attach(first, 0)
		attach(second, 0)
		attach(outsider, 1)
		outsider.Post(1)
		reaches := func(check string, members ...traffic.QP) {
			receives := lists.Map(members, func(qp traffic.QP) []*wire.RecvRequest { return qp.Post(1) })
			m := link.Message(traffic.Payload)
			m.Datagram.Qp = &wire.QpRef{By: &wire.QpRef_Number{Number: ops.MulticastQP}}
			link.Completes(m)
			for i, member := range members {
				link.Receiver = member
				link.Received(check, []traffic.Message{m}, receives[i])
			}
		}
		reaches("what is wrong at a member", first, second)
		host.Destroys(leaves)
		first.Post(1)
		reaches("what is wrong at the member that is left", second)
		second.Post(1)
		for _, qp := range []traffic.QP{first, second, outsider} {
			qp.CompletesNothing("completions of a QP that is no member, or second copies")
		}
	})

	It("does not destroy a QP until it has left each group", harness.ByDriver, harness.OnlyClassic, func() {
		qp := newMember()
		for _, group := range []wire.Handle{attach(qp, 0), attach(qp, 1)} {
			host.Busy("destroy a QP that is attached", qp.Handle)
			host.Destroys(group)
		}
		host.Destroys(qp.Handle)
	})

	It("attaches no RC QP, and none to the address of a port", harness.ByDriver, harness.OnlyClassic, func() {
		host.Refused("attach an RC QP", host.TryCreate(&wire.AttachMulticast{Qp: host.NewShaped(traffic.RC).Handle,
			Group: host.Group(0)}))
		host.Refused("attach to the address of a port", host.TryCreate(&wire.AttachMulticast{Qp: newMember().Handle,
			Group: lab.Device().GetAddress()}))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "QP-12",
	Statement: "A parent domain stands for its PD in each call, with or without a thread domain. It holds both, and " +
		"what is made in it holds it.",
	Source: "ibv_alloc_parent_domain(3), ibv_alloc_td(3) and ibv_create_cq_ex(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	made := func(call string, verb wire.Verb) wire.Handle {
		handle := host.NewHandle()
		host.Has(call, host.Try(handle, verb), nil)
		return handle
	}
	// inParent returns a host whose PD is a parent domain.
	inParent := func(pd, td wire.Handle) traffic.Host {
		return host.InPD(made("ibv_alloc_parent_domain", &wire.AllocParentDomain{Pd: pd, Td: td}))
	}
	newTD := func() wire.Handle { return made("ibv_alloc_td", &wire.AllocTd{Context: host.Context}) }
	cqIn := func(parent traffic.Host) wire.Handle {
		if !lab.Extended() {
			return parent.NewCQ(0)
		}
		return made("a CQ in a parent domain", &wire.CreateCq{Context: host.Context, Entries: traffic.Roomy,
			Extended: &wire.ExtendedCq{Pd: parent.PD}})
	}

	for _, threaded := range []bool{false, true} {
		text := map[bool]string{false: "that has no thread domain", true: "that has a thread domain"}[threaded]
		traffic.OverEach("carries messages in one "+text, harness.ByDriver, func(transport wire.QpType) {
			var td wire.Handle
			if threaded {
				td = newTD()
			}
			parent := inParent(host.PD, td)
			receiver := parent.Shaped(transport, traffic.OnCQ(cqIn(parent)))
			if lab.Device().Advertises(wire.FeatureSRQ) {
				receiver.Srq, receiver.Cap.MaxRecvWr, receiver.Cap.MaxRecvSge = parent.NewSRQ().Handle, 0, 0
			}
			link := host.Join(parent.NewShaped(transport, traffic.OnCQ(cqIn(parent))), parent.NewQP(receiver),
				lab.Path(transport))
			link.Carry("requests in a parent domain", link.Requests(traffic.Payload, link.Movers()...)...)
			// The keys of the PD itself serve as well.
			link.Sender.Host, link.Receiver.Host = *host, *host
			link.Carry("requests with the keys of its PD", link.Requests(traffic.Payload, link.Movers()...)...)
			link.Receiver.MoveTo(reset)
			link.Close()
		})
	}

	It("holds its PD and its thread domain", harness.ByDriver, harness.OnlyClassic, func() {
		pd, td := host.WithNewPD().PD, newTD()
		parent := inParent(pd, td)
		if refused(*host, "free the PD of a parent domain", pd) &&
			refused(*host, "free the thread domain of a parent domain", td) {
			host.Destroys(parent.PD, td, pd)
		}
	})

	for _, child := range []struct {
		name   string
		labels Labels
		make   func(traffic.Host) wire.Handle
	}{
		{"a QP", nil, func(parent traffic.Host) wire.Handle { return parent.NewShaped(traffic.RC).Handle }},
		{"an extended CQ", harness.OnlyExtended, cqIn},
	} {
		It("is held by "+child.name, harness.ByDriver, child.labels, func() {
			parent := inParent(host.PD, newTD())
			handle := child.make(parent)
			if refused(*host, "free a parent domain that has "+child.name, parent.PD) {
				host.Destroys(handle, parent.PD)
			}
		})
	}
})

// refused requires that an object in use is not destroyed, which the library decides.
func refused(host traffic.Host, call string, object wire.Handle) bool {
	result := host.Try(object, &wire.Destroy{})
	host.Refused(call, result)
	return result.Failed()
}

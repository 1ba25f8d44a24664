package send

import (
	"bytes"
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "SEND-13",
	Statement: "The completion of a datagram names its sender, and the 40 bytes before its payload are its route " +
		"header if the completion says so. One with another Q_Key is dropped, and one above the MTU is not sent.",
	Source: "ibv_poll_cq(3), ibv_post_recv(3), ibv_create_ah(3) and InfiniBand Architecture 9.8.3 and A17.4.5",
}, func(lab *harness.Lab) {
	link := traffic.Fresh(lab, func(*harness.Lab) traffic.Link { return *traffic.Open(lab).Pair(traffic.UD) })

	// sendsTo checks all that the receiver learns of a datagram.
	sendsTo := func(link *traffic.Link, to *wire.Address, from []byte) {
		const length, padded, headers, udp = 101, 104, 24, 8
		m, receive := link.Message(length), link.Receiver.Inbox.PostOne(traffic.GRH+length)
		m.Datagram.Ah = link.Sender.Create(&wire.CreateAh{Pd: link.Sender.PD, Address: to})
		c, ethernet := link.Carries(m, receive), lab.Device().GetEthernet()
		lab.Require("the source QP is the sender", c.GetSourceQpNumber() == link.Sender.Number()).To(BeTrue())
		if !ethernet {
			lab.Require("the source LID", c.GetSourceLid()).To(Equal(link.Sender.Device().GetAddress().GetLid()))
			lab.Require("the service level", c.GetServiceLevel()).To(Equal(to.GetServiceLevel()))
			lab.Require("the path bits", c.GetPathBits()).To(BeZero())
		}
		route := ops.RouteOf(to, ethernet)
		if !lab.Require("the completion has the GRH flag", c.GetHasGrh()).To(Equal(route != nil)) || route == nil {
			return
		}
		room := &wire.Span{Mr: receive.Scatter[0].GetMr(), Offset: receive.Scatter[0].GetOffset(), Length: traffic.GRH}
		header, valid := wire.ParseRouteHeader(link.Must(0, &wire.Read{Span: room}).Result().GetData())
		if !lab.Require("the 40 bytes are a route header", valid).To(BeTrue()) {
			return
		}
		lab.Require("the header's source is the sender's GID", bytes.Equal(header.Source, from)).To(BeTrue())
		lab.Require("the header's destination is the GID given", bytes.Equal(header.Destination, to.GetGid())).
			To(BeTrue())
		// The low bits are for congestion marks.
		lab.Require("the header's traffic class", header.TrafficClass&^3).To(Equal(route.GetTrafficClass()))
		lab.Require("the header's length", header.Length).
			To(BeEquivalentTo(padded + headers + map[bool]int{true: udp}[header.OverUDP]))
		// A driver may choose a flow label for 0, and on Ethernet the kernel takes the hop limit from its routes.
		if !header.IPv4 && route.GetFlowLabel() != 0 {
			lab.Require("the header's flow label", header.FlowLabel).To(Equal(route.GetFlowLabel()))
		}
		if !ethernet {
			lab.Require("the header's hop limit", header.HopLimit).To(Equal(route.GetHopLimit()))
		}
	}
	routed := func(to *wire.Address, route *wire.Route) *wire.Address {
		return &wire.Address{Gid: to.GetGid(), Lid: to.GetLid(), Route: route}
	}
	routes := []*wire.Route{{HopLimit: 0x55, TrafficClass: 0xa8, FlowLabel: 0xa5a5a},
		{HopLimit: 0xaa, TrafficClass: 0x54, FlowLabel: 0x5a5a5}}

	It("tells of its sender with a plain address", harness.ByDriver, func() {
		sendsTo(link, link.Receiver.Device().GetAddress(), link.Sender.Device().GetAddress().GetGid())
	})

	It("tells of its sender and its route", harness.ByDriver, func() {
		for i, route := range routes {
			to := routed(link.Receiver.Device().GetAddress(), route)
			if lab.HasSoftDevice() {
				// A real fabric may have no lane for these.
				to.ServiceLevel = uint32(5 - 3*i)
			}
			sendsTo(link, to, link.Sender.Device().GetAddress().GetGid())
		}
	})

	It("tells of both through an SRQ", harness.ByDriver, traffic.NeedsSRQ, func() {
		shared := link.Receiver.NewSRQ().Connect(traffic.UD)
		sendsTo(shared, routed(shared.Receiver.Device().GetAddress(), routes[0]),
			shared.Sender.Device().GetAddress().GetGid())
	})

	It("tells of both between the port's first GIDs", harness.ByDriver, func() {
		host := link.Sender.Host
		first := host.Must(host.NewHandle(), &wire.Open{Device: host.Device().GetName(), GidIndex: new(uint32(0))}).
			Result().GetDevice().GetAddress()
		route := proto.CloneOf(routes[1])
		route.SourceGidIndex = new(uint32(0))
		if host.TryCreate(&wire.CreateAh{Pd: host.PD, Address: routed(first, route)}).Failed() {
			lab.Skip("the kernel has no route to the port's first GID")
		}
		sendsTo(host.Join(host.NewShaped(traffic.UD), host.NewShaped(traffic.UD), lab.Path(traffic.UD)),
			routed(first, route),
			first.GetGid())
	})

	It("is dropped for another Q_Key, and takes its QP's for one with the high bit", harness.ByDevice, func() {
		wrong, own := link.Message(7), link.Message(traffic.Payload)
		wrong.Datagram.Qkey, own.Datagram.Qkey = harness.QKey^0x100, 1<<31|0x1234
		receives := link.Receiver.Post(1)
		link.Completes(wrong)
		link.Carried("a datagram with its QP's own Q_Key", link.Send(own), receives)
	})

	It("goes to each QP that a chain names", harness.ByDriver, func() {
		other := link.Join(link.Sender.NewShaped(traffic.UD), link.Receiver.NewShaped(traffic.UD), link.Path)
		other.Sender = link.Sender
		messages := []traffic.Message{link.Message(10), other.Message(20), link.Message(30)}
		here, there := link.Receiver.Post(2), other.Receiver.Post(1)
		link.EndsWith(wire.Status_SUCCESS, link.Send(messages...)...)
		link.Received("the datagrams for the first QP", []traffic.Message{messages[0], messages[2]}, here)
		other.Received("the datagram for the second QP", messages[1:2], there)
	})

	It("does not arrive if it is longer than the MTU", harness.ByDevice, func() {
		length := lab.Device().GetMtu() + 1
		link.Receiver.PostOne(traffic.GRH + length)
		// It may also be dropped, and so complete with success.
		lab.Require("a datagram above the MTU", link.Sender.Fate(link.Message(length))).To(Not(Equal(traffic.Lost)))
		link.Receiver.CompletesNothing("the receiver's completions for it")
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SEND-14",
	Statement: "UC drops a message that finds no receive, has a bad key or has lost a packet. Its sender is not " +
		"told, and the next message arrives.",
	Source: "InfiniBand Architecture 9.8.2 and 9.9.3.1.4",
}, func(lab *harness.Lab) {
	link := traffic.Fresh(lab, func(*harness.Lab) traffic.Link { return *traffic.Open(lab).Pair(traffic.UC) })

	It("drops a message that finds no receive", harness.ByDevice, func() {
		// Nothing shows when it has been dropped, but a write that comes after it does.
		write := link.Write()
		link.EndsWith(wire.Status_SUCCESS, link.Send(link.Message(7), write)...)
		for waited := time.Duration(0); waited < lab.Patience() &&
			link.Differences(write.Seed, write.Remote)() > 0; waited += lab.Quiet() {
			link.Sleep(lab.Quiet())
		}
		link.Moved(write)
		link.Carry("a message after one that was dropped", link.Message(traffic.Payload))
	})

	It("drops a write with a bad key", harness.ByDevice, func() {
		write := link.Write()
		write.Remote.KeyFlip = badKey
		link.Completes(write)
		link.Carry("a message after a write with a bad key", link.Message(traffic.Payload))
		link.Contains("bytes written with a bad key", 0, write.Remote)
	})

	It("drops a message that has lost a packet, and uses its receive for the next", harness.ByDevice, func() {
		mtu := lab.Device().GetMtu()
		lab.SoftDevice().Impair(&wire.Impairment{Mishaps: []*wire.Mishap{{SourceQp: link.Sender.Number(), After: 1}}})
		receives := link.Receiver.PostThese(link.Receiver.Receive(3 * mtu))
		link.Completes(link.Message(3 * mtu))
		link.Carried("a message after one that has lost a packet", link.Send(link.Message(3*mtu)), receives)
	})
})

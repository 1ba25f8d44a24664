package cm

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CM-1",
	Statement: "A request that is accepted is established at both ends, whose QPs then carry requests in both " +
		"directions. A client with no QP of rdma_cm's decides itself when that is.",
	Source: "rdma_connect(3), rdma_accept(3), rdma_establish(3)",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	It("carries sends, writes and reads, also once the listener has gone", harness.ByDriver, func() {
		c := ends.begin().ask().accept()
		c.carries()
		c.listener.destroy()
		c.carries()
		c.client.getsNothing("the client's event once the listener has gone")
	})

	It("connects QPs that have an SRQ, and tells each end so", harness.ByDriver, traffic.NeedsSRQ, func() {
		ends.passive.Need(wire.FeatureSRQ)
		c := ends.begin()
		c.client.resolve(c.listener.address).tie(c.active.NewSRQ().AttachedQP(traffic.RC)).
			do(&wire.CmConnect{Params: usual()})
		var request *wire.CmParams
		c.server, request = c.listener.take()
		c.server.tie(c.passive.NewSRQ().AttachedQP(traffic.RC)).do(&wire.CmAccept{Params: usual()})
		lab.Require("the request tells of the SRQ", request.GetSrq()).To(BeTrue())
		lab.Require("the reply tells of the SRQ", c.establishes().GetSrq()).To(BeTrue())
		c.carries()
	})

	It("waits for a client that has no QP", harness.ByDriver, func() {
		c := ends.begin()
		c.respond()
		c.server.getsNothing("the server's event before the client has answered")
		c.client.do(&wire.CmEstablish{})
		c.server.gets("the server's event once the client has answered", established)
	})
})

// terms are what two ends agree on, as one of them has it.
func terms(incoming, outgoing, retries, rnrRetries, peer uint32) string {
	return fmt.Sprintf("%d reads in, %d out, %d retries, %d after RNR, with QP %#x", incoming, outgoing, retries,
		rnrRetries, peer)
}

func termsOf(p *wire.CmParams) string {
	return terms(p.GetResponderResources(), p.GetInitiatorDepth(), p.GetRetryCount(), p.GetRnrRetryCount(),
		p.GetQpNumber())
}

func (i *id) attributes() *wire.QpAttributes {
	return i.Must(i.qp.Handle, &wire.QueryQp{Attributes: true}).Result().GetQp().GetAttributes()
}

func (i *id) queriedTerms() string {
	a := i.attributes()
	return terms(a.GetMaxDestRdAtomic(), a.GetMaxRdAtomic(), a.GetRetryCount(), a.GetRnrRetry(), a.GetPeer())
}

var _ = rules.Add(harness.Rule{
	ID: "CM-2",
	Statement: "Each end hears the other's parameters from its own point of view. Both QPs get the reply's depths of " +
		"reads, the request's retry count and ACK timeout, and the other end's count of retries after RNR.",
	Source: "rdma_connect(3), rdma_accept(3), rdma_get_cm_event(3), rdma_set_option(3); " +
		"InfiniBand Architecture 12.7.34",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	It("brings both QPs up as the server has decided", harness.ByDriver, func() {
		// A driver may round a depth up to a power of two.
		const asked, granted = 4, 2
		for _, host := range []traffic.Host{ends.active, ends.passive} {
			if limits := host.Device().GetLimits(); min(limits.GetMaxQpRdAtom(), limits.GetMaxQpInitRdAtom()) < asked {
				lab.Skip("the device allows too few reads at once to tell the depths apart")
			}
		}
		c := ends.begin()
		c.client.resolve(c.listener.address).tie(c.active.DeepQP()).do(&wire.CmConnect{Params: &wire.CmParams{
			ResponderResources: granted, InitiatorDepth: asked, RetryCount: 5, RnrRetryCount: 6}})
		var request *wire.CmParams
		c.server, request = c.listener.take()
		c.server.tie(c.passive.DeepQP()).do(&wire.CmAccept{Params: &wire.CmParams{
			ResponderResources: granted, InitiatorDepth: 1, RnrRetryCount: 3}})
		reply, client, server := c.establishes(), c.client.qp.Number(), c.server.qp.Number()

		lab.Require("the request's parameters", termsOf(request)).To(Equal(terms(asked, granted, 5, 6, client)))
		lab.Require("the reply's parameters", termsOf(reply)).To(Equal(terms(1, granted, 0, 3, server)))
		lab.Require("the client's QP", c.client.queriedTerms()).To(Equal(terms(1, granted, 5, 3, server)))
		lab.Require("the server's QP", c.server.queriedTerms()).To(Equal(terms(granted, 1, 5, 6, client)))
		c.carries()
	})

	It("gives both QPs the ACK timeout that the client has set", harness.ByDriver, func() {
		// It is not the usual one, and so long that an adapter's own delay adds nothing.
		const timeout = 22
		if !ends.active.Device().GetEthernet() {
			lab.Skip("on InfiniBand, the subnet's path decides the server's timeout")
		}
		c := ends.begin()
		c.client.bind().do(&wire.CmSetOption{AckTimeout: timeout})
		c.ask().accept()
		lab.Require("the client's ACK timeout", c.client.attributes().GetTimeout()).To(BeEquivalentTo(timeout))
		lab.Require("the server's ACK timeout", c.server.attributes().GetTimeout()).To(BeEquivalentTo(timeout))
		c.carries()
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CM-3",
	Statement: "A request that is rejected, or is for a port on which nobody listens, gives REJECTED with the " +
		"reason. The client's receives are flushed.",
	Source: "rdma_reject(3), rdma_get_cm_event(3); InfiniBand Architecture 12.6.7.2",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	It("tells the client that the server has refused, and goes on listening", harness.ByDriver, func() {
		c := ends.begin().ask()
		posted := c.client.qp.Post(2)
		c.server.do(&wire.CmReject{})
		c.client.gets("the client's event after a reject", rejected(ops.RejectByConsumer))
		c.client.qp.Flushes("the receives of a client that was rejected", traffic.IDs(posted)...)
		c.client = newID(c.active)
		c.ask().accept()
	})

	It("tells the client that nobody listens on a port that is only bound", harness.ByDriver, func() {
		client := newID(ends.active).resolve(newID(ends.passive).bind().address).tie(ends.active.DeepQP())
		client.do(&wire.CmConnect{Params: usual()})
		client.gets("the client's event with no listener", rejected(ops.RejectNoListener))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CM-6",
	Statement: "Either end can disconnect. That flushes its own QP, and the other end gets DISCONNECTED. Once that " +
		"has disconnected too, so does the first. Neither gets it twice.",
	Source: "rdma_disconnect(3)",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)
	disconnect := func(first, second *id) {
		firsts, seconds := first.qp.Post(3), second.qp.Post(3)
		first.do(&wire.CmDisconnect{})
		first.qp.Flushes("the receives of the end that disconnects", traffic.IDs(firsts)...)
		second.gets("the other end's event", disconnected)
		second.do(&wire.CmDisconnect{})
		second.qp.Flushes("the receives of the end that follows", traffic.IDs(seconds)...)
		first.gets("the first end's event once the other has followed", disconnected)
		second.getsNothing("the other end's next event")
	}

	It("ends a connection from the client", harness.ByDriver, func() {
		c := ends.begin().ask().accept()
		disconnect(c.client, c.server)
	})

	It("ends a connection from the server", harness.ByDriver, func() {
		c := ends.begin().ask().accept()
		disconnect(c.server, c.client)
	})

	It("ends a connection from both ends at once", harness.ByDriver, func() {
		c := ends.begin().ask().accept()
		c.client.Must(c.client.handle, &wire.CmDisconnect{})
		c.server.do(&wire.CmDisconnect{})
		for _, end := range []*id{c.client, c.server} {
			end.gets("the event of an end that has disconnected", disconnected)
			end.getsNothing("its next event")
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CM-9",
	Statement: "A request in the datagram port space yields the number and key of the server's UD QP, or UNREACHABLE " +
		"if it is rejected.",
	Source: "rdma_connect(3), rdma_get_cm_event(3)",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)
	ask := func() (client, server *id) {
		listener := newDatagramID(ends.passive).bind().listen(1)
		client = newDatagramID(ends.active).resolve(listener.address).tie(ends.active.PlainQP(traffic.UD))
		data := privateData(lab, ops.DatagramRequestData)
		client.do(&wire.CmConnect{Params: &wire.CmParams{PrivateData: data}})
		server, request := listener.take()
		lab.Require("the request's private data", wrongIn(request, data)).To(BeEmpty())
		return client, server
	}

	It("names a QP that a datagram then reaches", harness.ByDriver, func() {
		client, server := ask()
		data := privateData(lab, ops.DatagramReplyData)
		server.tie(ends.passive.PlainQP(traffic.UD)).do(&wire.CmAccept{Params: &wire.CmParams{PrivateData: data}})
		reply := client.gets("the client's event after the accept", established)
		lab.Require("the reply's private data", wrongIn(reply.GetParams(), data)).To(BeEmpty())
		lab.Require("the reply names the server's QP", reply.GetParams().GetQpNumber() == server.qp.Number()).
			To(BeTrue())

		link := client.qp.To(server.qp)
		link.Path.Type = traffic.UD
		link.AH = client.Create(&wire.CreateAh{Pd: client.PD, Address: server.Device().GetAddress()})
		message := link.Message(traffic.Payload)
		message.Datagram.Qkey = reply.GetQkey()
		link.Carries(message, server.qp.Post(1)[0])
	})

	It("tells the client that the server has refused", harness.ByDriver, func() {
		client, server := ask()
		server.do(&wire.CmReject{})
		lab.Require("the client's event after a reject", describe(client.Try(client.handle, client.wait()))).
			To(HavePrefix(wire.CmEvent_UNREACHABLE.String()))
	})
})

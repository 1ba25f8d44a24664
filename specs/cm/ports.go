package cm

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CM-5",
	Statement: "An address at which nobody answers gives ADDR_ERROR when the time is up, and no sooner. The id can " +
		"then resolve another, and can be destroyed before.",
	Source: "rdma_resolve_addr(3), rdma_destroy_id(3)",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)
	resolve := func(i *id, timeout time.Duration) *wire.Result {
		return i.do(&wire.CmResolveAddr{To: &wire.CmAddress{Ip: lab.SilentAddress(), Port: 1},
			TimeoutMs: uint32(timeout.Milliseconds())})
	}

	It("gives up on a silent address, and then connects to another", harness.ByDriver, func() {
		// The kernel counts in ticks of up to 10 ms.
		const timeout, tick = 100 * time.Millisecond, 10 * time.Millisecond
		c := ends.begin()
		began := resolve(c.client.bind(), timeout).GetStartNs()
		ended := c.client.Try(c.client.handle, c.client.wait())
		lab.Require("the event for a silent address", describe(ended)).To(Equal("ADDR_ERROR (ETIMEDOUT)"))
		took := time.Duration(ended.GetEndNs() - began)
		lab.Require("it comes once the time is up", took >= timeout-2*tick).To(BeTrue())
		c.ask().accept()
	})

	It("does not keep a destroy waiting for a silent address", harness.ByDriver, func() {
		client := newID(ends.active)
		resolve(client, time.Hour)
		client.getsNothing("the event before the time is up")
		client.destroy()
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CM-7",
	Statement: "A listener holds as many requests as its backlog, and has room again once they are taken. One more " +
		"is left to be sent again, and is not rejected.",
	Source: "rdma_listen(3); implementation",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)
	const backlog = 3
	ask := func(listener *id) *id {
		client := newID(ends.active).resolve(listener.address)
		client.do(&wire.CmConnect{Params: client.untied()})
		return client
	}

	It("offers each request of a full backlog once, and then as many again", harness.ByDriver, func() {
		listener := newID(ends.passive).bind().listen(backlog)
		for range 2 {
			waiting := map[uint32]bool{}
			for range backlog {
				waiting[ask(listener).qp.Number()] = true
			}
			listener.Sleep(lab.Quiet())
			for range backlog {
				_, request := listener.take()
				delete(waiting, request.GetQpNumber())
			}
			lab.Require("requests that were not offered", len(waiting)).To(BeZero())
		}
		listener.takesNothing("the listener's event once all are taken")
	})

	It("rejects none when there is one more", harness.ByDriver, func() {
		listener := newID(ends.passive).bind().listen(backlog)
		for _, client := range traffic.Times(backlog+1, func() *id { return ask(listener) }) {
			client.getsNothing("the event of a client that waits")
		}
	})
})

// listensAgain requires that a port is free. Call it inside [harness.Lab.Quietly], or a fault might have taken it.
func listensAgain(host traffic.Host, check string, address *wire.CmAddress) {
	again := newID(host)
	if host.Accepted(check, host.Try(again.handle, &wire.CmBind{Address: address})) {
		host.Must(again.handle, &wire.CmListen{})
	}
	host.Must(again.handle, &wire.Destroy{})
}

var _ = rules.Add(harness.Rule{
	ID: "CM-8",
	Statement: "A port belongs to one id until that is destroyed. A bind to it gives EADDRINUSE, and leaves both ids " +
		"as they were.",
	Source: "rdma_bind_addr(3); implementation",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	It("refuses a port that is bound or listened on, until it is free", harness.ByDriver, func() {
		owner, other := newID(ends.passive).bind(), newID(ends.passive)
		refused := func(call string) {
			other.RefusedWith(wire.Errno_EADDRINUSE.Enum(), call,
				other.Try(other.handle, &wire.CmBind{Address: owner.address}))
		}
		refused("a bind to a port that is bound")
		owner.listen(1)
		refused("a bind to a port that is listened on")
		lab.Require("any free port is another", other.bind().address.GetPort() != owner.address.GetPort()).To(BeTrue())
		(&connection{sides: *ends, client: newID(ends.active), listener: owner}).ask().accept()
		lab.Quietly(func() {
			other.destroy()
			listensAgain(ends.passive, "a bind to a port that has been given up", other.address)
		})
	})
})

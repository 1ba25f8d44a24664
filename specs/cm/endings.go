package cm

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A state is one in which an end may go.
type state struct {
	name  string
	reach func(*connection)
	// shows checks what the other end then sees.
	shows func(c *connection, check string)
}

// resolving has the client bound, and so many steps of the way to a route.
func resolving(steps int) func(*connection) {
	return func(c *connection) {
		c.client.bind().MustAll(c.client.resolution(c.listener.address)[:steps]...)
	}
}

func noRequest(c *connection, check string) { c.listener.takesNothing(check) }

// sharedStates are those of either end: the one that goes, and the one that stays.
func sharedStates(goes, stays func(*connection) *id) []state {
	disconnect := func(c *connection, first, second func(*connection) *id) {
		first(c.ask().accept()).do(&wire.CmDisconnect{})
		second(c).gets("the other end's event after a disconnect", disconnected)
	}
	hearsDisconnect := func(c *connection, check string) { stays(c).gets(check, disconnected) }
	hearsNothing := func(c *connection, check string) { stays(c).getsNothing(check) }
	return []state{
		{"is established", func(c *connection) { c.ask().accept() }, hearsDisconnect},
		{"has disconnected", func(c *connection) { disconnect(c, goes, stays) }, func(c *connection, check string) {
			stays(c).do(&wire.CmDisconnect{})
			hearsNothing(c, check)
		}},
		{"has yet to follow a disconnect", func(c *connection) { disconnect(c, stays, goes) }, hearsDisconnect},
		{"is in the time wait", func(c *connection) {
			disconnect(c, goes, stays)
			stays(c).do(&wire.CmDisconnect{})
			goes(c).gets("the first end's event once the other has followed", disconnected)
		}, hearsNothing},
		{"is past a rejection", func(c *connection) {
			c.ask().server.do(&wire.CmReject{})
			c.client.gets("the client's event after a reject", rejected(ops.RejectByConsumer))
		}, hearsNothing},
	}
}

func client(c *connection) *id { return c.client }
func server(c *connection) *id { return c.server }

var clientStates = append([]state{
	{"is new", func(*connection) {}, noRequest},
	{"is bound", func(c *connection) { c.client.bind() }, noRequest},
	{"is resolving its address", resolving(1), noRequest},
	{"has its address", resolving(2), noRequest},
	{"is resolving its route", resolving(3), noRequest},
	{"has its route", resolving(4), noRequest},
	{"has sent its request", func(c *connection) { c.ask() }, func(c *connection, check string) {
		// Which it is depends on whether the client's last word has arrived.
		const refused = "a refusal of the accept"
		outcome := refused
		if !c.server.Try(c.server.handle, &wire.CmAccept{Params: c.server.untied()}).Failed() {
			outcome = describe(c.server.Try(c.server.handle, c.server.wait()))
		}
		c.server.Lab.Require(check, outcome).To(BeElementOf(refused, rejected(ops.RejectTimeout)))
	}},
	{"has the reply", (*connection).respond, func(c *connection, check string) {
		c.server.gets(check, rejected(ops.RejectByConsumer))
	}},
}, sharedStates(client, server)...)

func hearsRejection(c *connection, check string) {
	c.client.gets(check, rejected(ops.RejectByConsumer))
}

var serverStates = append([]state{
	// A QP that is made later might get the number of one that has gone, and be taken for a stale connection's.
	{"listens", (*connection).prepare, func(c *connection, check string) {
		c.connect()
		c.client.gets(check, rejected(ops.RejectNoListener))
	}},
	{"has a request waiting", (*connection).send, func(c *connection, check string) {
		// The request may still have been on its way.
		c.client.gets(check, rejected(ops.RejectByConsumer), rejected(ops.RejectNoListener))
	}},
	{"has taken a request", func(c *connection) { c.ask() }, hearsRejection},
	{"has sent its reply", (*connection).respond, hearsRejection},
}, sharedStates(server, client)...)

// A role is the end that goes.
type role struct {
	name   string
	states []state
	// on gives the sides of a connection whose end in this role is on a host.
	on func(own, other traffic.Host) sides
	// ids has those of the end that goes, first the one with a port, and then those of the other end.
	ids func(*connection) (own, other []*id)
}

var roles = []role{
	{"client", clientStates, func(own, other traffic.Host) sides { return sides{own, other} },
		func(c *connection) (own, other []*id) { return []*id{c.client}, []*id{c.listener, c.server} }},
	{"server", serverStates, func(own, other traffic.Host) sides { return sides{other, own} },
		func(c *connection) (own, other []*id) { return []*id{c.listener, c.server}, []*id{c.client} }},
}

// goes brings a connection into each state, with this end on the host, and has end take away the ids that it has there.
//
// The faults wait meanwhile. If one were given the number of a QP that has gone, its request would end that QP's
// connection as stale.
func (r role) goes(host traffic.Host, ends sides, end func(ids []*id)) {
	var going []*id
	connections := lists.Map(r.states, func(s state) *connection {
		c := r.on(host, ends.passive).begin()
		s.reach(c)
		own, _ := r.ids(c)
		going = append(going, own...)
		return c
	})
	host.Lab.Quietly(func() {
		end(going)
		for i, c := range connections {
			of := " a " + r.name + " that " + r.states[i].name
			r.states[i].shows(c, "the other end's event after"+of)
			own, other := r.ids(c)
			if own[0].address != nil {
				listensAgain(ends.active, "a bind to the port of"+of, own[0].address)
			}
			for _, stayed := range other {
				stayed.destroy()
			}
		}
	})
}

const whenItGoes = "in any state. The other end then gets REJECTED or DISCONNECTED if it was waiting or connected, " +
	"and otherwise nothing. The port is free again."

var _ = rules.Add(harness.Rule{
	ID:        "CM-10",
	Statement: "An id can be destroyed " + whenItGoes,
	Source:    "rdma_destroy_id(3); InfiniBand Architecture 12.9.7; implementation",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	for _, r := range roles {
		It("destroys a "+r.name+" in each state", harness.ByDriver, func() {
			r.goes(ends.active, *ends, func(ids []*id) {
				for _, each := range ids {
					each.destroy()
				}
			})
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID:        "CM-11",
	Statement: "A process can be killed with an id " + whenItGoes,
	Source:    "implementation",
}, func(lab *harness.Lab) {
	ends := traffic.Fresh(lab, open)

	for _, r := range roles {
		It("kills a process that has a "+r.name+" in each state", harness.ByDriver, func() {
			victim := lab.Helper("cm")
			r.goes(traffic.On(lab, victim.OpenCM()), *ends, func([]*id) { victim.Kill()() })
		})
	}
})

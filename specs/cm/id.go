package cm

import (
	"fmt"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// Events, as [describe] gives them.
const none, established, responded, disconnected = "none", "ESTABLISHED", "CONNECT_RESPONSE", "DISCONNECTED"

func rejected(reason int) string { return fmt.Sprintf("REJECTED (%d)", reason) }

// describe gives the outcome of a wait for an event.
func describe(result *wire.Result) string {
	switch event := result.GetCmEvent(); {
	case result.Cause() == wire.Errno_ETIMEDOUT:
		return none
	case event == nil:
		return "the error " + result.Cause().String()
	case event.GetStatus() < 0:
		return fmt.Sprintf("%s (%s)", event.GetType(), wire.Errno(-event.GetStatus()))
	case event.GetStatus() > 0:
		return fmt.Sprintf("%s (%d)", event.GetType(), event.GetStatus())
	default:
		return event.GetType().String()
	}
}

// An id is one end of a connection, or a listener.
type id struct {
	traffic.Host
	handle wire.Handle
	// address is nil unless the spec has bound it.
	address *wire.CmAddress
	// qp has no handle until the id is given one.
	qp traffic.QP
}

func newID(host traffic.Host) *id {
	return &id{Host: host, handle: host.Create(&wire.CreateCmId{Context: host.Context})}
}

func newDatagramID(host traffic.Host) *id {
	return &id{Host: host, handle: host.Create(&wire.CreateCmId{Context: host.Context, Datagram: true})}
}

// do makes a call now, since another process may be about to wait for what comes of it.
func (i *id) do(verb wire.Verb) *wire.Result { return i.Must(i.handle, verb).Result() }

// bind takes any free port.
func (i *id) bind() *id {
	i.address = i.do(&wire.CmBind{}).GetBound()
	return i
}

func (i *id) listen(backlog uint32) *id {
	i.do(&wire.CmListen{Backlog: backlog})
	return i
}

func (i *id) patienceMs() uint32 { return uint32(i.Lab.Patience().Milliseconds()) }

func (i *id) wait() *wire.GetCmEvent { return &wire.GetCmEvent{TimeoutNs: int64(i.Lab.Patience())} }

// resolution has the calls that lead to a route. After an event that tells of a failure, the id's next call fails.
func (i *id) resolution(to *wire.CmAddress) []*wire.Op {
	return []*wire.Op{
		wire.On(i.handle, &wire.CmResolveAddr{To: to, TimeoutMs: i.patienceMs()}), wire.On(i.handle, i.wait()),
		wire.On(i.handle, &wire.CmResolveRoute{TimeoutMs: i.patienceMs()}), wire.On(i.handle, i.wait()),
	}
}

func (i *id) resolve(to *wire.CmAddress) *id {
	i.MustAll(i.resolution(to)...)
	return i
}

// tie gives the id a QP that rdma_cm brings up.
func (i *id) tie(create *wire.CreateQp) *id {
	create.CmId = i.handle
	i.qp = i.NewQP(create)
	return i
}

// untied gives the parameters for a QP that rdma_cm leaves in RESET.
func (i *id) untied() *wire.CmParams {
	i.qp = i.NewQP(i.PlainQP(traffic.RC))
	return &wire.CmParams{Qp: i.qp.Handle}
}

// usual are parameters with which a connection can carry any request.
func usual() *wire.CmParams {
	const retries = 7
	return &wire.CmParams{ResponderResources: 1, InitiatorDepth: 1, RetryCount: retries,
		RnrRetryCount: harness.RNRForever}
}

// gets requires what the id's next event is, and returns it.
func (i *id) gets(check string, anyOf ...string) *wire.CmEvent {
	result := i.Try(i.handle, i.wait())
	i.Lab.Require(check, describe(result)).To(BeElementOf(anyOf))
	return result.GetCmEvent()
}

// getsNothing allows for the end of the time wait, which follows any connection.
func (i *id) getsNothing(check string) {
	result := i.Try(i.handle, &wire.GetCmEvent{TimeoutNs: int64(i.Lab.Quiet())})
	i.Lab.Require(check, describe(result)).To(BeElementOf(none, wire.CmEvent_TIMEWAIT_EXIT.String()))
}

// request gives a listener's wait for one, and the id that this makes.
func (i *id) request(timeout time.Duration) (*id, *wire.GetCmRequest) {
	return &id{Host: i.Host, handle: i.NewHandle()},
		&wire.GetCmRequest{Context: i.Context, Listener: i.handle, TimeoutNs: int64(timeout)}
}

// take requires that a listener gets a request, and returns its id and what it asks for.
func (i *id) take() (*id, *wire.CmParams) {
	made, wait := i.request(i.Lab.Patience())
	result := i.Try(made.handle, wait)
	i.Lab.Require("the listener's event", describe(result)).To(Equal(wire.CmEvent_CONNECT_REQUEST.String()))
	return made, result.GetCmEvent().GetParams()
}

func (i *id) takesNothing(check string) {
	made, wait := i.request(i.Lab.Quiet())
	i.Lab.Require(check, describe(i.Try(made.handle, wait))).To(Equal(none))
}

// destroy does nothing for a nil id.
func (i *id) destroy() {
	if i == nil {
		return
	}
	if i.qp.Handle != 0 {
		i.Must(i.qp.Handle, &wire.Destroy{})
	}
	i.Destroys(i.handle)
}

// sides are where the ids of each end are made. They are one host, unless there is a peer.
type sides struct{ active, passive traffic.Host }

func open(lab *harness.Lab) sides {
	host := traffic.On(lab, lab.Requester().OpenCM())
	if lab.Responder() == lab.Requester() {
		return sides{host, host}
	}
	return sides{host, traffic.On(lab, lab.Responder().OpenCM())}
}

// A connection has its ids as far as they have been made.
type connection struct {
	sides
	client, listener, server *id
}

// begin makes a listener, and a client that has done nothing.
func (s sides) begin() *connection {
	return &connection{sides: s, listener: newID(s.passive).bind().listen(1), client: newID(s.active)}
}

// resolve binds the client first, so that its port is known.
func (c *connection) resolve() *id {
	if c.client.address == nil {
		c.client.bind()
	}
	return c.client.resolve(c.listener.address)
}

// prepare gives the client its route, and a QP that is tied to it.
func (c *connection) prepare() { c.resolve().tie(c.active.DeepQP()) }

func (c *connection) connect() { c.client.do(&wire.CmConnect{Params: usual()}) }

func (c *connection) send() {
	c.prepare()
	c.connect()
}

// ask goes on until the request has been taken.
func (c *connection) ask() *connection {
	c.send()
	c.server, _ = c.listener.take()
	return c
}

func (c *connection) accept() *connection {
	c.server.tie(c.passive.DeepQP()).do(&wire.CmAccept{Params: usual()})
	c.establishes()
	return c
}

// establishes returns what the client hears of the reply.
func (c *connection) establishes() *wire.CmParams {
	reply := c.client.gets("the client's event after the accept", established)
	c.server.gets("the server's event after its accept", established)
	return reply.GetParams()
}

// respond goes as far as the reply, which a client with no QP of rdma_cm's does not answer unasked.
func (c *connection) respond() {
	c.resolve().do(&wire.CmConnect{Params: c.client.untied()})
	c.server, _ = c.listener.take()
	c.server.tie(c.passive.DeepQP()).do(&wire.CmAccept{Params: usual()})
	c.client.gets("the event of a client with no QP", responded)
}

// carries requires that sends, writes and reads work in both directions.
func (c *connection) carries() {
	for _, link := range []*traffic.Link{c.client.qp.To(c.server.qp), c.server.qp.To(c.client.qp)} {
		link.Exchanges(link.Requests(traffic.Payload, wire.Opcode_SEND, wire.Opcode_RDMA_WRITE,
			wire.Opcode_RDMA_READ)...)
	}
}

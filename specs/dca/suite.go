// Package dca says how dynamic context attachment must behave: QPs that borrow
// their work-request buffers from a pool, and only while they have work.
package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the DCA rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "dca",
		Summary: "Dynamic context attachment, as the library of rdma-core pull request 1046 and the driver of " +
			"openEuler OLK-6.6 have it. B is the size of one QP's whole buffer, and a chunk is one pinned piece of " +
			"the pool.",
		Needs:    []string{wire.FeatureDCA},
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}

const (
	rc = wire.QpType_RC

	ordinary = wire.DcaQp_ORDINARY
	detached = wire.DcaQp_DETACHED
	attached = wire.DcaQp_ATTACHED
)

// A pool is a context with a DCA pool, or for comparison one without.
type pool struct {
	traffic.Host
	// bystander is an ordinary QP. It also holds on to the page of doorbell records,
	// which would otherwise come and go with the spec's QPs.
	bystander traffic.QP
	// kind names its QPs in a check, where prime ones may differ from others.
	kind string
}

// open leaves all settings to the library.
func open(lab *harness.Lab) pool { return openWith(lab, &wire.DcaPool{}) }

func openSized(lab *harness.Lab, unit, most, least int64) pool {
	return openWith(lab, settings(unit, most, least))
}

func openWith(lab *harness.Lab, settings *wire.DcaPool) pool {
	return openIn(lab, lab.Process(), settings)
}

func openIn(lab *harness.Lab, process *harness.Process, settings *wire.DcaPool) pool {
	p := pool{Host: traffic.On(lab, process.OpenWithPool(settings))}
	// A registration in mid-spec would look like growth of the pool.
	p.Reserve(256 << 10)
	p.bystander = p.NewQP(p.PlainQP(rc))
	// This skips the spec where the driver's state cannot be seen. Without that, nothing
	// shows whether a QP uses the pool at all.
	p.query()
	return p
}

// eachKindOfQP runs a spec for both ways in which a post meets a pending release:
// a prime QP's post does not go through the driver.
func eachKindOfQP(text string, lab *harness.Lab, body func(pool)) {
	GinkgoHelper()
	for i, kind := range []string{"a prime QP", "any other QP"} {
		It(text+", on "+kind, harness.ByDriver, func() {
			p := openWith(lab, []*wire.DcaPool{{PrimeQps: new(uint32(1))}, {}}[i])
			p.kind = kind
			body(p)
		})
	}
}

// pages returns the size of so many of the target's pages.
func pages(lab *harness.Lab, n int64) int64 { return n * int64(lab.Device().GetPageBytes()) }

// settings makes a pool's settings from sizes in bytes. One that is unset is left to the library.
func settings(unit, most, least int64) *wire.DcaPool {
	s := &wire.DcaPool{}
	if unit != unset {
		s.UnitBytes = new(uint32(unit))
	}
	if most != unset {
		s.MaxBytes = new(uint64(most))
	}
	if least != unset {
		s.MinBytes = new(uint64(least))
	}
	return s
}

const unset = -1

// A change is one to the usual request.
type change func(*wire.CreateQp)

// request asks for a DCA QP. Unless changed, it has no RQ, and its send queue should fill four pages.
func (p pool) request(changes ...change) *wire.CreateQp { return p.requestOn(p.NewCQ(0), changes...) }

func (p pool) requestOn(cq wire.Handle, changes ...change) *wire.CreateQp {
	const requestBytes = 64
	create := &wire.CreateQp{
		Pd: p.PD, Type: rc, SendCq: cq, RecvCq: cq, Dca: true,
		Cap: &wire.QpCap{MaxSendWr: uint32(pages(p.Lab, 4) / requestBytes), MaxSendSge: 1},
	}
	for _, apply := range changes {
		apply(create)
	}
	return create
}

func withRQ(create *wire.CreateQp) {
	create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = traffic.QueueDepth, 1
}

// short shortens the send queue to a quarter.
func short(create *wire.CreateQp) { create.Cap.MaxSendWr /= 4 }

func optOut(create *wire.CreateQp) { create.Dca = false }

func ofType(transport wire.QpType) change {
	return func(create *wire.CreateQp) { create.Type = transport }
}

func on(srq *traffic.SRQ) change { return func(create *wire.CreateQp) { create.Srq = srq.Handle } }

// bufferBytes returns B for the usual request, and skips the spec unless that is the four pages it plans with.
func bufferBytes(lab *harness.Lab) int64 {
	p := openSized(lab, unset, 0, unset)
	qp := p.qp()
	seen := p.query(qp).GetQps()[0]
	lab.Require("a QP that opted in", seen.GetBuffer()).To(Not(Equal(ordinary)))
	if int64(seen.GetBytes()) != pages(lab, 4) {
		lab.Skip("it plans with a buffer of four pages, and this driver's requests have another size")
	}
	return pages(lab, 4)
}

// roomFor returns the settings of a pool in which just so many of the usual buffers fit.
func roomFor(lab *harness.Lab, buffers int64) *wire.DcaPool {
	// One chunk with a page to spare, so that it does not matter whether max itself may be reached.
	size := buffers*bufferBytes(lab) + pages(lab, 1)
	return settings(size, size, unset)
}

func holding(lab *harness.Lab, buffers int64) pool { return openWith(lab, roomFor(lab, buffers)) }

func (p pool) qp(changes ...change) traffic.QP { return p.NewQP(p.request(changes...)) }

// loop makes a DCA QP that is connected to itself.
func (p pool) loop(changes ...change) *traffic.Link { return p.qp(changes...).Loop() }

func (p pool) loops(n int) []*traffic.Link {
	return traffic.Times(n, func() *traffic.Link { return p.loop() })
}

// link connects a DCA QP to an ordinary one with an RQ. Until that has receives,
// sends stall and stay in the buffer.
func (p pool) link(changes ...change) *traffic.Link { return p.connect(p.qp(changes...)) }

func (p pool) connect(sender traffic.QP) *traffic.Link {
	to := p.Responder()
	return p.Join(sender, to.NewQP(to.DeepQP()), p.Lab.Path(rc))
}

// receiving connects an ordinary QP to a DCA one.
func (p pool) receiving(changes ...change) *traffic.Link {
	return p.LinkTo(p.qp(changes...), p.Lab.Path(rc))
}

// depth is how many requests the sender's ring holds.
func depth(link *traffic.Link) int { return int(link.Sender.Granted().GetMaxSendWr()) }

// hold attaches the links' senders with a write each, which it leaves unpolled so that they stay attached.
func hold(links ...*traffic.Link) []traffic.Message {
	return lists.Map(links, func(link *traffic.Link) traffic.Message { return link.Send(link.Write())[0] })
}

// finish polls the writes of hold.
func finish(links []*traffic.Link, writes []traffic.Message) {
	for i, link := range links {
		link.Transferred(writes[i])
	}
}

// work has each link carry a write and poll it, which asks for the buffer's release.
func work(links ...*traffic.Link) { finish(links, hold(links...)) }

// reset frees the buffers at once.
func reset(links ...*traffic.Link) {
	for _, link := range links {
		link.Sender.MoveTo(wire.QpState_RESET)
	}
}

func tryPost(link *traffic.Link, messages ...traffic.Message) *wire.Result {
	return link.Try(link.Sender.Handle, traffic.Chain(messages...))
}

// findsPoolFull requires that a post is refused.
func findsPoolFull(link *traffic.Link, write traffic.Message) *wire.Result {
	result := tryPost(link, write)
	link.Refused("a post to a full pool", result)
	return result
}

// carries requires that a write works, and that the pool balances meanwhile. It must be given the pool's other QPs.
func (p pool) carries(link *traffic.Link, others ...traffic.QP) {
	write := hold(link)
	p.balances(append(others, link.Sender)...)
	link.Transferred(write...)
}

// admitted tries to hold each link in turn, and counts those that get a buffer.
func admitted(links []*traffic.Link) int {
	return len(lists.Keep(links, func(link *traffic.Link) bool { return !tryPost(link, link.Write()).Failed() }))
}

// restart takes a link's sender through RESET. It gets a new receiver, since CTX-8 judges what an ordinary QP keeps.
func (p pool) restart(link *traffic.Link) {
	link.Sender.MoveTo(wire.QpState_RESET)
	p.Destroys(link.Receiver.Handle, link.Receiver.CQ)
	*link = *p.connect(link.Sender)
}

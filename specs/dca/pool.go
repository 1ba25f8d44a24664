package dca

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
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

func open(lab *harness.Lab, settings *wire.DcaPool) pool {
	GinkgoHelper()
	return openIn(lab, lab.Process(), settings)
}

func openIn(lab *harness.Lab, process *harness.Process, settings *wire.DcaPool) pool {
	GinkgoHelper()
	p := pool{Host: traffic.On(lab, process.OpenWithPool(settings))}
	// A registration in mid-spec would look like growth of the pool.
	p.Reserve(256 << 10)
	p.bystander = p.NewQP(p.QPRequest(rc, p.NewCQ(0), 0))
	// This skips the spec where the driver's state cannot be seen. Without that, nothing
	// shows whether a QP uses the pool at all.
	p.query()
	return p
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

// request asks for a DCA QP with no RQ, whose send queue should fill four pages.
func (p pool) request() *wire.CreateQp { return p.requestOn(p.NewCQ(0)) }

func (p pool) requestOn(cq wire.Handle) *wire.CreateQp {
	const requestBytes = 64
	return &wire.CreateQp{
		Pd: p.PD, Type: rc, SendCq: cq, RecvCq: cq, Dca: true,
		Cap: &wire.QpCap{MaxSendWr: uint32(pages(p.Lab, 4) / requestBytes), MaxSendSge: 1},
	}
}

func withRQ(create *wire.CreateQp) *wire.CreateQp {
	create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = traffic.QueueDepth, 1
	return create
}

// short shortens the send queue to a quarter.
func short(create *wire.CreateQp) *wire.CreateQp {
	create.Cap.MaxSendWr /= 4
	return create
}

// bufferBytes returns B for the usual request, and skips the spec unless that is the four pages it plans with.
func bufferBytes(lab *harness.Lab) int64 {
	GinkgoHelper()
	p := open(lab, settings(unset, 0, unset))
	qp := p.NewQP(p.request())
	seen := p.query(qp).GetQps()[0]
	lab.Require("a QP that opted in", seen.GetBuffer()).To(Not(Equal(ordinary)))
	if int64(seen.GetBytes()) != pages(lab, 4) {
		lab.Skip("it plans with a buffer of four pages, and this driver's requests have another size")
	}
	return pages(lab, 4)
}

// roomFor returns the settings of a pool in which just so many of the usual buffers fit.
func roomFor(lab *harness.Lab, buffers int64) *wire.DcaPool {
	GinkgoHelper()
	// One chunk with a page to spare, so that it does not matter whether max itself may be reached.
	size := buffers*bufferBytes(lab) + pages(lab, 1)
	return settings(size, size, unset)
}

func holding(lab *harness.Lab, buffers int64) pool {
	GinkgoHelper()
	return open(lab, roomFor(lab, buffers))
}

// loop makes the usual DCA QP, connected to itself.
func (p pool) loop() *traffic.Link { return p.NewQP(p.request()).Loop() }

func (p pool) loops(n int) []*traffic.Link {
	links := make([]*traffic.Link, n)
	for i := range links {
		links[i] = p.loop()
	}
	return links
}

// link connects a DCA QP to an ordinary one with an RQ. Until that has receives,
// sends stall and stay in the buffer.
func (p pool) link(create *wire.CreateQp) *traffic.Link {
	return p.Join(p.NewQP(create), p.newReceiver(), p.Lab.Path(rc))
}

func (p pool) newReceiver() traffic.QP {
	to := p.Responder()
	return to.NewQP(withRQ(to.QPRequest(rc, to.NewCQ(0), 0)))
}

// hold attaches the links' senders with a write each, which it leaves unpolled so that they stay attached.
func hold(links ...*traffic.Link) (writes []traffic.Message) {
	for _, link := range links {
		writes = append(writes, link.Send(link.Write())...)
	}
	return writes
}

// finish polls the writes of hold.
func finish(links []*traffic.Link, writes []traffic.Message) {
	GinkgoHelper()
	for i, link := range links {
		link.Transferred(writes[i])
	}
}

// work has each link carry a write and poll it, which asks for the buffer's release.
func work(links ...*traffic.Link) {
	GinkgoHelper()
	finish(links, hold(links...))
}

// reset frees the buffers at once.
func reset(links ...*traffic.Link) {
	for _, link := range links {
		link.Sender.MoveTo(wire.QpState_RESET)
	}
}

func tryPost(link *traffic.Link, messages ...traffic.Message) *wire.Result {
	GinkgoHelper()
	return link.Try(link.Sender.Handle, traffic.Chain(messages...))
}

// admitted tries to hold each link in turn, and counts those that get a buffer.
func admitted(links []*traffic.Link) (count int) {
	GinkgoHelper()
	for _, link := range links {
		if !tryPost(link, link.Write()).Failed() {
			count++
		}
	}
	return count
}

// restart takes a link's sender through RESET. It gets a new receiver, since what an ordinary QP keeps of its past is
// the matter of CTX-8.
func (p pool) restart(link *traffic.Link) {
	GinkgoHelper()
	link.Sender.MoveTo(wire.QpState_RESET)
	p.Destroys(link.Receiver.Handle, link.Receiver.CQ)
	*link = *p.Join(link.Sender, p.newReceiver(), p.Lab.Path(rc))
}

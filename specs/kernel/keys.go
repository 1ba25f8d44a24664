package kernel

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var denied = wire.Status_REM_ACCESS_ERR.String()

// denies requires that a request for the receiver's region fails and writes nothing. The link is then broken.
func (r *region) denies(check string, link *traffic.Link, opcode wire.Opcode, named *wire.Span) {
	if link.Lab.Require(check, moves(link, opcode, named, true, r.bytes.cut(0, 1))).To(Equal(denied)) &&
		opcode == traffic.Write {
		link.Contains(check+": bytes that it has moved", 0, r.bytes.whole)
	}
}

// invalidatedBySend requires that the sender ends the key of the receiver's region, and that the receive says so.
func (r *region) invalidatedBySend(link *traffic.Link) bool {
	m := link.Message(traffic.Payload)
	m.Opcode, m.Remote = wire.Opcode_SEND_WITH_INV, r.at(0, 0)
	link.PostFor([]traffic.Message{m})
	if !link.Lab.Require("a send with invalidate", link.Sender.Fate(m)).To(Equal(traffic.Success)) {
		return false
	}
	received := link.Receiver.Completions(1)
	link.Succeeded("the receive of a send with invalidate", 1, received)
	link.Lab.Require("that receive has the opcode RECV", received[0].GetOpcode() == wire.WcOpcode_WC_RECV).To(BeTrue())
	named := received[0].InvalidatedKey != nil && received[0].GetInvalidatedKey() == r.mapping.GetKey()
	return link.Lab.Require("the receive names the key that has ended", named).To(BeTrue())
}

var _ = rules.Add(harness.Rule{
	ID: "KERN-4",
	Statement: "A fast region can be reached from its REG_MR until its key is invalidated, within its bounds and " +
		"with the rights of that request. It can then be mapped and registered again, under another key.",
	Source: "InfiniBand specification, fast register work requests; the kernel-doc of ib_alloc_mr",
}, func(lab *harness.Lab) {
	link := open(lab)
	mapped := func(owner traffic.QP) *region {
		r := allocate(owner, 8)
		r.mapsAll("scattered pages", scatterPages(link.Host, 3, 300, 300), &wire.MapMr{})
		return r
	}
	registered := func(access wire.Access) *region {
		r := mapped(link.Receiver)
		r.registers(access)
		return r
	}

	It("is not reached before its REG_MR", harness.ByDevice, func() {
		r := mapped(link.Receiver)
		r.denies("a write before REG_MR", link, traffic.Write, r.at(0, 8))
	})

	DescribeTable("denies", harness.ByDriver, func(access wire.Access, opcode wire.Opcode,
		at func(*region) *wire.Span) {
		r := registered(access)
		r.denies("a request beyond the registration", link, opcode, at(r))
	},
		Entry("a write without the right", wire.Access_LOCAL_WRITE|wire.Access_REMOTE_READ, traffic.Write,
			(*region).all),
		Entry("a read without the right", wire.Access_LOCAL_WRITE|wire.Access_REMOTE_WRITE, traffic.Read,
			(*region).all),
		Entry("a write past the end", readWrite, traffic.Write,
			func(r *region) *wire.Span { return r.at(r.bytes.length()-7, 8) }),
		Entry("a read before the start", readWrite, traffic.Read,
			func(r *region) *wire.Span { return &wire.Span{Mr: r.handle, Offset: 1<<64 - 1, Length: 8} }),
	)

	It("takes no data without the right to write locally", harness.ByDriver, func() {
		r := mapped(link.Sender)
		r.registers(wire.Access_LOCAL_READ)
		lab.Require("a write from it", moves(link, traffic.Write, r.all(), false, r.bytes)).
			To(Equal(traffic.CarriedOut))
		lab.Require("a read into it", moves(link, traffic.Read, r.all(), false, r.bytes)).
			To(Equal(wire.Status_LOC_PROT_ERR.String()))
	})

	It("ends with a send that invalidates its key", harness.ByDriver, func() {
		if r := registered(readWrite); r.invalidatedBySend(link) {
			r.denies("a write after a send with invalidate", link, traffic.Write, r.all())
		}
	})

	It("ends with a local invalidate, and can then be registered again", harness.ByDriver, func() {
		r := registered(readWrite)
		invalidates := func() bool {
			return lab.Require("a LOCAL_INV", link.Receiver.Does(r.about(wire.Opcode_LOCAL_INV))).
				To(Equal(traffic.Success))
		}
		if invalidates() && r.mapsAll("other pages", scatterPages(link.Host, 2, 8, 8), &wire.MapMr{}) &&
			r.registers(readWrite) && r.serves("other pages", link) && invalidates() {
			r.denies("a write after LOCAL_INV", link, traffic.Write, r.all())
		}
	})

	It("has the pages, the rights and the key of its latest registration alone", harness.ByDriver, func() {
		r, earlier := registered(wire.Access_LOCAL_WRITE|wire.Access_REMOTE_WRITE), uint32(0)
		for _, pages := range []uint32{8, 1, 5} {
			earlier = r.mapping.GetKey()
			if !r.invalidatedBySend(link) || !r.mapsAll("other pages", scatterPages(link.Host, pages, 40, 2),
				&wire.MapMr{}) ||
				!r.registers(readWrite) || !r.serves("other pages", link) {
				return
			}
		}
		stale := r.all()
		stale.KeyFlip = earlier ^ r.mapping.GetKey()
		r.denies("a write by the earlier key", link, traffic.Write, stale)
	})

	It("loses a right that only its earlier registration had", harness.ByDriver, func() {
		if r := registered(readWrite); r.invalidatedBySend(link) &&
			r.mapsAll("the same pages", r.bytes, &wire.MapMr{}) &&
			r.registers(wire.Access_REMOTE_READ) {
			r.denies("a write by an earlier right", link, traffic.Write, r.all())
		}
	})

	It("serves the next request of its chain, again and again round a short queue", harness.ByDriver, func() {
		short := pair(link.Host, traffic.RC, traffic.Depths(4, 1))
		pages := newRegion(link.Host, 0, 24*pageOf(lab))
		for round := range uint32(24) {
			r, list := allocate(short.Sender, 24), scatter(link.Host, pages, pageOf(lab), 1+round*5%24, 4, 4)
			r.mapsAll("scattered pages", list, &wire.MapMr{})
			write := short.Request(traffic.Write, min(list.length(), 3000))
			write.Gather = []*wire.Span{r.at(list.length()-write.Length, write.Length)}
			list.cut(list.length()-write.Length, write.Length).fill(write.Seed)
			if !short.Carry("a write behind its REG_MR", r.registration(readWrite).Unsignalled(), write) {
				return
			}
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "KERN-5",
	Statement: "With its PD's local_dma_lkey, a request gathers from and scatters to any memory that is mapped for " +
		"DMA, with no registration.",
	Source: "include/rdma/ib_verbs.h, ib_alloc_pd",
}, func(lab *harness.Lab) {
	// unregistered gives spans of two pages, none of which crosses from one to the other.
	unregistered := func(host traffic.Host, lengths ...uint32) (spans []*wire.Span) {
		page := pageOf(lab)
		whole := &wire.Span{Mr: host.Create(&wire.RegMr{Pd: host.PD, Length: uint64(2 * page), LocalDma: true})}
		for i, length := range lengths {
			spans = append(spans, part(whole, uint32(1-i)*page+page-length-uint32(i), length))
		}
		return spans
	}

	traffic.Over(traffic.All, "sends and receives", harness.ByDriver, func(transport wire.QpType) {
		link := pair(traffic.Open(lab), transport, traffic.Entries(2))
		m := link.Message(300)
		m.Gather = unregistered(link.Host, 99, 201)
		link.Must(0, &wire.Fill{Span: m.Gather[0], More: m.Gather[1:], Seed: m.Seed})
		receives := link.Receiver.PostThese(&wire.RecvRequest{Id: 1, Scatter: unregistered(link.Host, 150, 250)})
		link.Carried("a message by the PD's key", link.Send(m), receives)
	})

	It("writes and reads, beside a registered entry", harness.ByDriver, func() {
		link := pair(traffic.Open(lab), traffic.RC, traffic.Entries(2))
		write, read := link.Gathering(traffic.Write, 1000, 7), link.Gathering(traffic.Read, 7, 1000)
		write.Gather[0], read.Gather[1] = unregistered(link.Host, 1000)[0], unregistered(link.Host, 1000)[0]
		link.Must(0, &wire.Fill{Span: write.Gather[0], More: write.Gather[1:], Seed: write.Seed})
		link.Carry("a write and a read by the PD's key", write, read)
	})

	It("fills the receives of an SRQ", harness.ByDriver, traffic.NeedsSRQ, func() {
		host := traffic.Open(lab)
		srq := host.NewSRQ()
		link := host.Join(host.NewShaped(traffic.RC), srq.Attach(traffic.RC), lab.Path(traffic.RC))
		link.Delivers(srq.PostThese(&wire.RecvRequest{Id: 1, Scatter: unregistered(host, 2*traffic.Payload)})...)
	})
})

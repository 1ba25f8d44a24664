package limits

import (
	"cmp"
	"math"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A size is one of a queue that a create asks for.
type size struct {
	name   string
	labels Labels
	// limit is 0 if the device reports none.
	limit func(*wire.Device) uint32
	// try returns what was granted, and the link with which to use it.
	try func(host traffic.Host, asked uint32) (result *wire.Result, granted uint32, link func() *traffic.Link)
}

func qpSize(of traffic.Size, limit func(*wire.Device) uint32) size {
	return size{of.Name, nil, limit, func(host traffic.Host, asked uint32) (*wire.Result, uint32,
		func() *traffic.Link) {
		create := host.Shaped(traffic.RC, traffic.Depths(4, 4))
		*of.Of(create.GetCap()) = asked
		qp, result := host.TryQP(create)
		return result, *of.Of(cmp.Or(result.GetQp().GetCap(), &wire.QpCap{})), func() *traffic.Link {
			return host.Join(qp, host.NewShaped(traffic.RC), host.Lab.Path(traffic.RC))
		}
	}}
}

func cqSize(name string, sized func(host traffic.Host, cq wire.Handle, asked uint32) *wire.Result) size {
	return size{name, nil, (*wire.Device).GetMaxCqe,
		func(host traffic.Host, asked uint32) (*wire.Result, uint32, func() *traffic.Link) {
			cq := host.NewHandle()
			result := sized(host, cq, asked)
			if result.Failed() {
				return result, 0, nil
			}
			return result, uint32(host.Must(cq, &wire.ReadMembers{}).Result().GetMembers().GetSize()),
				func() *traffic.Link {
					return host.Join(host.NewShaped(traffic.RC, traffic.OnCQ(cq)), host.NewShaped(traffic.RC),
						host.Lab.Path(traffic.RC))
				}
		}}
}

func srqSize(name string, limit func(*wire.Device) uint32, of func(*wire.SrqAttr) *uint32) size {
	return size{name, traffic.NeedsSRQ, limit,
		func(host traffic.Host, asked uint32) (*wire.Result, uint32, func() *traffic.Link) {
			attr, srq := traffic.Attr(4), host.SRQ(host.NewHandle())
			*of(attr) = asked
			result := host.Try(srq.Handle, &wire.CreateSrq{Pd: host.PD, Attr: attr})
			return result, *of(cmp.Or(result.GetSrq(), &wire.SrqAttr{})), func() *traffic.Link {
				return host.Join(srq.Attach(traffic.RC), host.NewShaped(traffic.RC), host.Lab.Path(traffic.RC))
			}
		}}
}

var sizes = []size{
	qpSize(traffic.Sizes[0], (*wire.Device).GetMaxQpWr), qpSize(traffic.Sizes[1], (*wire.Device).GetMaxQpWr),
	qpSize(traffic.Sizes[2], (*wire.Device).GetMaxSge), qpSize(traffic.Sizes[3], (*wire.Device).GetMaxSge),
	qpSize(traffic.Sizes[4], nil),
	cqSize("the entries of a CQ", func(host traffic.Host, cq wire.Handle, asked uint32) *wire.Result {
		return host.Try(cq, &wire.CreateCq{Context: host.Context, Entries: asked})
	}),
	cqSize("the entries of a resize", func(host traffic.Host, cq wire.Handle, asked uint32) *wire.Result {
		host.Must(cq, &wire.CreateCq{Context: host.Context, Entries: 8})
		if host.Try(cq, &wire.ResizeCq{Entries: 16}).ShowsLack(host.Lab.Profile().CqResize) {
			host.Lab.Need("ibv_resize_cq")
		}
		return host.Try(cq, &wire.ResizeCq{Entries: asked})
	}),
	srqSize("an SRQ's max_wr", (*wire.Device).GetMaxSrqWr, func(attr *wire.SrqAttr) *uint32 { return &attr.MaxWr }),
	srqSize("an SRQ's max_sge", (*wire.Device).GetMaxSrqSge, func(attr *wire.SrqAttr) *uint32 { return &attr.MaxSge }),
}

// truthful requires that a create is refused with an error, or grants what was asked for. It reports whether it has
// granted.
func truthful(host traffic.Host, check string, result *wire.Result, granted, asked uint32) bool {
	outcome := "refused, or granted"
	if result.Failed() && result.Cause() == wire.Errno_OK {
		outcome = "refused with no error set"
	} else if !result.Failed() && granted < asked {
		outcome = "less is granted"
	}
	return host.Lab.Require(check, outcome).To(Equal("refused, or granted")) && !result.Failed()
}

// affordable is the longest queue that a spec makes, since a guest has little memory.
const affordable = 1 << 18

var _ = rules.Add(harness.Rule{
	ID: "LIMIT-1",
	Statement: "A queue of the size that the device reports as its limit is granted and works, where the profile " +
		"says that the limits can be reached. Any other is refused, or is no smaller than was asked for and works.",
	Source: "ibv_query_device(3), ibv_create_qp(3), ibv_create_cq(3) and ibv_create_srq(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	// works uses the most entries in both directions, since the size may be of either queue.
	works := func(check string, link *traffic.Link) {
		entries := max(link.Sender.Granted().GetMaxSendSge(), 1)
		if !link.Carry(check, link.Gathering(traffic.Send, traffic.Uneven(entries)...)) {
			return
		}
		back, inbox := link.Reversed(), link.Sender.Inbox
		if entries = link.Sender.Granted().GetMaxRecvSge(); inbox.Handle != link.Sender.Handle {
			entries = link.SRQ(inbox.Handle).Query().GetMaxSge()
		}
		receives := inbox.PostThese(inbox.Receive(slices.Repeat([]uint32{9}, int(entries))...))
		back.Carried(check, back.Send(back.Message(9*entries)), receives)
	}

	for _, s := range lists.Keep(sizes, func(s size) bool { return s.limit != nil }) {
		It("reaches the limit of "+s.name, harness.ByDriver, s.labels, func() {
			limit := s.limit(lab.Device())
			if limit > affordable {
				lab.Skip("a queue of that size takes more memory than a spec may")
			}
			result, granted, link := s.try(*host, limit)
			if lab.Profile().GetLimitsAreReachable() {
				lab.Vendor(s.name+" at its limit is refused", result.Failed()).To(BeFalse())
			}
			if truthful(*host, s.name+" at its limit", result, granted, limit) {
				works("requests with "+s.name+" at its limit", link())
			}
		})

		It("is truthful one past the limit of "+s.name, harness.ByDriver, s.labels, func() {
			asked := s.limit(lab.Device()) + 1
			if result, granted, link := s.try(*host, asked); truthful(*host, s.name+" one past its limit", result,
				granted, asked) {
				works("requests with "+s.name+" one past its limit", link())
			}
		})
	}

	It("carries the most inline data that it grants", harness.ByDriver, func() {
		// No limit is reported, so it is searched for.
		const inline = 4
		var link func() *traffic.Link
		for asked, step := uint32(0), uint32(1024); step >= 4; step /= 2 {
			if result, granted, made := sizes[inline].try(*host, asked+step); truthful(*host, "max_inline_data", result,
				granted, asked+step) {
				asked, link = asked+step, made
			}
		}
		if link != nil {
			l := link()
			l.Carry("the most inline data", l.Request(traffic.Write, l.Sender.Granted().GetMaxInlineData()).Inlined())
		}
	})

	It("reads into as many entries as it reports", harness.ByDriver, func() {
		entries := min(lab.Device().GetLimits().GetMaxSgeRd(), lab.Device().GetMaxSge())
		qp, result := host.TryQP(host.Shaped(traffic.RC,
			func(create *wire.CreateQp) { create.Cap.MaxSendSge = entries }))
		if truthful(*host, "max_send_sge at max_sge_rd", result, result.GetQp().GetCap().GetMaxSendSge(), entries) {
			link := qp.Loop()
			link.Carry("a read into max_sge_rd entries", link.Gathering(traffic.Read, traffic.Uneven(entries)...))
		}
	})
})

// huge are values that a signed number, a sum, a rounding or a product with a size of 16 or 64 turns into small ones.
var huge = []uint32{1<<26 + 1, 1<<28 + 1, 1<<30 + 1, 1<<31 - 1, 1 << 31, 1<<31 + 1, 1<<32 - 2, 1<<32 - 1}

var _ = rules.Add(harness.Rule{
	ID: "LIMIT-2",
	Statement: "A size or a length near 2^31, 2^32 or 2^64 is refused or fails. It never wraps into a small queue, " +
		"region or message.",
	Source: "ibv_create_qp(3), ibv_create_cq(3), ibv_create_srq(3), ibv_reg_mr(3) and ibv_query_port(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	for _, s := range sizes {
		It("makes nothing small of a huge value for "+s.name, harness.ByDriver, s.labels, func() {
			for _, asked := range huge {
				result, granted, _ := s.try(*host, asked)
				if truthful(*host, "a huge value for "+s.name, result, granted, asked) {
					lab.Require("a huge value for "+s.name+" is written back as granted", true).To(BeFalse())
				}
			}
		})
	}

	It("registers no huge length of one page", harness.ByDriver, harness.OnlyClassic, func() {
		page := uint64(lab.Device().GetPageBytes())
		for _, length := range []uint64{1<<32 + page, 1<<44 + page, 1 << 63, math.MaxUint64 - page, math.MaxUint64} {
			host.Refused("register a huge length",
				host.TryCreate(&wire.RegMr{Pd: host.PD, Length: page, ClaimedLength: length,
					Access: uint32(wire.Access_LOCAL_WRITE)}))
		}
	})

	for _, m := range []struct {
		name    string
		lengths []uint32
	}{{"whose entries add up to 2^32 and a little", []uint32{1<<31 - 1, 1<<31 - 1, 10}},
		{"of 2^32 bytes less one", []uint32{1<<32 - 1}},
		{"of 2^31 bytes and a little", []uint32{1<<31 + 2}}} {
		It("sends no message "+m.name, harness.ByDriver, func() {
			link := host.Pair(traffic.RC, traffic.Entries(3))
			write := link.Gathering(traffic.Write, traffic.Uneven(uint32(len(m.lengths)))...)
			write.Gather = slices.Clone(write.Gather)
			for i, length := range m.lengths {
				write.Gather[i] = &wire.Span{Mr: write.Gather[i].GetMr(), Offset: write.Gather[i].GetOffset(),
					Length: length}
			}
			lab.Require("a message "+m.name, link.Sender.Fate(write)).
				To(Not(BeElementOf(traffic.Success, traffic.Lost)))
		})
	}

	It("gives no access to a range that wraps round the address space", harness.ByDevice, harness.OnlyClassic, func() {
		link := host.Pair(traffic.RC)
		write := link.Write()
		start := link.Must(write.Remote.GetMr(), &wire.ReadMembers{}).Result().GetMembers().GetAddress()
		write.Target, write.Remote = write.Remote, &wire.Span{Mr: write.Remote.GetMr(), Offset: -start - 8}
		link.Denies("a write that wraps round the address space", write, wire.Status_REM_ACCESS_ERR)
	})
})

package memory

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "MEM-4",
	Statement: "A region that is registered with an iova is reached by addresses from that one on, by either key, " +
		"and by no other.",
	Source: "ibv_reg_mr(3)",
}, func(lab *harness.Lab) {
	link := open(lab)
	const offset, part = 200, 100
	at := func(iova uint64) func(*wire.RegMr) { return func(reg *wire.RegMr) { reg.Iova = &iova } }
	length := func() uint64 { return 3 * uint64(lab.Device().GetPageBytes()) }

	for _, place := range []struct {
		name string
		// The region starts a page before this, or at it if it is 0.
		around uint64
	}{{"in the first page", 0}, {"across 2^32", 1 << 32}, {"across 2^63", 1 << 63}} {
		It("is reached "+place.name, harness.ByDriver, func() {
			page := uint64(lab.Device().GetPageBytes())
			iova := at(place.around - min(place.around, page) + offset)
			theirs, ours := register(link.Receiver.Host, offset, length(), iova),
				register(link.Sender.Host, offset, length(), iova)
			across := int64(page - offset - part/2)
			if theirs.serves("remote requests by the iova", link, part, 0, across, theirs.end(part)) {
				link.Carry("local entries by the iova", ours.local(link, traffic.Write, across, part),
					ours.local(link, traffic.Read, ours.end(part), part))
				link.Denies("a write past the end, by the iova",
					theirs.remote(link, traffic.Write, theirs.end(part)+1, part), denied)
			}
		})
	}

	It("is made by ibv_reg_mr_ex too, with and without an iova", harness.ByDriver, harness.OnlyExtended, func() {
		for _, iova := range []*uint64{nil, new(uint64(1<<32 + offset))} {
			r := register(link.Receiver.Host, offset, length(), asItIs)
			r.handle = r.NewHandle()
			r.Has("ibv_reg_mr_ex", r.Try(r.handle, &wire.RegMr{Pd: r.PD, Memory: r.memory, Offset: r.offset,
				Length: r.length, Access: r.Device().WidestAccess(), Iova: iova, Extended: true}), nil)
			r.serves("requests to a region from ibv_reg_mr_ex", link, part, 0, r.end(part))
		}
	})

	It("takes a short message by the iova", harness.ByDriver, func() {
		// A library that copies such a message out of its completion then writes to other memory, and does not crash.
		host := link.Receiver.Host
		other := register(host, offset, length(), asItIs)
		r := register(host, offset, length(), at(host.Must(other.handle,
			&wire.ReadMembers{}).Result().GetMembers().GetAddress()))
		m := link.Message(16)
		link.Receiver.PostThese(&wire.RecvRequest{Id: 1, Scatter: []*wire.Span{r.at(0, m.Length)}})
		link.Carried("a short message by the iova", link.Send(m),
			[]*wire.RecvRequest{{Id: 1, Scatter: []*wire.Span{r.seen(0, m.Length)}}})
	})

	It("is not reached by its address in the process", harness.ByDriver, func() {
		r := register(link.Receiver.Host, offset, length(), at(offset))
		write := r.remote(link, traffic.Write, 0, part)
		write.Remote.Offset = r.Must(r.view, &wire.ReadMembers{}).Result().GetMembers().GetAddress() + r.offset - offset
		link.Denies("a write to the address in the process", write, denied)
	})

	It("refuses an iova at another place in its page, or is reached by it", harness.ByDriver, func() {
		r := register(link.Receiver.Host, offset, length(), asItIs)
		r.handle = r.NewHandle()
		result := r.Try(r.handle, &wire.RegMr{Pd: r.PD, Memory: r.memory, Offset: r.offset, Length: r.length,
			Access: harness.FullAccess, Iova: new(uint64(1<<20 + offset + 64))})
		if result.Failed() {
			r.Refused("an iova at another place in its page", result)
		} else {
			r.serves("requests by an iova at another place in its page", link, part, 0,
				int64(lab.Device().GetPageBytes())-offset-part, r.end(part))
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-5",
	Statement: "Each byte of a region is the process's byte at that address, however the region lies in its pages, " +
		"whatever their size, and beyond 4 GiB too.",
	Source: "ibv_reg_mr(3)",
}, func(lab *harness.Lab) {
	link := open(lab)
	page := func() uint64 { return uint64(lab.Device().GetPageBytes()) }
	hugePage := func() uint64 { return page() / 8 * page() }
	mapHuge := func(length, period uint64) wire.Handle {
		if hugePage() > 2<<20 {
			lab.Skip("the huge pages of this machine are too large to spare")
		}
		memory := link.Receiver.NewHandle()
		if link.Receiver.Try(memory, &wire.MapMemory{Length: length, Huge: true, Period: period}).Failed() {
			lab.Skip("the kernel gives no transparent huge pages")
		}
		return memory
	}

	It("has regions that start and end anywhere in their pages", harness.ByDriver, func() {
		for _, shape := range [][2]uint64{{page() - 1, 1}, {page() - 1, 2}, {1, page() - 1}, {1, page()},
			{0, page() + 1},
			{page() - 3, 2*page() + 7}} {
			r := register(link.Receiver.Host, shape[0], shape[1], asItIs)
			r.serves("requests for all of a region", link, uint32(r.length), 0)
			link.Contains("bytes written beside a region", 0, r.seen(-1, 1), r.seen(int64(r.length), 1))
		}
	})

	It("has regions anywhere in huge pages", harness.ByDriver, func() {
		const part = 3000
		size := 3 * hugePage()
		memory := mapHuge(size, 0)
		for _, shape := range [][2]uint64{{0, size}, {5*page() + 7, 2 * page()}, {hugePage() - 1500, part},
			{hugePage()/2 + 9, 2 * hugePage()}} {
			r := registerIn(link.Receiver.Host, memory, size, shape[0], shape[1], asItIs)
			across := min(int64(hugePage()-r.offset-part/2), r.end(part))
			r.serves("requests in huge pages", link, part, 0, across, r.end(part))
			link.Destroys(r.handle, r.view)
		}
	})

	It("has a region in huge pages at an iova that is not aligned to them", harness.ByDriver, func() {
		const part = 3000
		size := 2 * hugePage()
		r := registerIn(link.Receiver.Host, mapHuge(size, 0), size, 0, size,
			func(reg *wire.RegMr) { reg.Iova = new(1<<30 + 3*page()) })
		r.serves("requests in huge pages by an iova", link, part, 0, int64(hugePage()-3*page()-part/2),
			int64(hugePage()-part/2),
			r.end(part))
	})

	It("has a region of more than 4 GiB", harness.ByDriver, harness.OnlyClassic, func() {
		const part = 3000
		// The period does not divide 2^31 or 2^32, so an offset that has lost its high bits reaches other bytes.
		period := 3 * hugePage()
		length := 1<<32 + period
		if lab.Device().GetLimits().GetMaxMrSize() < length {
			lab.Skip("the device has no region of that size")
		}
		r := region{Host: link.Receiver.Host, handle: link.Receiver.NewHandle(), length: length}
		r.view = r.handle
		// A fault's own attempts would each pin as much again.
		lab.Quietly(func() {
			result := r.Try(r.handle, &wire.RegMr{Pd: r.PD, Memory: mapHuge(length, period), Length: length,
				Access: harness.FullAccess})
			if result.Cause() == wire.Errno_ENOMEM {
				lab.Skip("the machine or RLIMIT_MEMLOCK has no room for a region of over 4 GiB")
			}
			if r.Accepted("register more than 4 GiB", result) {
				r.serves("requests beyond 2 and 4 GiB", link, part, 1<<31-part/2, 1<<32-part/2, 1<<32+part, r.end(part))
				r.Destroys(r.handle)
			}
		})
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-6",
	Statement: "A re-registration may change several things at once, or the memory of a region that had an iova. The " +
		"region's struct then has its new PD and length. CTX-12 has each change alone.",
	Source: "ibv_rereg_mr(3)",
}, func(lab *harness.Lab) {
	link := open(lab)
	const part = 100
	// move gives the region new memory of as many pages, and so asks nothing new of its tables.
	move := func(r region, rereg *wire.ReregMr) (region, bool) {
		next := register(r.Host, 300, r.length-50, asItIs)
		link.Destroys(next.handle)
		next.handle, rereg.Memory, rereg.Offset, rereg.Length = r.handle, next.memory, next.offset, next.length
		result := r.Try(r.handle, rereg)
		if result.ShowsLack(nil) {
			lab.Need("ibv_rereg_mr")
		}
		return next, r.Accepted("rereg with new memory", result)
	}
	length := func() uint64 { return 2 * uint64(lab.Device().GetPageBytes()) }

	It("changes the PD, the rights and the memory in one call", harness.ByDriver, func() {
		first := register(link.Receiver.WithNewPD(), 200, length(), with(0))
		r, moved := move(first, &wire.ReregMr{Pd: link.Receiver.PD,
			Access: new(uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE))})
		if !moved {
			return
		}
		members := r.Must(r.handle, &wire.ReadMembers{}).Result().GetMembers()
		lab.Require("the region's pd is the new one", members.GetPd() == link.Receiver.PD).To(BeTrue())
		lab.Require("the region's length is the new one", members.GetSize() == r.length).To(BeTrue())
		link.Carry("writes to the new memory", r.remote(link, traffic.Write, 0, part),
			r.remote(link, traffic.Write, r.end(part), part))
		link.Contains("bytes written to the old memory", 0, first.seen(0, uint32(first.length)))
		link.Denies("a read without the right", r.remote(link, traffic.Read, 0, part), denied)
	})

	It("is reached by its new address once it has moved from an iova", harness.ByDriver, func() {
		first := register(link.Receiver.Host, 200, length(),
			func(reg *wire.RegMr) { reg.Iova = new(uint64(1<<20 + 200)) })
		if r, moved := move(first, &wire.ReregMr{}); moved {
			r.serves("requests for the new memory", link, part, 0, r.end(part))
		}
	})

	It("keeps its iova when only its rights change", harness.ByDriver, func() {
		r := register(link.Receiver.Host, 200, length(), func(reg *wire.RegMr) {
			reg.Iova, reg.Access = new(uint64(1<<20+200)), uint32(wire.Access_LOCAL_WRITE)
		})
		result := r.Try(r.handle, &wire.ReregMr{Access: new(harness.FullAccess)})
		if result.ShowsLack(nil) {
			lab.Need("ibv_rereg_mr")
		}
		if r.Accepted("rereg with more rights", result) {
			r.serves("requests by the old iova", link, part, 0, r.end(part))
		}
	})
})

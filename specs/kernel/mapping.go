package kernel

import (
	"fmt"
	"math/bits"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const mapSource = "the kernel-doc of ib_map_mr_sg and ib_sg_to_pages"

// maps requires that so many bytes of the list are mapped, and reports whether they are.
func (r *region) maps(check string, list scatterlist, asked *wire.MapMr, bytes uint32) bool {
	r.mapSome(list, asked)
	outcome := "all that it should"
	switch mapped := r.mapping.GetLength(); {
	case mapped == 0 || r.mapping.GetMappedSegments() == 0 && r.mapping.GetOffset() == asked.GetOffset():
		outcome = "nothing"
	case mapped < uint64(bytes):
		outcome = "too little"
	case mapped > uint64(bytes):
		outcome = "too much"
	}
	return list.Lab.Require("ib_map_mr_sg of "+check+" maps", outcome).To(Equal("all that it should"))
}

// mapsAll requires that for the whole list, which ib_map_mr_sg has to say too.
func (r *region) mapsAll(check string, list scatterlist, asked *wire.MapMr) bool {
	return r.maps(check, list, asked, list.length()-asked.GetOffset()) &&
		list.Lab.Require("entries left over by ib_map_mr_sg of "+check,
			len(r.mapping.GetSegments())-int(r.mapping.GetMappedSegments())).To(BeZero())
}

func (r *region) registers(access wire.Access) bool {
	return r.owner.Lab.Require("a REG_MR", r.owner.Does(r.registration(access))).To(Equal(traffic.Success))
}

// serves requires that each byte is where it belongs, be it moved with all others or from the middle on.
func (r *region) serves(check string, link *traffic.Link) bool {
	length := r.bytes.length()
	middle := length/2 + link.Lab.Rand().Uint32N(length/4+1)
	carriedOut := func(outcomes []string) bool {
		return link.Lab.Require("writes and reads of "+check, outcomes).To(Equal([]string{traffic.CarriedOut}))
	}
	return carriedOut(r.outcomes(link, 0, length)) && carriedOut(r.outcomes(link, middle, length-middle))
}

// works takes a list all the way, in a region of just its size.
func works(check string, link *traffic.Link, owner traffic.QP, list scatterlist, asked *wire.MapMr) bool {
	r := allocate(owner, uint32(len(list.pieces)))
	return r.mapsAll(check, list, asked) && r.registers(readWrite) && r.serves(check, link)
}

var _ = rules.Add(harness.Rule{
	ID: "KERN-1",
	Statement: "A scatterlist whose first entry may start, and whose last may end, anywhere in a page is mapped " +
		"whole, " +
		"from its sg_offset on. After REG_MR, each byte is reached by the region's address and either key.",
	Source: mapSource,
}, func(lab *harness.Lab) {
	link := open(lab)

	It("reaches scattered pages by the remote key", harness.ByDriver, func() {
		last := pageOf(lab) - 1
		for _, shape := range [][3]uint32{{1, 0, 0}, {1, 100, 200}, {2, last, last}, {3, 0, 1}, {5, 1, 0},
			{17, 77, 99}} {
			if !works("scattered pages", link, link.Receiver, scatterPages(link.Host, shape[0], shape[1], shape[2]),
				&wire.MapMr{}) {
				return
			}
		}
	})

	It("reaches them by the local key", harness.ByDriver, func() {
		works("scattered pages", link, link.Sender, scatterPages(link.Host, 5, 1000, 3), &wire.MapMr{})
	})

	It("takes as many pages as the device reports, or 512", harness.ByDriver, func() {
		pages := min(lab.Device().GetLimits().GetMaxFastRegPageListLen(), 512)
		works("the most pages", link, link.Receiver, scatterPages(link.Host, pages, 8, 8), &wire.MapMr{})
	})

	It("maps less than it was made for", harness.ByDriver, func() {
		r := allocate(link.Receiver, 100)
		_ = r.mapsAll("a few pages", scatterPages(link.Host, 3, 5, 5), &wire.MapMr{}) && r.registers(readWrite) &&
			r.serves("a few pages", link)
	})

	DescribeTable("leaves out the bytes before an sg_offset of", harness.ByDriver, func(offset uint32) {
		check, r := fmt.Sprint("an sg_offset of ", offset), allocate(link.Receiver, 3)
		if r.mapsAll(check, scatterPages(link.Host, 3, 256, 9), &wire.MapMr{Offset: offset}) && r.registers(readWrite) {
			r.serves(check, link)
		}
	}, Entry("512", uint32(512)), Entry("3", uint32(3)))

	It("starts at the address of its first byte", harness.ByDriver, func() {
		r := allocate(link.Receiver, 2)
		address := r.mapSome(scatterPages(link.Host, 2, 384, 0), &wire.MapMr{Offset: 128}).GetAddress()
		lab.Require("the region's address, past that of the first entry",
			int64(address-r.mapping.GetSegments()[0].GetAddress())).To(BeEquivalentTo(128))
	})

	It("is reached by an address that its owner has given it", harness.ByDriver, func() {
		const head = 200
		for _, page := range []uint64{0, 1<<32 - uint64(pageOf(lab)), 1<<63 - uint64(pageOf(lab))} {
			if !works("a region with its own address", link, link.Receiver, scatterPages(link.Host, 3, head, 0),
				&wire.MapMr{Iova: new(page + head)}) {
				return
			}
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "KERN-2",
	Statement: "ib_map_mr_sg maps the longest start of a list that has no gap and fits the region, and says where it " +
		"has stopped. Entries that touch are no gap. A region of the type SG_GAPS takes any entries.",
	Source: mapSource,
}, func(lab *harness.Lab) {
	link := open(lab)

	DescribeTable("stops before a gap", harness.ByDriver, func(change func(second, third *wire.Span)) {
		list, r := scatterPages(link.Host, 4, 16, 0), allocate(link.Receiver, 4)
		change(list.pieces[1], list.pieces[2])
		before := list.with(list.pieces[:2]...).length()
		if r.maps("a list with a gap", list, &wire.MapMr{}, before) && r.registers(readWrite) &&
			r.serves("what lies before a gap", link) {
			lab.Require("ib_map_mr_sg counts the entries before the gap",
				sum(r.segmentLengths()[:r.mapping.GetMappedSegments()]) == before).To(BeTrue())
			lab.Require("a read past the gap", moves(link, traffic.Read, r.at(before, 1), true, list.cut(0, 1))).
				To(Equal(denied))
		}
	},
		Entry("after an entry that ends early", func(second, _ *wire.Span) { second.Length -= 64 }),
		Entry("before an entry that starts late", func(_, third *wire.Span) {
			third.Offset, third.Length = third.GetOffset()+64, third.GetLength()-64
		}),
	)

	It("joins entries that touch within a page", harness.ByDriver, func() {
		list, page := scatterPages(link.Host, 2, 0, 0), pageOf(lab)
		first, second := list.pieces[0], list.pieces[1]
		list = list.with(part(first, 128, 128), part(first, 256, 1), part(first, 257, page-257), part(second, 0, 100),
			part(second, 100, 100))
		r := allocate(link.Receiver, 2)
		_ = r.mapsAll("entries that touch", list, &wire.MapMr{}) && r.registers(readWrite) &&
			r.serves("entries that touch", link)
	})

	It("stops where it is full, and another goes on from there", harness.ByDriver, func() {
		// A driver may round the size up.
		const asked, pages = 8, 40
		list, first := scatterPages(link.Host, pages, 0, 0), allocate(link.Receiver, asked)
		first.mapSome(list, &wire.MapMr{})
		mapped, next := first.bytes.length(), first.mapping.GetMappedSegments()
		lab.Require("a full region has at least the pages that it was made for", mapped >= asked*pageOf(lab)).
			To(BeTrue())
		lab.Require("ib_map_mr_sg says where it has stopped",
			sum(first.segmentLengths()[:next])+first.mapping.GetOffset() == mapped).To(BeTrue())
		if first.registers(readWrite) && first.serves("a full region", link) && mapped < list.length() {
			works("the rest of a list", link, link.Receiver, list.cut(mapped, list.length()-mapped), &wire.MapMr{})
		}
	})

	It("takes entries with gaps, if it was made for them", harness.ByDriver, harness.Needs(wire.FeatureGaps), func() {
		for _, entries := range []uint32{1, 4, 5, 40} {
			list := scatterPages(link.Host, entries, 0, 0)
			for i, piece := range list.pieces {
				list.pieces[i] = part(piece, 1+lab.Rand().Uint32N(999), 2+lab.Rand().Uint32N(999))
			}
			r := &region{owner: link.Receiver,
				handle: link.Create(&wire.AllocMr{Pd: link.PD, MaxSegments: entries, Gaps: true})}
			if !r.mapsAll("entries with gaps", list, &wire.MapMr{Offset: 1}) || !r.registers(readWrite) ||
				!r.serves("entries with gaps", link) {
				return
			}
		}
	})
})

func sum(lengths []uint32) (total uint32) {
	for _, length := range lengths {
		total += length
	}
	return total
}

var _ = rules.Add(harness.Rule{
	ID:        "KERN-3",
	Statement: "A region may have pages of each size in the device's page_size_cap, whatever the CPU's own is.",
	Source:    mapSource,
}, func(lab *harness.Lab) {
	link := open(lab)

	for _, size := range []uint32{8 << 10, 64 << 10, 256 << 10} {
		It(fmt.Sprintf("has pages of %d KiB", size>>10), harness.ByDriver, func() {
			const blocks, huge = 4, 2 << 20
			if lab.Device().GetLimits().GetPageSizeCap()&uint64(size) == 0 || size < pageOf(lab) {
				lab.Need(fmt.Sprintf("pages of %d KiB", size>>10))
			}
			memory := link.NewHandle()
			if pageOf(lab)/8*pageOf(lab) > huge ||
				link.Try(memory, &wire.MapMemory{Length: huge, Huge: true}).Failed() {
				lab.Skip("it needs contiguous memory, and the kernel gives no transparent huge page of 2 MiB")
			}
			list := scatter(link.Host, newRegion(link.Host, memory, (blocks+1)*size), size, blocks, size-5000, 4100)
			r, check := allocate(link.Receiver, blocks), "large pages"
			r.mapSome(list, &wire.MapMr{PageBytes: size})
			for _, segment := range r.mapping.GetSegments()[1:] {
				if bits.TrailingZeros64(segment.GetAddress()) < bits.TrailingZeros32(size) {
					lab.Skip("the IOMMU has not kept the pages aligned")
				}
			}
			_ = r.mapsAll(check, list, &wire.MapMr{PageBytes: size}) && r.registers(readWrite) && r.serves(check, link)
		})
	}
})

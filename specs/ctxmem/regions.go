package ctxmem

import (
	"math/bits"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A region is an MR of its own.
type region struct {
	handle wire.Handle
	key    uint32
}

func register(host traffic.Host, length uint64) region {
	handle := host.NewHandle()
	registered := host.Must(handle, &wire.RegMr{Pd: host.PD, Length: length, Access: harness.FullAccess})
	return region{handle, registered.Result().GetKey()}
}

// writeAt makes a write to a place in the region.
func (r region) writeAt(link *traffic.Link, offset uint64) traffic.Message {
	write := link.Write()
	write.Remote = &wire.Span{Mr: r.handle, Offset: offset, Length: write.Length}
	return write
}

// index is the number of the region's context.
func (r region) index() uint32 { return bits.RotateLeft32(r.key, -8) }

func pair(host traffic.Host) *traffic.Link {
	return host.LinkTo(host.NewQP(host.PlainQP(rc)), host.Lab.Path(rc))
}

// fails requires that a request ends in an error.
func fails(link *traffic.Link, request traffic.Message) {
	link.Send(request)
	link.Failed("a forbidden access ends in an error", link.Sender.Completions(1))
}

var _ = rules.Add(harness.Rule{
	ID: "CTX-6",
	Statement: "A key is the lowest free index, rotated left by 8 bits, so a registration can get the key of a " +
		"region that has just gone. Until then, that key must be invalid.",
	Source: "implementation: alloc_mr_key",
}, func(lab *harness.Lab) {
	var link *traffic.Link
	BeforeEach(func() {
		link = pair(traffic.Open(lab))
		link.Works()
	})

	It("gives out the lowest free index, and so a freed key again", harness.ByDriver, chunked, func() {
		lab.Quietly(func() {
			regions := make([]region, 4)
			for i := range regions {
				regions[i] = register(link.Host, 1)
				lab.Vendor("the key's low byte", regions[i].key&0xff).To(BeZero())
			}
			link.Destroys(regions[1].handle, regions[2].handle)
			lab.Vendor("the freed keys come back lowest first", register(link.Host, 1).key == regions[1].key &&
				register(link.Host, 1).key == regions[2].key).To(BeTrue())
		})
	})

	// failsOnceStale deregisters a region, and requires that a write which names it moves nothing.
	failsOnceStale := func(stale region, write traffic.Message, check string) {
		lab.Quietly(func() {
			link.Must(stale.handle, &wire.DeregMr{})
			fails(link, write)
		})
		link.Contains(check, 0, write.Remote)
	}

	It("refuses a write under the key of a region that was deregistered", harness.ByDevice, func() {
		stale := register(link.Host, traffic.Payload)
		// The device has used the key once, and so may have cached it.
		link.Transfers(stale.writeAt(link, 0))
		write := stale.writeAt(link, 0)
		link.Must(0, &wire.Fill{Span: write.Remote})
		failsOnceStale(stale, write, "bytes written under a stale key")
	})

	It("sends nothing from a region that was deregistered", harness.ByDevice, func() {
		stale, write := register(link.Host, traffic.Payload), link.Write()
		write.Gather = []*wire.Span{{Mr: stale.handle, Length: write.Length}}
		link.Must(0, &wire.Fill{Span: write.Gather[0], Seed: write.Seed})
		failsOnceStale(stale, write, "bytes sent under a stale key")
	})

	It("takes a key that was given out again to the new region, and not the old", harness.ByDevice, func() {
		old := register(link.Host, traffic.Payload)
		first := old.writeAt(link, 0)
		link.Transfers(first)
		lab.Quietly(func() {
			link.Must(old.handle, &wire.DeregMr{})
			link.Transfers(register(link.Host, 2*traffic.Payload).writeAt(link, traffic.Payload))
		})
		link.Moved(first)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-7",
	Statement: "Each MR has translation tables of its own, with the fewest levels: none for one page, one for up to " +
		"2048 pages, and two for up to 2048². Regions on both sides of each step must work.",
	Source: "implementation: get_best_page_shift, get_best_hop_num. No spec reaches 2048² pages",
}, func(lab *harness.Lab) {
	const perTable = 2048
	sizes := []uint64{1, 2, perTable, perTable + 1}
	pageBytes := func() uint64 { return uint64(lab.Device().GetPageBytes()) }

	It("reaches the first and the last byte, and across the boundaries of pages and tables", harness.ByDevice, func() {
		link := pair(traffic.Open(lab))
		for _, pages := range sizes {
			r := register(link.Host, pages*pageBytes())
			writes := []traffic.Message{r.writeAt(link, 0), r.writeAt(link, pages*pageBytes()-traffic.Payload)}
			for _, boundary := range []uint64{1, perTable / 4, perTable / 2, perTable - 1, perTable} {
				if boundary < pages {
					writes = append(writes, r.writeAt(link, boundary*pageBytes()-traffic.Payload/2))
				}
			}
			link.Transfers(writes...)
			for _, write := range writes {
				read := link.Request(wire.Opcode_RDMA_READ, write.Length)
				read.Remote, read.Seed = write.Remote, write.Seed
				link.Transfers(read)
			}
			link.Destroys(r.handle)
		}
	})

	It("reaches no byte past the end, also within the last page", harness.ByDevice, func() {
		host := traffic.Open(lab)
		for _, length := range []uint64{pageBytes(), 2*pageBytes() - 1, perTable*pageBytes() + 1} {
			link, r := pair(host), register(host, length)
			link.Transfers(r.writeAt(link, length-traffic.Payload))
			fails(link, r.writeAt(link, length-traffic.Payload+1))
			host.Destroys(r.handle)
		}
	})

	It("keeps one region's tables when another's go", harness.ByDriver, func() {
		link := pair(traffic.Open(lab))
		gone, kept := register(link.Host, 3*pageBytes()), register(link.Host, 3*pageBytes())
		link.Destroys(gone.handle)
		heir := register(link.Host, 3*pageBytes())
		link.Transfers(kept.writeAt(link, 2*pageBytes()), heir.writeAt(link, 2*pageBytes()))
	})

	It("gives each region the fewest levels for its pages", harness.ByDriver, chunked, func() {
		host := traffic.Open(lab)
		for _, pages := range sizes {
			r := register(host, pages*pageBytes())
			seen := host.OnDevice(mrs, r.index())
			// The driver may have found larger pages, and the region may start inside one.
			least := (pages*pageBytes()-1)/uint64(seen.GetPageBytes()) + 1
			levels := func(pages uint64) uint32 { return uint32(min(pages-1, 1) + min((pages-1)/perTable, 1)) }
			if uint64(seen.GetPageBytes()) <= pageBytes() {
				lab.Vendor("the levels of tables", seen.GetHops()).To(Equal(levels(least)))
			} else {
				lab.Vendor("the levels of tables", seen.GetHops()).To(BeElementOf(levels(least), levels(least+1)))
			}
			host.Destroys(r.handle)
		}
	})
})

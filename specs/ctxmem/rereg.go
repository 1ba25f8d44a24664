package ctxmem

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CTX-12",
	Statement: "A driver that has ibv_rereg_mr changes a region's access, PD or memory, and keeps the rest. " +
		"The old setting then gives no access, and holds nothing.",
	Source: "ibv_rereg_mr(3)",
}, func(lab *harness.Lab) {
	// No huge page holds so many.
	const large = 600
	var link *traffic.Link
	var r region
	pages := func(n uint64) uint64 { return n * uint64(lab.Device().GetPageBytes()) }
	start := func(length uint64) {
		r = register(link.Host, length)
		// The device has used the region once, and so may have cached it.
		link.Transfers(r.writeAt(link, 0))
	}
	BeforeEach(func() {
		link = pair(traffic.Open(lab))
		start(pages(large))
	})
	// After a failure that is known, the region is only fit to be destroyed.
	reregister := func(what string, rereg *wire.ReregMr) bool {
		result := link.Try(r.handle, rereg)
		if result.ShowsLack(nil) {
			lab.Need("ibv_rereg_mr")
		}
		return link.Accepted("rereg with "+what, result)
	}
	refusesWrites := func() {
		write := r.writeAt(link, traffic.Payload)
		fails(link, write)
		link.Contains("bytes written without the right", 0, write.Remote)
	}

	It("takes a right away, keeps another, and gives the first back", harness.ByDevice, func() {
		readOnly := uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_READ)
		if !reregister("fewer rights", &wire.ReregMr{Access: &readOnly}) {
			return
		}
		read := link.Request(wire.Opcode_RDMA_READ, traffic.Payload)
		read.Remote = &wire.Span{Mr: r.handle, Length: read.Length}
		link.Must(0, &wire.Fill{Span: read.Remote, Seed: read.Seed})
		link.Transfers(read)
		refusesWrites()
		if reregister("more rights", &wire.ReregMr{Access: new(harness.FullAccess)}) {
			link = pair(link.Host)
			link.Transfers(r.writeAt(link, traffic.Payload))
		}
	})

	It("serves the QPs of its new PD, and not those of the old", harness.ByDevice, func() {
		other := link.WithNewPD()
		if reregister("another PD", &wire.ReregMr{Pd: other.PD}) {
			refusesWrites()
			link = pair(other)
			link.Transfers(r.writeAt(link, traffic.Payload))
		}
	})

	It("holds its new PD, and lets go of the old", harness.ByDriver, func() {
		first, second := link.WithNewPD().PD, link.WithNewPD().PD
		if reregister("another PD", &wire.ReregMr{Pd: first}) && reregister("another PD", &wire.ReregMr{Pd: second}) {
			link.Accepted("free the old PD", link.Try(first, &wire.Destroy{}))
			link.Busy("free the new PD", second)
		}
	})

	// All but the first cross a step in the levels of hns's tables.
	for _, size := range []struct{ from, to uint64 }{{large, 2 * large}, {1, large}, {large, 2049}, {large, 1}} {
		change := fmt.Sprintf("from %d to %d pages", size.from, size.to)
		It("reaches all of its new memory and no more, going "+change, harness.ByDevice, func() {
			const offset = 8
			start(pages(size.from))
			memory, length := link.Create(&wire.MapMemory{Length: pages(size.to)}), pages(size.to)-2*offset
			if reregister("new memory", &wire.ReregMr{Memory: memory, Offset: offset, Length: length}) {
				link.Transfers(r.writeAt(link, 0), r.writeAt(link, length-traffic.Payload))
				fails(link, r.writeAt(link, length-traffic.Payload+1))
			}
		})
	}

	It("pins its new memory, and unpins the old", harness.ByDriver, func() {
		lab.Quietly(func() {
			before, memory := link.Pinned(), link.Create(&wire.MapMemory{Length: pages(large + 30)})
			if reregister("new memory", &wire.ReregMr{Memory: memory, Length: pages(large + 30)}) {
				lab.Require("more pages pinned", (link.Pinned()-before)/int64(pages(1))).To(BeEquivalentTo(30))
			}
		})
	})

	It("refuses remote write without local write, and can still be deregistered", harness.ByDriver, func() {
		if reregister("the same rights", &wire.ReregMr{Access: new(harness.FullAccess)}) {
			link.Refused("rereg with remote write alone",
				link.Try(r.handle, &wire.ReregMr{Access: new(uint32(wire.Access_REMOTE_WRITE))}))
		}
		link.Destroys(r.handle)
	})
})

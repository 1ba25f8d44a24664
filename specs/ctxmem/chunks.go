package ctxmem

import (
	"slices"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "CTX-1",
	Statement: "The contexts of QPs, CQs, MRs and SRQs live in reference-counted chunks. The first object of a chunk " +
		"allocates it and announces it to the device. Objects on both sides of a boundary must work.",
	Source: "implementation: hns_roce_table_mhop_get",
}, func(lab *harness.Lab) {
	each := forEach(lab, nil, allKinds...)

	each("makes each of many %ss work", func(f factory) { f.work(f.make(severalChunks)...) })

	each("makes %ss work in chunks that were emptied before", func(f factory) {
		for range 2 {
			objects := f.make(2 * severalChunks)
			f.work(objects[0], objects[severalChunks], objects[len(objects)-1])
			f.Destroys(objects...)
		}
	})

	forEachUnused(lab).quietly("announces a chunk once, and only when %ss need it", func(f factory) {
		before, _ := f.table()
		lent := f.commanded(wire.Command_LEND, func() { f.reveal(f.make(2*int(before.GetEntriesPerChunk()) + 1)...) })
		_, occupied := f.hasChunksInUse()
		needed := slices.DeleteFunc(occupied, func(chunk uint32) bool {
			return slices.Contains(before.GetChunks(), chunk)
		})
		lab.Vendor("the chunks announced", lent).To(ConsistOf(needed))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-2",
	Statement: "A chunk of CQs, MRs or SRQs goes with its last object. Survivors in the same chunk, and in its " +
		"neighbours, must keep working.",
	Source: "implementation: hns_roce_table_mhop_put",
}, func(lab *harness.Lab) {
	each, chunkedButQPs := forEach(lab, nil, allKinds...), forEach(lab, chunked, cqs, mrs, srqs)

	each("keeps a few scattered %ss working as all the others go, and their successors", func(f factory) {
		objects := f.make(2 * severalChunks)
		lab.Rand().Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
		survivors := objects[:5]
		f.Destroys(objects[len(survivors):]...)
		f.work(survivors...)
		successors := f.make(severalChunks)
		f.work(append(survivors, successors[0], successors[severalChunks-1])...)
	})

	chunkedButQPs.quietly("takes a chunk back with the last of its %ss, and no sooner", func(f factory) {
		table, _ := f.table()
		objects := f.make(2*int(table.GetEntriesPerChunk()) + 1)
		// Oldest first empties the middle chunk while both neighbours are in use.
		for group := range slices.Chunk(objects, int(table.GetEntriesPerChunk())/4) {
			f.work(group[0])
			f.Destroys(group...)
			chunks, occupied := f.hasChunksInUse()
			lab.Vendor("chunks with no object", len(chunks)-len(occupied)).To(BeZero())
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-3",
	Statement: "Destroying a QP does not free its chunk, and QP numbers advance cyclically. A loop of create and " +
		"destroy thus takes more memory until the numbers wrap, and after that no more.",
	Source: "implementation: free_qpc, alloc_qpn_with_bankid",
}, func(lab *harness.Lab) {
	// cycle creates and destroys QPs one at a time, and returns their numbers.
	cycle := func(f factory, count int) []uint32 {
		created := traffic.Times(count, func() *harness.Pending {
			qp := f.NewHandle()
			create := f.Must(qp, f.request())
			f.Must(qp, &wire.Destroy{})
			return create
		})
		return lists.Map(created, func(p *harness.Pending) uint32 { return p.Result().GetQp().GetNumber() })
	}
	each := forEach(lab, chunked, qps)

	each("does not give a %s number out again soon", func(f factory) {
		const count = 20
		lab.Vendor("distinct numbers of 20 QPs in turn",
			len(slices.Compact(slices.Sorted(slices.Values(cycle(f, count)))))).To(Equal(count))
	})

	each("keeps the chunks of %ss that are gone", func(f factory) {
		lab.Vendor("chunks taken back", f.commanded(wire.Command_RECLAIM, func() { cycle(f, 40) })).To(BeEmpty())
	})

	each("takes no more memory once the %s numbers have wrapped", func(f factory) {
		lab.Quietly(func() {
			cycle(f, f.limit())
			before, _ := f.table()
			cycle(f, f.limit()/4)
			after, _ := f.table()
			lab.Require("chunks added after the wrap", len(after.GetChunks())-len(before.GetChunks())).
				To(BeNumerically("<=", 0))
		})
		f.work(f.make(2)...)
		f.link.Works()
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-9",
	Statement: "If the device fails the command that destroys a CQ or an MR, the driver logs that and frees the " +
		"memory all the same.",
	Source: "implementation: free_cqc, hns_roce_mr_free",
	Needs:  []string{wire.FeatureContextChunks},
}, func(lab *harness.Lab) {
	each := forEach(lab, nil, cqs, mrs)

	each("frees %ss that the device will not destroy, and makes others in their place", func(f factory) {
		lab.Quietly(func() {
			before := f.held()
			// Enough for a chunk to lose its last object this way.
			for _, object := range f.make(severalChunks) {
				var result *wire.Result
				refusal := &wire.Refusal{Action: wire.Command_DESTROY, Kind: f.kind}
				refused := lab.SoftDevice().Refusing(refusal, func() { result = f.Try(object, &wire.Destroy{}) })
				lab.Require("the device is told of a destroy", refused != nil).To(BeTrue())
				lab.Vendor("the destroy's error", result.Cause()).To(Equal(wire.Errno_OK))
			}
			lab.Vendor("what is held after the destroys is as before", f.held() == before).To(BeTrue())
		})
		f.work(f.make(2)...)
	})
})

package ctxmem

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

var firstInChunk = harness.Rule{
	ID: "CTX-1",
	Statement: "The contexts of QPs, CQs, MRs and SRQs live in reference-counted chunks. The first object of a chunk " +
		"allocates it and announces it to the device. " +
		"Objects on both sides of a boundary must work.",
	Source: "implementation: hns_roce_table_mhop_get",
	Specs: func(lab *harness.Lab) {
		forEach(allKinds, lab, "makes each of many %ss work", nil, func(f factory) { f.work(f.make(severalChunks)...) })

		forEach(allKinds, lab, "makes %ss work in chunks that were emptied before", nil, func(f factory) {
			for range 2 {
				objects := f.make(2 * severalChunks)
				f.work(objects[0], objects[severalChunks], objects[len(objects)-1])
				f.Destroys(objects...)
			}
		})

		forEachUnused(lab, "announces a chunk once, and only when %ss need it", func(f factory) {
			lab.Quietly(func() {
				before, _ := f.table()
				lent := f.numbersIn(lab.SoftDevice().Commands(func() {
					f.reveal(f.make(2*int(before.GetEntriesPerChunk()) + 1)...)
				}), wire.Command_LEND)
				after, occupied := f.table()
				lab.Require("the chunks that the device has", after.GetChunks()).To(ContainElements(occupied))
				needed := slices.DeleteFunc(occupied, func(chunk uint32) bool {
					return slices.Contains(before.GetChunks(), chunk)
				})
				lab.Vendor("the chunks announced", lent).To(ConsistOf(needed))
			})
		})
	},
}

var lastInChunk = harness.Rule{
	ID: "CTX-2",
	Statement: "A chunk of CQs, MRs or SRQs goes with its last object. Survivors in the same chunk, and in its " +
		"neighbours, must keep working.",
	Source: "implementation: hns_roce_table_mhop_put",
	Specs: func(lab *harness.Lab) {
		forEach(allKinds, lab, "keeps a few scattered %ss working as all the others go, and their successors", nil, func(f factory) {
			objects := f.make(2 * severalChunks)
			lab.Rand().Shuffle(len(objects), func(i, j int) { objects[i], objects[j] = objects[j], objects[i] })
			survivors := objects[:5]
			f.Destroys(objects[len(survivors):]...)
			f.work(survivors...)
			successors := f.make(severalChunks)
			f.work(append(survivors, successors[0], successors[severalChunks-1])...)
		})

		forEach([]kind{cqs, mrs,
			srqs}, lab, "takes a chunk back with the last of its %ss, and no sooner", chunked, func(f factory) {
			lab.Quietly(func() {
				table, _ := f.table()
				objects := f.make(2*int(table.GetEntriesPerChunk()) + 1)
				// Oldest first empties the middle chunk while both neighbours are in use.
				for group := range slices.Chunk(objects, int(table.GetEntriesPerChunk())/4) {
					f.work(group[0])
					f.Destroys(group...)
					table, occupied := f.table()
					lab.Require("the chunks that the device has", table.GetChunks()).To(ContainElements(occupied))
					lab.Vendor("chunks with no object", len(table.GetChunks())-len(occupied)).To(BeZero())
				}
			})
		})
	},
}

var keptQPChunks = harness.Rule{
	ID: "CTX-3",
	Statement: "Destroying a QP does not free its chunk, and QP numbers advance cyclically. A loop of create and " +
		"destroy thus takes more memory " +
		"until the numbers wrap, and after that no more.",
	Source: "implementation: free_qpc, alloc_qpn_with_bankid",
	Specs: func(lab *harness.Lab) {
		// cycle creates and destroys QPs one at a time, and returns their numbers.
		cycle := func(f factory, count int) (numbers []uint32) {
			GinkgoHelper()
			created := make([]*harness.Pending, count)
			for i := range created {
				qp := f.NewHandle()
				created[i] = f.Must(qp, f.request())
				f.Must(qp, &wire.Destroy{})
			}
			for _, pending := range created {
				numbers = append(numbers, pending.Result().GetQp().GetNumber())
			}
			return numbers
		}
		only := []kind{qps}

		forEach(only, lab, "does not give a %s number out again soon", chunked, func(f factory) {
			const count = 20
			lab.Vendor("distinct numbers of 20 QPs in turn",
				len(slices.Compact(slices.Sorted(slices.Values(cycle(f, count)))))).To(Equal(count))
		})

		forEach(only, lab, "keeps the chunks of %ss that are gone", chunked, func(f factory) {
			lab.Vendor("chunks taken back",
				f.numbersIn(lab.SoftDevice().Commands(func() { cycle(f, 40) }), wire.Command_RECLAIM)).To(BeEmpty())
		})

		forEach(only, lab, "takes no more memory once the %s numbers have wrapped", chunked, func(f factory) {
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
	},
}

var failedDestroy = harness.Rule{
	ID: "CTX-9",
	Statement: "If the device fails the command that destroys a CQ or an MR, the driver logs that and frees the " +
		"memory all the same.",
	Source: "implementation: free_cqc, hns_roce_mr_free",
	Needs:  []string{wire.FeatureContextChunks},
	Specs: func(lab *harness.Lab) {
		forEach([]kind{cqs,
			mrs}, lab, "frees %ss that the device will not destroy, and makes others in their place", nil, func(f factory) {
			lab.Quietly(func() {
				before := f.census()
				// Enough for a chunk to lose its last object this way.
				for _, object := range f.make(severalChunks) {
					var result *wire.Result
					refused := lab.SoftDevice().Refusing(&wire.Refusal{Action: wire.Command_DESTROY,
						Kind: f.kind}, func() {
						result = f.Try(object, &wire.Destroy{})
					})
					lab.Require("the device is told of a destroy", refused != nil).To(BeTrue())
					lab.Vendor("the destroy's error", result.Cause()).To(Equal(wire.Errno_OK))
				}
				lab.Vendor("what is held after the destroys is as before", f.census() == before).To(BeTrue())
			})
			f.work(f.make(2)...)
		})
	},
}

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
	ID: "CTX-4",
	Statement: "If an allocation or a command fails, the verb fails with that error and undoes its earlier steps. A " +
		"retry can succeed.",
	Source: "implementation: alloc_qpc, alloc_cqc, alloc_mr_key",
}, func(lab *harness.Lab) {
	each := forEach(lab, nil, allKinds...)
	unchanged := func(f factory, before counts) {
		lab.Require("what is held after a failed create", fmt.Sprintf("%+v", f.held())).
			To(Equal(fmt.Sprintf("%+v", before)))
	}
	// refusing tries a create with a refusal armed. It returns the object, or 0 if the create failed.
	refusing := func(f factory, refusal *wire.Refusal) (object wire.Handle, fired bool) {
		before, object := f.held(), f.NewHandle()
		var result *wire.Result
		fired = lab.SoftDevice().Refusing(refusal, func() { result = f.Try(object, f.request()) }) != nil
		if !fired {
			f.Accepted("create with no command refused", result)
		} else if result.Failed() {
			f.RefusedWith(wire.Errno_EIO.Enum(), "create with a command refused", result)
			unchanged(f, before)
			return 0, true
		}
		return object, fired
	}
	// atBoundary creates objects until the next needs a chunk, which it has the device refuse.
	atBoundary := func(f factory) {
		table, _ := f.table()
		// Other contexts may have had the next chunks of QPs lent already.
		for range max(table.GetEntriesPerChunk()+1, 2*severalChunks) {
			if object, fired := refusing(f, &wire.Refusal{Action: wire.Command_LEND, Kind: f.kind}); fired {
				lab.Require("a create succeeds without its chunk", object != 0).To(BeFalse())
				return
			}
		}
		lab.Skip("the driver has kept every chunk that these objects need")
	}

	each("leaves nothing of %ss that rdma.max refuses", func(f factory) {
		lab.Quietly(func() {
			before := f.held()
			f.RefusedWith(wire.Errno_EAGAIN.Enum(), "create beyond rdma.max",
				f.TryShortOf(traffic.ObjectsLeft(0), f.NewHandle(), f.request()))
			unchanged(f, before)
		})
		f.work(f.make(1)...)
	})

	each.quietly("undoes the create of %ss whichever command fails", func(f factory) {
		// A create that takes a spare object needs no command.
		f.make(len(f.onDevice(lab.SoftDevice().State(), true)))
		for after := uint32(0); ; after++ {
			// A driver may absorb a failure, and the object must then work.
			object, fired := refusing(f, &wire.Refusal{After: after})
			if !fired && after == 0 {
				lab.Skip("the driver gives the device no command for this create")
			}
			if object != 0 {
				f.work(object)
			}
			if !fired {
				return
			}
		}
	})

	const text = "announces a refused chunk of %ss again, and takes it back if the create then fails"
	forEachUnused(lab).quietly(text, func(f factory) {
		atBoundary(f)
		refusing(f, &wire.Refusal{Action: wire.Command_CREATE, Kind: f.kind})
		objects := f.make(2)
		f.work(objects...)
		f.reveal(objects...)
		f.hasChunksInUse()
	})

	// Counting QPs would have the driver keep all their chunks, and none could be refused.
	forEach(lab, chunked, cqs, mrs, srqs).quietly("loses no number of its %ss to creates that failed", func(f factory) {
		before := f.capacity() + f.held().Tracked
		atBoundary(f)
		refusing(f, &wire.Refusal{Action: wire.Command_CREATE, Kind: f.kind})
		lab.Require("the change in capacity after failed creates", f.capacity()+f.held().Tracked-before).To(BeZero())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CTX-5",
	Statement: "max_qp, max_cq and max_mr are table sizes that include reserved entries, so fewer can be created. On " +
		"HIP09 one context gets a quarter of max_qp. Running out must be clean and reversible, and gives ENOSPC for " +
		"QPs and ENOMEM for MRs.",
	Source: "implementation: hns_roce_query_device",
}, func(lab *harness.Lab) {
	each := forEach(lab, nil, allKinds...)

	each.quietly("runs out of %ss cleanly, and has room for one more for each that goes", func(f factory) {
		objects, refusal := f.fill()
		f.Refused("create with the table full", refusal)
		lab.Require("objects that can be created", len(objects)).To(BeNumerically(">", 2))
		f.work(objects[0], objects[len(objects)-1])
		for _, at := range []int{0, len(objects) / 2, len(objects) - 1} {
			f.Destroys(objects[at])
			again, _ := f.fill()
			lab.Require("objects created after one was destroyed", len(again)).To(Equal(1))
			objects[at] = again[0]
			f.work(again[0])
		}
		f.Destroys(objects...)
		lab.Require("the change in capacity after running out", f.capacity()-len(objects)).To(BeZero())
	})

	// slack is for reserved entries, and for objects of the kernel and of the faults.
	const slack = 32
	DescribeTable("gives one context nearly", harness.ByDriver, chunked, func(k kind, share int, errno wire.Errno) {
		f := newFactory(lab, k)
		lab.Quietly(func() {
			objects, refusal := f.fill()
			lab.Vendor("objects short of the share", f.limit()/share-len(objects)).
				To(And(BeNumerically(">", 0), BeNumerically("<=", slack)))
			lab.Vendor("the error when none is left", refusal.Cause()).To(Equal(errno))
			f.Destroys(objects...)
		})
	},
		Entry("a quarter of max_qp, and then ENOSPC", qps, 4, wire.Errno_ENOSPC),
		Entry("all of max_mr, and then ENOMEM", mrs, 1, wire.Errno_ENOMEM),
	)

	It("leaves a context working while another has taken all the QPs that it can", harness.ByDriver, func() {
		greedy, other := newFactory(lab, qps), newFactory(lab, qps)
		lab.Quietly(func() {
			objects, _ := greedy.fill()
			other.link.Works()
			greedy.Destroys(objects...)
		})
		other.work(other.make(1)...)
	})
})

package memory

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "MEM-10",
	Statement: "After a fork, the parent's regions and queues are still the memory that the device uses, whoever " +
		"writes to them.",
	Source: "ibv_fork_init(3) and ibv_is_fork_initialized(3)",
	Needs:  []string{wire.FeatureFork},
}, func(lab *harness.Lab) {
	link := open(lab)

	It("goes on while a child lives, and after it", harness.ByDriver, func() {
		const part = 6000
		theirs, ours := register(link.Receiver.Host, 10, part, asItIs), register(link.Sender.Host, 10, part, asItIs)
		// Each request writes to its memory first, which would give the parent a copy of a page that is still shared.
		works := func(check string) {
			theirs.serves(check, link, part, 0)
			link.Carry(check, ours.local(link, traffic.Send, 0, part))
		}
		works("requests before a fork")
		children := []wire.Handle{link.Receiver.Create(&wire.Fork{}), link.Sender.Create(&wire.Fork{})}
		works("requests while a child lives")
		link.Destroys(children...)
		works("requests after a child has gone")
	})

	It("registers memory that it shares with a child", harness.ByDriver, func() {
		const size = 3 << 12
		host := link.Receiver.Host
		first := register(host, 0, size, asItIs)
		host.Must(0, &wire.Fill{Span: first.seen(0, size), Seed: 1})
		host.Destroys(first.handle, first.view)
		host.Create(&wire.Fork{})
		// The device must not be left with the child's pages by a region that it only reads.
		r := registerIn(host, first.memory, first.offset+size, first.offset, size, with(wire.Access_REMOTE_READ))
		link.Carry("a read of memory that was shared", r.remote(link, traffic.Read, 0, size))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-11",
	Statement: "A region that is paged on demand pins nothing. The device uses the pages that the process has now, " +
		"also if they were never touched or are dropped under traffic.",
	Source: "ibv_reg_mr(3), ibv_advise_mr(3) and ibv_query_device_ex(3)",
	Needs:  []string{wire.FeatureOnDemandPaging},
}, func(lab *harness.Lab) {
	link := open(lab)
	const pages = 16
	page := func() uint32 { return lab.Device().GetPageBytes() }
	// onDemand has no second region, which would pin the pages.
	onDemand := func(host traffic.Host, shared bool) region {
		host.Need(wire.FeatureOnDemandPaging)
		size := uint64(pages * page())
		memory := host.Create(&wire.MapMemory{Length: size, Period: map[bool]uint64{true: size}[shared]})
		handle := host.Create(&wire.RegMr{Pd: host.PD, Memory: memory, Length: size,
			Access: uint32(wire.Access_ON_DEMAND |
				wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE | wire.Access_REMOTE_READ)})
		return region{host, memory, handle, handle, 0, size}
	}
	drop := func(r region) *wire.Op { return wire.On(0, &wire.DropPages{Span: r.at(0, uint32(r.length))}) }
	// requests use two pages each, which no other does.
	requests := func(ours, theirs region) []traffic.Message {
		at, length := func(n uint32) int64 { return int64(2*n*page() + 100) }, page()
		return []traffic.Message{theirs.remote(link, traffic.Write, at(0), length),
			theirs.remote(link, traffic.Read, at(1), length),
			ours.local(link, traffic.Write, at(2), length), ours.local(link, traffic.Read, at(3), length),
			ours.local(link, traffic.Send, at(4), length)}
	}

	It("pins nothing", harness.ByDriver, harness.OnlyClassic, func() {
		lab.Quietly(func() {
			before := link.Receiver.Pinned()
			onDemand(link.Receiver.Host, false)
			lab.Require("bytes pinned for such a region", link.Receiver.Pinned()-before).To(BeZero())
		})
	})

	It("brings in pages that were never touched", harness.ByDriver, func() {
		r := onDemand(link.Receiver.Host, false)
		write, read := link.Request(traffic.Write, 2*page()), link.Request(traffic.Read, 2*page())
		write.Remote, read.Remote, read.Seed = r.at(100, write.Length), r.at(int64(4*page()+100), read.Length), 0
		link.Must(0, &wire.Fill{Span: read.Gather[0], Seed: 1})
		link.Carry("requests for untouched pages", write, read)
		receives := link.Receiver.PostThese(&wire.RecvRequest{Id: 1,
			Scatter: []*wire.Span{r.at(int64(8*page()+100), 2*page())}})
		link.Carried("a message into untouched pages", link.Send(link.Message(2*page())), receives)
	})

	It("uses the new pages once the old ones have been dropped", harness.ByDriver, func() {
		ours, theirs := onDemand(link.Sender.Host, false), onDemand(link.Receiver.Host, false)
		for range 3 {
			if !link.Carry("requests after the pages were dropped", requests(ours, theirs)...) {
				return
			}
			link.MustAll(drop(ours), drop(theirs))
		}
	})

	It("loses no byte while its pages are dropped again and again", harness.ByDriver, func() {
		ours, theirs := onDemand(link.Sender.Host, true), onDemand(link.Receiver.Host, true)
		for _, r := range []region{ours, theirs} {
			// The pause lets a request end between two drops.
			r.Create(&wire.Start{Ops: []*wire.Op{drop(r)}, Repeat: true, IntervalNs: int64(lab.Quiet())})
		}
		for range 6 {
			if !link.Carry("requests while the pages are dropped", requests(ours, theirs)...) {
				return
			}
		}
	})

	It("keeps its bounds and its rights", harness.ByDriver, func() {
		r := onDemand(link.Receiver.Host, false)
		write := link.Write()
		write.Remote, write.Target = r.at(r.end(write.Length)+1, write.Length), r.at(r.end(write.Length), write.Length)
		link.Denies("a write one byte over", write, denied)
	})

	It("fetches pages on advice, and takes none for a region that is pinned", harness.ByDriver, func() {
		ours, theirs := onDemand(link.Sender.Host, false), onDemand(link.Receiver.Host, false)
		advise := func(r region, forWriting, flush bool) *wire.Result {
			return r.Try(r.PD, &wire.AdviseMr{Spans: []*wire.Span{r.at(0, uint32(r.length))}, ForWriting: forWriting,
				Flush: flush})
		}
		link.Has("ibv_advise_mr", advise(ours, true, true), nil)
		link.Accepted("advice to fetch for reading", advise(theirs, false, true))
		link.Accepted("advice that does not wait", advise(theirs, true, false))
		link.Carry("requests after advice", requests(ours, theirs)...)
		link.Refused("advice for a region that is pinned", advise(register(theirs.Host, 0, 64, asItIs), false, true))
	})
})

package srq

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-4",
	Statement: "The reported max_wr receives can be posted, and one more fails as the profile says.",
	Source:    "ibv_create_srq(3) for the room; the refusal is implementation, as in the rxe, mlx5 and hns providers",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)
	var posted []*wire.RecvRequest
	BeforeEach(func() { posted = srq.Post(srq.Granted.GetMaxWr()) })

	It("refuses one more, and loses none that it has", harness.ByDriver, func() {
		want := harness.Stated(lab, lab.Profile().SrqFull)
		srq.RefusedAsStated(want, "post to a full SRQ", srq.TryPost(srq.Receives(1)...))
		srq.Connect(rc).Delivers(posted...)
	})

	traffic.OverEach("has room for one more for each receive that is taken", harness.ByDevice, func(kind wire.QpType) {
		srq.Connect(kind).Delivers(posted[:3]...)
		if lab.Profile().SrqFull == nil {
			srq.Accepted("post after three messages", srq.TryPost(srq.Receives(3)...))
			return
		}
		lab.Vendor("the room after three messages", srq.Room(8)).To(BeEquivalentTo(3))
	})

	It("keeps its order as it is refilled round and round", harness.ByDevice, func() {
		link := srq.Connect(rc)
		// A step that does not divide the depth, so that the ring wraps at many places.
		step := srq.Granted.GetMaxWr()/2 + 2
		for range 4 {
			link.Delivers(posted[:step]...)
			posted = append(posted[step:], srq.Post(step)...)
		}
	})

	It("puts fullness or a malformed request first, as the profile says", harness.ByDriver, func() {
		want := harness.Stated(lab, lab.Profile().SrqFullAndMalformed)
		srq.RefusedAsStated(want, "post too many entries to a full SRQ", srq.TryPost(malformed(srq)))
	})
})

// malformed makes a receive with one scatter entry too many.
func malformed(srq *traffic.SRQ) *wire.RecvRequest {
	return srq.Receive(slices.Repeat([]uint32{traffic.Payload}, int(srq.Granted.GetMaxSge())+1)...)
}

var _ = rules.Add(harness.Rule{
	ID: "SRQ-5",
	Statement: "Posting a chain stops at the first request that fails. bad_wr names that one, and those before it " +
		"stay posted.",
	Source:    "ibv_post_srq_recv(3)",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	srq := freshSRQ(lab)

	// stopsAt needs the profile's word that the request at the index is refused.
	stopsAt := func(stated *wire.Errno, index uint32, chain ...*wire.RecvRequest) {
		harness.Stated(lab, stated)
		result := srq.TryPost(chain...)
		srq.RefusedAsStated(nil, "post a chain with a bad request", result)
		lab.Require("bad_wr", traffic.BadRequest(result)).To(Equal(fmt.Sprint("request ", index)))
	}

	It("stops where the SRQ is full", harness.ByDriver, func() {
		depth := srq.Granted.GetMaxWr()
		chain := srq.Receives(depth + 2)
		stopsAt(lab.Profile().SrqFull, depth, chain...)
		srq.Connect(rc).Delivers(chain[:depth]...)
	})

	It("keeps the requests before a malformed one, and none after it", harness.ByDriver, func() {
		before := srq.Receives(2)
		chain := slices.Concat(before, []*wire.RecvRequest{malformed(srq)}, srq.Receives(2))
		stopsAt(lab.Profile().SrqTooManyEntries, 2, chain...)
		srq.Connect(rc).Delivers(append(before, srq.Post(1)...)...)
	})

	It("posts nothing if the first request is malformed", harness.ByDriver, func() {
		stopsAt(lab.Profile().SrqTooManyEntries, 0, malformed(srq), srq.Receive(traffic.Payload))
		lab.Vendor("the room after the refusal", srq.Room(2*srq.Granted.GetMaxWr())).To(Equal(srq.Granted.GetMaxWr()))
	})

	It("keeps each thread's chains whole when several post at once", harness.ByDriver, func() {
		const threads, length = 3, 5
		var all []*wire.RecvRequest
		tasks := traffic.Times(threads, func() wire.Handle {
			chain := srq.Receives(length)
			all = append(all, chain...)
			return srq.Start(wire.On(srq.Handle, &wire.PostRecv{Requests: chain}))
		})
		for _, task := range tasks {
			srq.Accepted("post from another thread", srq.Finish(task)[0])
		}
		link := srq.Connect(rc)
		link.SendN(len(all))
		taken := traffic.Positions(link.Receiver.Completions(len(all)), all)
		for thread := range threads {
			own := lists.Keep(taken, func(position int) bool { return position >= 0 && position/length == thread })
			lab.Require("receives taken from one thread's chain", len(own)).To(Equal(length))
			lab.Require("they are taken once each, in order",
				slices.IsSorted(own) && len(slices.Compact(own)) == length).To(BeTrue())
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "SRQ-6",
	Statement: "A receive with more scatter entries than the reported max_sge fails as the profile says.",
	Source:    "implementation: the rxe, mlx5 and hns providers",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	It("refuses one entry too many, and goes on working", harness.ByDriver, func() {
		want := harness.Stated(lab, lab.Profile().SrqTooManyEntries)
		srq := traffic.Open(lab).NewSRQOf(traffic.Depth, min(2, lab.Device().GetMaxSrqSge()))
		srq.RefusedAsStated(want, "post too many entries", srq.TryPost(malformed(srq)))
		srq.Works()
	})

	It("takes a receive with no entries, for an empty message", harness.ByDevice, func() {
		srq := traffic.Open(lab).NewSRQ()
		link := srq.Connect(rc)
		link.Carries(link.Message(0), srq.PostOne())
	})
})

var _ = rules.Add(harness.Rule{
	ID: "SRQ-19",
	Statement: "Where the profile says that ibv_post_recv refuses a QP that has an SRQ, it does, and sets bad_wr as " +
		"for any refusal.",
	Source: "implementation: ibv_post_recv(3) forbids the call and promises no outcome, and some providers crash " +
		"on it",
	LendsSRQs: true,
}, func(lab *harness.Lab) {
	var want *wire.Errno
	var link *traffic.Link
	BeforeEach(func() { want = harness.Stated(lab, lab.Profile().PostRecvWithSrq) })

	refused := func(transport wire.QpType, errno *wire.Errno) *wire.Result {
		link = traffic.Open(lab).NewSRQ().Connect(transport)
		result := link.Receiver.TryPost(link.Receives(2)...)
		link.RefusedAsStated(errno, "ibv_post_recv on an attached QP", result)
		return result
	}

	traffic.OverEach("refuses the receive and names it in bad_wr", harness.ByDriver, func(transport wire.QpType) {
		lab.Vendor("bad_wr", traffic.BadRequest(refused(transport, nil))).To(Equal("request 0"))
	})

	It("gives the errno that the profile says", harness.ByDriver, func() { refused(rc, want) })

	It("does not slip the refused receive into the SRQ", harness.ByDriver, func() {
		refused(rc, nil)
		link.DeliversN(1)
	})
})

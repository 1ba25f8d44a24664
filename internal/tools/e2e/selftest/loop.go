package main

import (
	"math"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// flatOut sees that lifecycles which the binding repeats in C give what they give op by op.
func flatOut(lab *harness.Lab) {
	endpoint := lab.Open()
	cq := endpoint.Create(&wire.CreateCq{Context: endpoint.Context, Entries: 1})
	create := func(depth uint32) *wire.CreateQp {
		return &wire.CreateQp{Pd: endpoint.PD, Type: wire.QpType_RC, SendCq: cq, RecvCq: cq,
			Cap: &wire.QpCap{MaxSendWr: depth}}
	}
	qp := endpoint.NewHandle()
	lifecycle := func(depth uint32, modifies []*wire.Op) []*wire.Op {
		return wire.StopOnFailure(slices.Concat([]*wire.Op{wire.On(qp, create(depth))}, modifies,
			[]*wire.Op{wire.On(qp, &wire.Destroy{})})...)
	}
	// outcome leaves out what differs from one QP to the next.
	outcome := func(task wire.Handle) (results []string) {
		ended := endpoint.Must(task, &wire.Await{Stop: true, TimeoutNs: int64(lab.Patience())})
		previous := ended.Result().GetEndNs() - int64(lab.Patience())
		for _, result := range ended.Result().GetTask().GetResults() {
			Expect(slices.IsSorted([]int64{previous, result.GetStartNs(), result.GetEndNs(),
				ended.Result().GetEndNs()})).To(BeTrue())
			previous, result.StartNs, result.EndNs = result.GetEndNs(), 0, 0
			if made := result.GetQp(); made != nil {
				made.Number = min(made.GetNumber(), 1)
			}
			results = append(results, result.String())
		}
		return results
	}
	compare := func(round []*wire.Op, results int, afterwards ...*wire.Op) {
		once := outcome(endpoint.Start(round...))
		Expect(once).To(HaveLen(results))
		endpoint.MustAll(afterwards...)
		Expect(outcome(endpoint.Create(&wire.Start{Ops: round, Repeat: true}))).To(Equal(once))
		endpoint.MustAll(afterwards...)
	}

	connect := lab.Path(wire.QpType_RC).Connect(qp, endpoint.Create(create(1)))
	whole := lifecycle(5, connect)
	compare(whole, len(whole))
	compare(slices.Concat(whole, lifecycle(math.MaxInt32, nil)), len(whole)+1)
	// RESET to RTR fails, and leaves the QP.
	compare(lifecycle(1, connect[1:]), 2, wire.On(qp, &wire.Destroy{}))

	task := endpoint.Create(&wire.Start{Ops: whole, Repeat: true})
	createSRQ(endpoint)
	Expect(outcome(task)).To(HaveLen(len(whole)))
}

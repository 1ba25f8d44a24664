package cq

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

// entriesOf is the size that the QP's CQ says that it has.
func entriesOf(qp traffic.QP) int {
	return int(qp.Must(qp.CQ, &wire.ReadMembers{}).Result().GetMembers().GetSize())
}

// A filler puts completions into a CQ of its receiver's, and knows when they are there without a poll of it.
type filler struct{ *traffic.Link }

const deep = 512

func newFiller(host traffic.Host, cq wire.Handle, shapes ...traffic.Shape) filler {
	shapes = append([]traffic.Shape{traffic.Depths(4, deep), traffic.OnCQ(cq)}, shapes...)
	return filler{host.Join(host.Requester().NewShaped(traffic.RC, traffic.Depths(deep, 1)),
		host.Responder().NewShaped(traffic.RC, shapes...), host.Lab.Path(traffic.RC))}
}

func newCQ(host traffic.Host, entries uint32) wire.Handle {
	return host.Responder().Create(&wire.CreateCq{Context: host.Responder().Context, Entries: entries})
}

// send returns the ids of so many receives that it has posted, and the messages for them.
func (f filler) send(count int) ([]uint64, []traffic.Message) {
	receives := f.Receiver.Inbox.PostThese(traffic.Times(count,
		func() *wire.RecvRequest { return f.Receiver.Receive() })...)
	// A responder has completed a message before it answers the read that follows.
	messages := append(traffic.Times(count, func() traffic.Message { return f.Message(0).Unsignalled() }),
		f.Request(traffic.Read, 8))
	return traffic.IDs(receives), f.Send(messages...)
}

// add returns the ids of so many new completions.
func (f filler) add(count int) []uint64 {
	ids, messages := f.send(count)
	f.EndsWith(wire.Status_SUCCESS, messages[count])
	return ids
}

// holds requires that the CQ's next completions are these, and reports whether they are.
func (f filler) holds(check string, ids []uint64) bool {
	return f.Lab.Require(check, compare(f.Receiver.Completions(len(ids)), ids)).To(Equal(allInOrder))
}

const allInOrder = "all, in order"

func compare(completions []*wire.Completion, ids []uint64) string {
	switch {
	case len(completions) > len(ids):
		return "there are too many"
	case slices.ContainsFunc(completions,
		func(c *wire.Completion) bool { return c.GetStatus() != wire.Status_SUCCESS }):
		return "some have failed"
	case len(completions) < len(ids):
		return "some are missing"
	case !slices.Equal(traffic.IDs(completions), ids):
		return "others, or out of order"
	}
	return allInOrder
}

// turn moves the ring on, so that the next so many completions lie across its end, whether it has a spare entry or not.
func (f filler) turn(before int) {
	size := entriesOf(f.Receiver)
	f.holds("completions that move the ring on", f.add(size-before))
}

var _ = rules.Add(harness.Rule{
	ID: "CQ-4",
	Statement: "A CQ holds as many completions as it reports, which is no fewer than were asked for. Polls give them " +
		"once and in order, as many at a time as they ask for, round after round.",
	Source: "ibv_create_cq(3), ibv_poll_cq(3) and ibv_create_cq_ex(3)",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)

	for _, asked := range []uint32{1, 63, 64, 100} {
		It(fmt.Sprintf("is filled and emptied again and again, made for %d entries", asked), harness.ByDriver, func() {
			f := newFiller(*host, newCQ(*host, asked))
			size := entriesOf(f.Receiver)
			lab.Require("fewer entries are granted than were asked for", size < int(asked)).To(BeFalse())
			for range 3 {
				if !f.holds("the completions of a full CQ", f.add(min(size, deep-1))) {
					return
				}
			}
			f.Receiver.CompletesNothing("completions of an empty CQ")
		})
	}

	It("gives no more than a poll asks for", harness.ByDriver, func() {
		f := newFiller(*host, newCQ(*host, 40))
		ids := f.add(1 + 2 + 16 + 17)
		for _, count := range []int{1, 2, 16, 17} {
			f.holds("the completions of each poll", ids[:count])
			ids = ids[count:]
		}
	})

	It("keeps sends and receives to their own CQs", harness.ByDriver, func() {
		sends := newCQ(*host, 8)
		f := newFiller(*host, newCQ(*host, 8), func(create *wire.CreateQp) { create.SendCq = sends })
		back := f.Reversed()
		back.Sender.CQ = sends
		ids := f.add(2)
		back.Carry("writes that complete on the send CQ", back.Writes(2)...)
		f.holds("the completions of the receive CQ", ids)
	})

	It("names the QP of each completion when several share it", harness.ByDriver, func() {
		cq := newCQ(*host, 32)
		fillers := traffic.Times(3, func() filler { return newFiller(*host, cq) })
		var ids []uint64
		var numbers []uint32
		for _, turn := range []int{0, 1, 1, 2, 0, 2} {
			ids, numbers = append(ids, fillers[turn].add(1)...), append(numbers, fillers[turn].Receiver.Number())
		}
		completions := fillers[0].Receiver.Completions(len(ids))
		lab.Require("the completions of several QPs", compare(completions, ids)).To(Equal(allInOrder))
		lab.Require("each names its QP", slices.Equal(lists.Map(completions, (*wire.Completion).GetQpNumber), numbers)).
			To(BeTrue())
	})

	extended := func(asked *wire.ExtendedCq) filler {
		to := host.Responder()
		cq := to.NewHandle()
		// A provider need not have each option.
		to.Has("an option of ibv_create_cq_ex",
			to.Try(cq, &wire.CreateCq{Context: to.Context, Entries: 16, Extended: asked}), nil)
		return newFiller(*host, cq)
	}

	It("works without its lock if it is made for one thread", harness.ByDriver, harness.OnlyExtended, func() {
		f := extended(&wire.ExtendedCq{SingleThreaded: true})
		for range 3 {
			f.holds("the completions of a CQ for one thread", f.add(12))
		}
	})

	It("stamps later completions with later times", harness.ByDevice, harness.OnlyExtended,
		harness.Needs(wire.FeatureTimestamps), func() {
			f := extended(&wire.ExtendedCq{Timestamps: true})
			f.add(1)
			f.add(1)
			completions := f.Receiver.Completions(2)
			f.Succeeded("completions with timestamps", 2, completions)
			lab.Require("the second is stamped later", completions[1].GetTimestamp() > completions[0].GetTimestamp()).
				To(BeTrue())
		})
})

var _ = rules.Add(harness.Rule{
	ID:        "CQ-9",
	Statement: "A poll that asks for more completions than there are gives those, and leaves the CQ empty and in step.",
	Source:    "ibv_poll_cq(3) and ibv_create_cq_ex(3)",
}, func(lab *harness.Lab) {
	It("runs dry at each place of the ring", harness.ByDriver, func() {
		host := traffic.Open(lab)
		f := newFiller(host, newCQ(host, 7))
		for round := range entriesOf(f.Receiver) / 2 {
			ids := f.add(1 + round%3)
			polled := f.Must(f.Receiver.CQ, &wire.Poll{Count: 8}).Result()
			lab.Require("the locks held after a poll that runs dry", polled.GetLocksHeld()).To(BeZero())
			if !lab.Require("the completions of a poll that runs dry",
				compare(polled.GetCompletions().GetEntries(), ids)).To(Equal(allInOrder)) {
				return
			}
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "CQ-5",
	Statement: "A CQ that overruns raises CQ_ERR. It and its QP can then be destroyed, and other CQs go on.",
	Source:    "ibv_poll_cq(3), ibv_get_async_event(3) and InfiniBand Architecture 11.6.3.2",
}, func(lab *harness.Lab) {
	It("raises the event, and harms no other CQ", harness.ByDevice, func() {
		host := traffic.Open(lab)
		f, other := newFiller(host, newCQ(host, 4)), newFiller(host, newCQ(host, 4))
		// A device may have more room than it reports.
		f.send(min(2*entriesOf(f.Receiver)+2, deep-1))
		lab.Require("CQ_ERR is raised", f.Receiver.AwaitEvent(f.Receiver.CQ, wire.EventType_CQ_ERR)).To(BeTrue())
		other.holds("the completions of another CQ", other.add(3))
		f.Destroys(f.Sender.Handle, f.Receiver.Handle, f.Receiver.CQ)
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CQ-6",
	Statement: "A resize keeps the completions that wait, in order, wherever they lie in the ring, and keeps the CQ " +
		"armed. One to below their number is refused, or loses none.",
	Source: "ibv_resize_cq(3) and InfiniBand Architecture 11.2.6.3",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	resize := func(qp traffic.QP, entries uint32) {
		result := qp.Try(qp.CQ, &wire.ResizeCq{Entries: entries})
		if result.ShowsLack(lab.Profile().CqResize) {
			lab.Need("ibv_resize_cq")
		}
		qp.Accepted("a resize", result)
		lab.Require("a resize grants fewer entries than were asked for", entriesOf(qp) < int(entries)).To(BeFalse())
	}

	for _, size := range []struct{ from, to uint32 }{{20, 200}, {200, 20}, {20, 21}} {
		It(fmt.Sprintf("keeps those that lie across the ring's end, going from %d to %d entries", size.from, size.to),
			harness.ByDriver, func() {
				f := newFiller(*host, newCQ(*host, size.from))
				f.turn(5)
				waiting := f.add(12)
				resize(f.Receiver, size.to)
				waiting = append(waiting, f.add(min(entriesOf(f.Receiver), deep)-len(waiting))...)
				if f.holds("the completions over a resize", waiting) {
					f.holds("the completions after a resize", f.add(15))
				}
			})
	}

	It("keeps those of a CQ that is full", harness.ByDriver, func() {
		f := newFiller(*host, newCQ(*host, 20))
		waiting := f.add(entriesOf(f.Receiver))
		resize(f.Receiver, 100)
		f.holds("the completions of a full CQ over a resize", append(waiting, f.add(10)...))
	})

	It("loses none for a size below their number", harness.ByDriver, func() {
		f := newFiller(*host, newCQ(*host, 100))
		resize(f.Receiver, 101)
		waiting := f.add(80)
		f.Try(f.Receiver.CQ, &wire.ResizeCq{Entries: 4})
		if f.holds("the completions over a resize to below their number", waiting) {
			f.holds("the completions after that", f.add(4))
		}
	})

	It("stays armed", harness.ByDriver, func() {
		w := newWatch(*host, traffic.RC)
		w.arm(false)
		resize(w.Receiver, 4*traffic.QueueDepth)
		w.deliver(traffic.Send, false)
		w.notifies("events after a resize")
	})
})

var _ = rules.Add(harness.Rule{
	ID: "CQ-7",
	Statement: "When a QP is destroyed or reset, the completions of other QPs stay in its CQs, in order. Its own are " +
		"taken out or stay as they were, and the SRQ gets their places back. A poll may run meanwhile.",
	Source: "InfiniBand Architecture 10.2.4.4 and 10.3.1.1",
}, func(lab *harness.Lab) {
	host := traffic.Fresh(lab, traffic.Open)
	ends := []struct {
		name string
		verb wire.Verb
	}{{"destroyed", &wire.Destroy{}}, {"reset", &wire.ModifyQp{State: wire.QpState_RESET}}}
	// survive requires that the CQ has these completions up to a last new one, and beside them only those of the QP
	// that went.
	survive := func(stays filler, kept, gone []uint64) {
		kept = append(kept, stays.add(1)...)
		completions := stays.Receiver.Poll(len(kept)+len(gone)+1, 0)()
		completions = slices.DeleteFunc(completions,
			func(c *wire.Completion) bool { return slices.Contains(gone, c.GetId()) })
		lab.Require("the completions of the other QP", compare(completions, kept)).To(Equal(allInOrder))
	}

	for _, end := range ends {
		for laps := range 2 {
			It(fmt.Sprintf("keeps the others when one is %s, in round %d of the ring", end.name, laps+1),
				harness.ByDriver, func() {
					cq := newCQ(*host, 30)
					goes, stays := newFiller(*host, cq), newFiller(*host, cq)
					for range laps {
						stays.turn(0)
					}
					stays.turn(7)
					var kept, gone []uint64
					for _, count := range []int{2, 1, 3, 2} {
						kept, gone = append(kept, stays.add(count)...), append(gone, goes.add(4-count)...)
					}
					goes.Must(goes.Receiver.Handle, end.verb)
					survive(stays, kept, gone)
					stays.holds("the completions of a full CQ after that", stays.add(entriesOf(stays.Receiver)))
				})
		}

		It("has all its room again when its only QP is "+end.name, harness.ByDriver, func() {
			cq := newCQ(*host, 30)
			goes, next := newFiller(*host, cq), newFiller(*host, cq)
			gone := goes.add(20)
			goes.Must(goes.Receiver.Handle, end.verb)
			// A poll that finds nothing need not tell the device how far the CQ has been read.
			next.Receiver.Poll(len(gone), 0)
			ids, messages := next.send(entriesOf(next.Receiver))
			if next.Carried("a CQ takes as many completions as it has room for", messages[len(ids):], nil) {
				next.holds("the completions of a full CQ after that", ids)
			}
		})

		It("keeps the others in a full CQ when one is "+end.name, harness.ByDriver, func() {
			cq := newCQ(*host, 30)
			goes, stays := newFiller(*host, cq), newFiller(*host, cq)
			gone := goes.add(3)
			kept := stays.add(entriesOf(stays.Receiver) - 3)
			goes.Must(goes.Receiver.Handle, end.verb)
			completions := slices.DeleteFunc(stays.Receiver.Poll(len(kept)+len(gone), 0)(),
				func(c *wire.Completion) bool { return slices.Contains(gone, c.GetId()) })
			lab.Require("the completions of the other QP", compare(completions, kept)).To(Equal(allInOrder))
		})

		It("keeps the others in a separate send CQ when one is "+end.name, harness.ByDriver, func() {
			sends := newCQ(*host, 30)
			goes := newFiller(*host, newCQ(*host, 30), func(create *wire.CreateQp) { create.SendCq = sends })
			stays := newFiller(*host, sends)
			kept := stays.add(2)
			back := goes.Reversed()
			back.Receiver.Post(1)
			sent := back.Send(back.Write(), back.Write(), back.Message(0))
			back.Succeeded("the receive at the other end", 1, back.Receiver.Completions(1))
			goes.Must(goes.Receiver.Handle, end.verb)
			survive(stays, kept, traffic.IDs(sent))
		})

		It("gives the SRQ its places back when one is "+end.name, harness.ByDriver, traffic.NeedsSRQ, func() {
			cq, srq := newCQ(*host, 100), host.Responder().NewSRQ()
			attached := func(create *wire.CreateQp) {
				create.Srq, create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = srq.Handle, 0, 0
			}
			goes, stays := newFiller(*host, cq, attached), newFiller(*host, cq, attached)
			kept, gone := stays.add(2), goes.add(5)
			goes.Must(goes.Receiver.Handle, end.verb)
			survive(stays, kept, gone)
			whole := srq.Receives(min(srq.Granted.GetMaxWr(), traffic.QueueDepth))
			if srq.Accepted("a whole SRQ of receives after that", srq.TryPost(whole...)) {
				stays.Delivers(whole...)
			}
		})
	}

	It("can be polled while one is being destroyed", harness.ByDriver, traffic.NeedsLibrary, func() {
		cq := newCQ(*host, 30)
		goes := newFiller(*host, cq)
		waiting, qp := goes.add(6), goes.Receiver
		// The other thread stands still after each lock that it releases.
		destroy := wire.On(qp.Handle, &wire.Destroy{})
		destroy.StallNs = int64(lab.Quiet())
		task := qp.Create(&wire.Start{Ops: []*wire.Op{destroy}})
		var polled *wire.Result
		for range waiting {
			qp.Must(0, &wire.Sleep{Ns: destroy.GetStallNs() / 2})
			if polled = qp.Try(cq, &wire.Poll{Count: 1}); polled.Failed() {
				break
			}
		}
		if qp.Accepted("a destroy beside a poll", qp.Finish(task)[0]) {
			qp.Accepted("a poll beside a destroy", polled)
		}
	})
})

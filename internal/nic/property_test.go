package nic

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"pgregory.net/rapid"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/tools/property"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

// drawWeather loses, delays and repeats packets in any order. Storms last three
// timeouts and calms two, which is what seven retries can cover.
func drawWeather(t *rapid.T, r *rig) {
	late := rapid.OneOf(rapid.Just(time.Duration(0)),
		rapid.Map(rapid.Int64Range(0, int64(rigTimeout*3/2)), func(ns int64) time.Duration {
			return time.Duration(ns)
		}))
	fates, next := rapid.SliceOfN(rapid.SliceOfN(late, 0, 3), 1, 40).Draw(t, "fates"), 0
	r.link.Fate = func(*wire.Packet) []time.Duration {
		next++
		if r.world.Now()%(5*rigTimeout) >= 3*rigTimeout {
			return OnTime
		}
		return fates[next%len(fates)]
	}
}

// A flow is one direction's requests, and what they must lead to.
type flow struct {
	from, to *end
	sends    []Send
	// destinations has where each request's data must end up, and receives what it takes.
	destinations []Entry
	receives     []Recv
	counter      Entry
	additions    uint64
}

func drawFlow(t *rapid.T, r *rig, from, to *end) *flow {
	f := &flow{from: from, to: to, counter: r.allocate(atomicBytes)}
	opcodes := []wire.Opcode{
		wire.Opcode_SEND, wire.Opcode_SEND_WITH_IMM, wire.Opcode_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM,
		wire.Opcode_RDMA_READ, wire.Opcode_ATOMIC_FETCH_AND_ADD,
	}
	lengths := rapid.OneOf(rapid.Uint32Range(0, 30*rigMTU),
		rapid.SampledFrom([]uint32{0, rigMTU - 1, rigMTU, rigMTU + 1, 2 * rigMTU}))
	for i, opcode := range rapid.SliceOfN(rapid.SampledFrom(opcodes), 0, 24).Draw(t, "opcodes") {
		length := lengths.Draw(t, "length")
		source, destination := r.allocate(length), r.allocate(length)
		pattern.Fill(r.bytes(source), uint64(i+1))
		send := Send{ID: uint64(i), Opcode: opcode, Signaled: true, Local: []Entry{source}, Remote: destination,
			Immediate: uint32(i)}
		switch opcode {
		case wire.Opcode_SEND, wire.Opcode_SEND_WITH_IMM:
			f.receives = append(f.receives, Recv{ID: send.ID, Local: []Entry{destination}})
		case wire.Opcode_RDMA_WRITE_WITH_IMM:
			f.receives = append(f.receives, Recv{ID: send.ID})
		case wire.Opcode_RDMA_READ:
			send.Local, send.Remote = []Entry{destination}, source
		case wire.Opcode_ATOMIC_FETCH_AND_ADD:
			destination = r.allocate(atomicBytes)
			send.Local, send.Remote, send.CompareOrAdd = []Entry{destination}, f.counter, 1
			f.additions++
		}
		f.sends, f.destinations = append(f.sends, send), append(f.destinations, destination)
	}
	return f
}

// start posts the sends now, and each receive after a pause of its own.
func (f *flow) start(t *rapid.T, r *rig) {
	var at time.Duration
	for _, receive := range f.receives {
		at += time.Duration(rapid.SampledFrom([]int64{0, 0, 0, 1, 30, 700}).Draw(t, "pause")) * time.Microsecond
		r.world.After(at, func() { f.to.receives = append(f.to.receives, receive) })
	}
	f.from.post(f.sends...)
}

func completionsOf(e *end, sends bool) (own []*wire.Completion) {
	for _, completion := range e.completions {
		if completion.IsSend == sends {
			own = append(own, completion.Completion)
		}
	}
	return own
}

func (f *flow) done() bool { return len(completionsOf(f.from, true)) >= len(f.sends) }

func (f *flow) verify(g Gomega, r *rig) {
	sent, received := completionsOf(f.from, true), completionsOf(f.to, false)
	g.Expect(sent).To(HaveLen(len(f.sends)))
	g.Expect(received).To(HaveLen(len(f.receives)))
	var additions uint64
	for i, send := range f.sends {
		g.Expect(sent[i]).To(And(HaveField("Id", send.ID), HaveField("Status", wire.Status_SUCCESS)))
		if send.Opcode == wire.Opcode_ATOMIC_FETCH_AND_ADD {
			g.Expect(binary.NativeEndian.Uint64(r.bytes(f.destinations[i]))).To(Equal(additions))
			additions++
		} else {
			differing, _ := pattern.Compare(r.bytes(f.destinations[i]), uint64(i+1))
			g.Expect(differing).To(BeZero(), "request %d", i)
		}
	}
	g.Expect(binary.NativeEndian.Uint64(r.bytes(f.counter))).To(Equal(f.additions))
	for i, receive := range f.receives {
		send := f.sends[receive.ID]
		g.Expect(received[i]).To(And(HaveField("Id", receive.ID), HaveField("Status", wire.Status_SUCCESS),
			HaveField("Length", send.Local[0].Length)))
		g.Expect(received[i].Immediate == nil).To(Equal(send.Opcode == wire.Opcode_SEND))
	}
}

// exchange runs two flows to their end through any weather, and then lets all late packets arrive.
func exchange(t *rapid.T, g Gomega, credits func() Credits, watch func(*rig)) (*rig, []*flow) {
	r := newRig(rigConfig{
		transport: wire.QpType_RC, credits: credits, reads: rapid.Uint32Range(1, 4).Draw(t, "reads"),
		psn: rapid.OneOf(rapid.Uint32Range(0, sequenceMask), rapid.Uint32Range(sequenceMask-200, sequenceMask)).
			Draw(t, "psn"),
	})
	drawWeather(t, r)
	flows := []*flow{drawFlow(t, r, r.ends[0], r.ends[1]), drawFlow(t, r, r.ends[1], r.ends[0])}
	for _, f := range flows {
		f.start(t, r)
	}
	g.Expect(r.world.Run(time.Minute, func() bool {
		watch(r)
		return flows[0].done() && flows[1].done()
	})).To(BeTrue(), "the flows end")
	r.idle()
	return r, flows
}

func TestEachMessageArrivesOnceWholeAndInOrder(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		// Each end draws its own mode, so mismatched peers are among the cases.
		r, flows := exchange(t, g, func() Credits {
			if window := rapid.SampledFrom([]int{0, 0, 1, 3, 16}).Draw(t, "window"); window > 0 {
				return &PacketCredits{Window: window}
			}
			if rapid.Bool().Draw(t, "silent") {
				return &silent{}
			}
			return &MessageCredits{}
		}, func(*rig) {})
		for _, f := range flows {
			f.verify(g, r)
			g.Expect(f.from.events).To(BeEmpty())
			g.Expect(f.from.qp.timer.IsSet()).To(BeFalse())
		}
	})
}

func TestPacketCreditsAreConserved(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		window := rapid.SampledFrom([]int64{1, 2, 6, 16}).Draw(t, "window")
		r, _ := exchange(t, g, func() Credits { return &PacketCredits{Window: int(window)} }, func(r *rig) {
			for i, e := range r.ends {
				// Spent and free credits together never pass what the responder has given back.
				limit := max(e.qp.credits.(*PacketCredits).Limit, 1)
				if e.qp.unsent > limit || limit > r.ends[1-i].qp.expected+window {
					t.Fatalf("%d packets sent, a limit of %d, and %d received", e.qp.unsent, limit,
						r.ends[1-i].qp.expected)
				}
			}
		})
		for _, e := range r.ends {
			if e.qp.unsent > 0 {
				g.Expect(e.qp.credits.Room(Next{Packet: e.qp.unsent})).To(Equal(window), "the credits of an idle QP")
			}
		}
	})
}

func TestMessageCreditsAreConserved(t *testing.T) {
	property.Check(t, func(t *rapid.T, g Gomega) {
		r, _ := exchange(t, g, messageCredits, func(r *rig) {
			for i, e := range r.ends {
				credits, peer := e.qp.credits.(*MessageCredits), r.ends[1-i]
				// Each credit, spent or free, stands for a receive that has been posted.
				posted := int64(len(completionsOf(peer, false)) + peer.receives.Len())
				if peer.qp.receive != nil {
					posted++
				}
				needNone := int64(len(slices.DeleteFunc(startedOpcodes(e, credits.Started), takesReceive)))
				if credits.Limit-needNone > posted || credits.Started > credits.Limit+1 {
					t.Fatalf("%d messages started, of which %d need no receive; a limit of %d; %d receives",
						credits.Started, needNone, credits.Limit, posted)
				}
			}
		})
		// No credit is lost either: one more ACK gives exactly what is posted.
		r.link.Fate = nil
		sender, receiver := r.ends[0], r.ends[1]
		receiver.receives = make([]Recv, 8)
		sender.post(Send{Opcode: wire.Opcode_RDMA_WRITE})
		r.idle()
		credits := sender.qp.credits.(*MessageCredits)
		g.Expect(credits.Limit - credits.Started).To(BeEquivalentTo(8))
	})
}

func takesReceive(opcode wire.Opcode) bool {
	return opcode == wire.Opcode_SEND || opcode == wire.Opcode_SEND_WITH_IMM ||
		opcode == wire.Opcode_RDMA_WRITE_WITH_IMM
}

func startedOpcodes(e *end, count int64) (opcodes []wire.Opcode) {
	for _, send := range e.posted[:count] {
		opcodes = append(opcodes, send.Opcode)
	}
	return opcodes
}

// A silent responder advertises no limit, as one with an SRQ does.
type silent struct{ MessageCredits }

func (*silent) Code(int, bool) uint32 { return wire.NoCreditLimit }

package memory

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// The window of a spec is over so many bytes in the middle of its region.
const windowStart, windowBytes, regionBytes = 1000, 5000, 8000

// newWindow returns one that is not bound, and the bytes for it. Its link's QPs are made for these opcodes too.
func newWindow(lab *harness.Lab, type2 bool, more ...wire.Opcode) (*traffic.Window, *wire.Span) {
	link := traffic.Open(lab).Pair(traffic.RC,
		traffic.Opcodes(lab, append([]wire.Opcode{wire.Opcode_BIND_MW}, more...)...))
	w := link.NewWindow(type2)
	return w, &wire.Span{Mr: link.Bindable(regionBytes, traffic.ForWindows).GetMr(), Offset: windowStart,
		Length: windowBytes}
}

// ofEitherType declares what holds for both types of window.
func ofEitherType(lab *harness.Lab, type2 bool) {
	const part = 96
	bound := func(access wire.Access, then func(*traffic.Window)) func() {
		return func() {
			if w, over := newWindow(lab, type2); w.Bind(over, access) {
				then(w)
			}
		}
	}

	for _, u := range uses {
		It("allows a remote "+u.name+" that it was bound for", harness.ByDriver, u.labels,
			bound(u.right, func(w *traffic.Window) {
				w.Carry("requests through a window", w.Through(u.opcode, 0, 8), w.Through(u.opcode, windowBytes-8, 8))
			}))
		It("allows no remote "+u.name+" that it was not bound for", harness.ByDriver, u.labels,
			bound(remoteRights&^u.right, func(w *traffic.Window) {
				w.Denies("a request without the window's right", w.Through(u.opcode, 0, 8), denied)
			}))
	}
	It("does not reach the byte before it", harness.ByDriver, bound(remoteRights, func(w *traffic.Window) {
		w.Denies("a write before the window", w.Through(traffic.Write, -1, part), denied)
	}))
	It("does not reach the byte after it", harness.ByDriver, bound(remoteRights, func(w *traffic.Window) {
		w.Denies("a read past the window", w.Through(traffic.Read, windowBytes-part+1, part), denied)
	}))
	It("gives nothing once it is deallocated", harness.ByDriver, bound(remoteRights, func(w *traffic.Window) {
		write := w.Through(traffic.Write, 0, part)
		made := w.Receiver.Must(w.Over.GetMr(), &wire.ReadMembers{}).Result().GetMembers()
		write.Remote, write.Foreign = nil, &wire.ForeignMemory{Address: made.GetAddress() + windowStart, Key: w.Key()}
		w.Carry("a write through a window", write)
		w.Must(0, &wire.Fill{Span: write.Target})
		w.Destroys(w.Handle)
		w.Denies("a write through a window that has gone", write, denied)
	}))
	It("keeps its region from going, or gives nothing once that has gone", harness.ByDevice,
		bound(remoteRights, func(w *traffic.Window) {
			write := w.Through(traffic.Write, 0, part)
			if w.Try(w.Over.GetMr(), &wire.DeregMr{}).Failed() {
				w.Carry("a write after a refused deregistration", write)
			} else {
				w.Denies("a write through a window whose region has gone", write, denied, wire.Status_REM_OP_ERR)
			}
		}))

	for _, bad := range []struct {
		name   string
		rights wire.Access
		beyond uint32
	}{
		{"past the end of its region", traffic.ForWindows, 1},
		{"to a region that does not allow windows", wire.Access_LOCAL_WRITE, 0},
		{"for writing to a region without local write", wire.Access_MW_BIND, 0},
	} {
		It("is not bound "+bad.name, harness.ByDriver, func() {
			w, _ := newWindow(lab, type2)
			over := w.Bindable(regionBytes, bad.rights)
			over.Length += bad.beyond
			lab.Require("a bind "+bad.name, w.TryBind(over, wire.Access_REMOTE_WRITE)).
				To(Not(BeElementOf(traffic.Success, traffic.Lost)))
		})
	}

	It("is bound by a QP that has sent long gather lists", harness.ByDriver, func() {
		const entries = 4
		link := traffic.Open(lab).NewShaped(traffic.RC, traffic.Opcodes(lab, wire.Opcode_BIND_MW),
			traffic.Entries(entries)).Loop()
		w := link.NewWindow(type2)
		if link.Carry("a write from a list", link.Gathering(traffic.Write, traffic.Uneven(entries)...)) &&
			lab.Require("a bind after a long gather list",
				w.TryBind(link.Bindable(regionBytes, traffic.ForWindows), remoteRights)).
				To(Equal(traffic.Success)) {
			w.Carry("a write through the window", w.Through(traffic.Write, 0, 8))
		}
	})

	It("is not bound to a region of another PD", harness.ByDriver, func() {
		w, _ := newWindow(lab, type2)
		other := w.Receiver.WithNewPD()
		over := &wire.Span{Mr: other.Create(&wire.RegMr{Pd: other.PD, Length: part,
			Access: uint32(traffic.ForWindows)}), Length: part}
		lab.Require("a bind to a region of another PD", w.TryBind(over, wire.Access_REMOTE_READ)).
			To(Not(BeElementOf(traffic.Success, traffic.Lost)))
	})

	It("keeps its PD from going", harness.ByDriver, harness.OnlyClassic, func() {
		w, _ := newWindow(lab, type2)
		other := w.Receiver.WithNewPD()
		other.Create(&wire.AllocMw{Pd: other.PD, Type2: type2})
		other.Busy("free the PD of a window", other.PD)
	})
}

var _ = rules.Add(harness.Rule{
	ID: "MEM-7",
	Statement: "A window of type 1 gives the rights of its last bind, to the bytes of that bind, by the key that it " +
		"yielded, on each QP of its PD. A bind of no bytes takes them away.",
	Source: "ibv_alloc_mw(3), ibv_bind_mw(3) and InfiniBand Architecture 10.6.7.2",
	Needs:  []string{wire.FeatureWindows},
}, func(lab *harness.Lab) {
	ofEitherType(lab, false)

	It("moves with each bind, and leaves its old key nothing", harness.ByDriver, func() {
		w, over := newWindow(lab, false)
		var old uint32
		for round := range 3 {
			old, over.Offset = w.Key(), over.GetOffset()+500
			if !w.Bind(over, remoteRights) {
				return
			}
			lab.Require("a bind yields a new key", round == 0 || w.Key() != old).To(BeTrue())
			w.Carry("a write after each bind", w.Through(traffic.Write, windowBytes-8, 8))
		}
		write := w.Through(traffic.Write, 0, 8)
		write.Remote.KeyFlip = old ^ w.Key()
		w.Denies("a write with the key of an earlier bind", write, denied)
	})

	It("gives nothing after a bind of no bytes", harness.ByDriver, func() {
		w, over := newWindow(lab, false)
		if w.Bind(over, remoteRights) && w.Bind(&wire.Span{Mr: over.GetMr(), Offset: over.GetOffset()}, 0) {
			w.Denies("a write after a bind of no bytes", w.Through(traffic.Write, 0, 8), denied)
		}
	})

	It("is bound once, although a send before the bind is tried again", harness.ByDevice, func() {
		w, over := newWindow(lab, false)
		back := w.Reversed()
		waiting, bind := back.Send(back.Message(traffic.Payload)), w.Binding(over, remoteRights)
		w.Must(w.Handle, &wire.BindMw{Qp: back.Sender.Handle, Request: bind.SendRequest})
		w.Must(0, &wire.Sleep{Ns: int64(lab.Quiet())})
		if back.Carried("a send that has waited before a bind", waiting, back.PostFor(waiting)) &&
			lab.Require("a bind after such a send", back.Sender.Next()).To(Equal(traffic.Success)) {
			w.Carry("a write through the window", w.Through(traffic.Write, 0, 8))
		}
	})

	It("serves another QP than the one that bound it", harness.ByDriver, func() {
		if w, over := newWindow(lab, false); w.Bind(over, remoteRights) {
			w.Link = w.Pair(traffic.RC)
			w.Carry("a write over another QP", w.Through(traffic.Write, 0, 8))
		}
	})

	It("refuses ibv_bind_mw for the other type", harness.ByDriver, traffic.NeedsType2, harness.OnlyClassic, func() {
		w, over := newWindow(lab, true)
		w.Type2 = false
		lab.Require("ibv_bind_mw of a window of type 2", w.TryBind(over, remoteRights)).To(Equal(traffic.Refused))
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-8",
	Statement: "A window of type 2 gives the rights of its bind, to the bytes of that bind, by the key that the " +
		"request chose, on the QP that bound it alone. It is not bound again while it is valid.",
	Source: "ibv_alloc_mw(3), ibv_post_send(3), ibv_wr_post(3) and InfiniBand Architecture 10.6.7.2",
	Needs:  []string{wire.FeatureWindows, wire.FeatureWindowsType2},
}, func(lab *harness.Lab) {
	ofEitherType(lab, true)

	It("serves no other QP than the one that bound it", harness.ByDriver, func() {
		if w, over := newWindow(lab, true); w.Bind(over, remoteRights) {
			w.Link = w.Pair(traffic.RC)
			w.Denies("a write over another QP", w.Through(traffic.Write, 0, 8), denied)
		}
	})

	It("is not bound twice", harness.ByDevice, func() {
		if w, over := newWindow(lab, true); w.Bind(over, remoteRights) {
			lab.Require("a bind of a valid window", w.TryBind(over, remoteRights)).
				To(Not(BeElementOf(traffic.Success, traffic.Lost)))
		}
	})

	It("counts from 0 if it is bound so, or is refused", harness.ByDriver, func() {
		w, over := newWindow(lab, true)
		// A device need not have such addresses.
		fate := w.TryBind(over, remoteRights|wire.Access_ZERO_BASED)
		if lab.Require("a bind that counts from 0", fate).To(Not(Equal(traffic.Lost))) && fate == traffic.Success {
			write := w.Through(traffic.Write, 200, 8)
			write.Remote, write.Foreign = nil, &wire.ForeignMemory{Address: 200, Key: w.Key()}
			w.Carry("a write by an offset into the window", write)
		}
	})

	It("is valid for a request that follows its bind in the queue, round after round", harness.ByDriver, func() {
		// The QP is its own peer, so that its writes reach its own windows.
		host := traffic.Open(lab)
		link := host.NewShaped(traffic.RC, traffic.Opcodes(lab, wire.Opcode_BIND_MW), traffic.Depths(8, 1)).Loop()
		over := link.Bindable(regionBytes, traffic.ForWindows)
		for range min(link.Sender.Granted().GetMaxSendWr(), traffic.QueueDepth)/2 + 2 {
			w := link.NewWindow(true)
			bind := w.Binding(over, wire.Access_REMOTE_WRITE).Unsignalled()
			write := w.Through(traffic.Write, 0, 8)
			if write.Fenced = true; !link.Carry("a bind and a write in one chain", bind, write) {
				return
			}
			link.Destroys(w.Handle)
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "MEM-9",
	Statement: "A local invalidate that the library takes is carried out: it ends the key of a window of type 2, " +
		"which can then be bound again. It ends no other key.",
	Source: "ibv_post_send(3), ibv_wr_post(3) and InfiniBand Architecture 10.6.5",
	Needs:  []string{wire.FeatureWindows, wire.FeatureWindowsType2},
}, func(lab *harness.Lab) {
	const local = wire.Opcode_LOCAL_INV
	invalidate := func(w *traffic.Window) string { return w.Receiver.Does(w.Invalidation(local, 0)) }
	// invalidated ends the spec for an adapter that lacks the opcode, and whose library says so.
	invalidated := func(w *traffic.Window) bool {
		fate := invalidate(w)
		if fate == traffic.Refused && !lab.Extended() {
			lab.Need("local invalidation")
		}
		return lab.Require("a local invalidate", fate).To(Equal(traffic.Success))
	}

	It("is refused by the library, or done by the device", harness.ByDriver, func() {
		host := traffic.Open(lab)
		if lab.Extended() && host.TryCreate(host.Shaped(traffic.RC, traffic.Opcodes(lab, local))).Failed() {
			lab.Require("a QP for binds alone", host.TryCreate(host.Shaped(traffic.RC, traffic.Opcodes(lab))).Failed()).
				To(BeFalse())
			return
		}
		if w, over := newWindow(lab, true, local); w.Bind(over, remoteRights) {
			if fate := invalidate(w); fate != traffic.Refused || lab.Extended() {
				lab.Require("a local invalidate", fate).To(Equal(traffic.Success))
			}
		}
	})

	It("ends the key", harness.ByDriver, func() {
		if w, over := newWindow(lab, true, local); w.Bind(over, remoteRights) && invalidated(w) {
			w.Denies("a write after a local invalidate", w.Through(traffic.Write, 0, 8), denied)
		}
	})

	It("lets the window be bound again", harness.ByDriver, func() {
		w, over := newWindow(lab, true, local)
		for range 3 {
			over.Offset += 8
			if !w.Bind(over, remoteRights) || !w.Carry("a write after each bind",
				w.Through(traffic.Write, windowBytes-8, 8)) ||
				!invalidated(w) {
				return
			}
		}
	})

	It("fails for a window of type 1, which stays valid", harness.ByDevice, func() {
		w, over := newWindow(lab, false, local)
		if w.Bind(over, remoteRights) &&
			lab.Require("a local invalidate of type 1", invalidate(w)).
				To(Not(BeElementOf(traffic.Success, traffic.Lost))) {
			w.Link = w.Pair(traffic.RC)
			w.Carry("a write through the window", w.Through(traffic.Write, 0, 8))
		}
	})
})

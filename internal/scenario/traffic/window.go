package traffic

import (
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// The labels of specs that need windows.
var (
	NeedsWindows = harness.Needs(wire.FeatureWindows)
	NeedsType2   = harness.Needs(wire.FeatureWindows, wire.FeatureWindowsType2)
)

// Success is the fate of a request that has succeeded.
const Success = "SUCCESS"

// A Window is one of a link's receiver, whose QP binds it.
type Window struct {
	*Link
	Handle wire.Handle
	Type2  bool
	// Over is where it was last bound, with the key of that bind.
	Over *wire.Span
	// first is the key that its latest op has yielded, and binds counts those of type 2.
	first, binds uint32
}

// NewWindow allocates one.
func (l *Link) NewWindow(type2 bool) *Window {
	w := &Window{Link: l, Handle: l.Receiver.NewHandle(), Type2: type2}
	// The kernel advertises windows, and the library may have none.
	result := l.Receiver.Try(w.Handle, &wire.AllocMw{Pd: l.Receiver.PD, Type2: type2})
	l.Has("ibv_alloc_mw", result, nil)
	w.first = result.GetKey()
	return w
}

// Bindable registers zeroed memory of the receiver's that has only these rights, and returns all of it.
func (l *Link) Bindable(length uint32, access wire.Access) *wire.Span {
	return &wire.Span{Mr: l.Receiver.Create(&wire.RegMr{Pd: l.Receiver.PD, Length: uint64(length),
		Access: uint32(access)}),
		Length: length}
}

// ForWindows are the rights of a region that can have any window, and gives no access by its own key.
const ForWindows = wire.Access_LOCAL_WRITE | wire.Access_MW_BIND

// Binding makes the request of a bind without posting it. One of type 2 has a new key.
func (w *Window) Binding(over *wire.Span, access wire.Access) Message {
	if w.Type2 {
		w.binds++
	}
	w.Over = &wire.Span{Mr: over.GetMr(), Offset: over.GetOffset(), Length: over.GetLength(), Window: w.Handle,
		KeyFlip: w.binds}
	return Message{SendRequest: &wire.SendRequest{Id: w.Lab.Rand().Uint64(), Opcode: wire.Opcode_BIND_MW,
		Signaled: true,
		Remote:   w.Over, WindowAccess: uint32(access)}}
}

// TryBind gives the [QP.Fate] of a bind.
func (w *Window) TryBind(over *wire.Span, access wire.Access) string {
	bind := w.Binding(over, access)
	if w.Type2 {
		return w.Receiver.Does(bind)
	}
	result := w.Try(w.Handle, &wire.BindMw{Qp: w.Receiver.Handle, Request: bind.SendRequest})
	if result.Failed() {
		return Refused
	}
	w.first = result.GetKey()
	return w.Receiver.did(bind)
}

// Does is [QP.Fate] for a request that changes a key, whose completion has to say so too.
func (q QP) Does(m Message) string {
	if q.Try(q.Handle, Chain(m)).Failed() {
		return Refused
	}
	return q.did(m)
}

func (q QP) did(m Message) string {
	completions := q.Completions(1)
	if len(completions) == 0 {
		return Lost
	}
	if c := completions[0]; c.GetStatus() == wire.Status_SUCCESS {
		q.Lab.Require("the id of a completed "+m.GetOpcode().String(), c.GetId() == m.GetId()).To(BeTrue())
		q.Lab.Require("the opcode of a completed "+m.GetOpcode().String(), c.GetOpcode()).To(Equal(m.kind().Completion))
	}
	return completions[0].GetStatus().String()
}

// Bind requires that a bind succeeds, and reports whether it has.
func (w *Window) Bind(over *wire.Span, access wire.Access) bool {
	return w.Lab.Require("a bind", w.TryBind(over, access)).To(Equal(Success))
}

// Key is that of its last bind.
func (w *Window) Key() uint32 { return w.first ^ w.Over.GetKeyFlip() }

// Through makes a request for bytes of the window, by its key. They may lie outside it, if they are in its region.
func (w *Window) Through(opcode wire.Opcode, offset int64, length uint32) Message {
	at := &wire.Span{Mr: w.Over.GetMr(), Offset: w.Over.GetOffset() + uint64(offset), Length: length}
	m := w.At(opcode, at)
	m.Remote = &wire.Span{Mr: at.GetMr(), Offset: at.GetOffset(), Length: length, Window: w.Handle,
		KeyFlip: w.Over.GetKeyFlip()}
	return m
}

// Invalidation makes a request that ends the window's key: a local one, or a send.
func (w *Window) Invalidation(opcode wire.Opcode, length uint32) Message {
	m := w.Message(length)
	m.Opcode, m.Remote = opcode, w.Over
	return m
}

// At makes a write, read or atomic of these bytes of the receiver's, which it fills or zeroes. The spec may then name
// them by another key.
func (l *Link) At(opcode wire.Opcode, remote *wire.Span) Message {
	m := l.Request(opcode, remote.GetLength())
	m.Remote = remote
	if m.kind().Fetches() {
		l.Must(0, &wire.Fill{Span: remote, Seed: m.Seed})
	} else {
		m.Target = remote
		l.Must(0, &wire.Fill{Span: remote})
	}
	return m
}

package modeldriver

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// PageBytes is the size of the device's pages. The machine's, in which a pool is sized and pinned, may be larger.
const PageBytes = 4 << 10

func wholePages(bytes uint64) uint64 { return roundUp(bytes, PageBytes) }

// A Buffer keeps a QP's requests in pages, so that a page which is shared, moved
// or taken away does the harm that it would do on a real device.
type Buffer struct {
	QP *model.QP
	Layout
	// Pages is nil while the QP is detached.
	Pages []*Page

	// Pool is nil for an ordinary QP, and the rest is then unused.
	Pool *Pool
	// Prime says that the QP has a slot in the state that the library shares, and
	// Known that the slot shows it attached. Posts then make no call.
	Prime, Known bool
	// Drained is the send index at which its release was asked for.
	Drained uint32
}

// A Layout gives the place of the regions that follow the SQ in a buffer, in bytes.
type Layout struct{ ExtraEntries, Receives, Bytes uint64 }

// entriesInRequest is how many gather entries a send holds itself.
const entriesInRequest = 2

func extraEntries(granted *wire.QpCap) uint64 {
	return uint64(max(granted.GetMaxSendSge(), entriesInRequest) - entriesInRequest)
}

func layOut(granted *wire.QpCap) (l Layout) {
	sends, receives := uint64(granted.GetMaxSendWr()), uint64(granted.GetMaxRecvWr())
	l.ExtraEntries = wholePages(sends * model.SendBytes)
	l.Receives = l.ExtraEntries + wholePages(sends*extraEntries(granted)*model.EntryBytes)
	l.Bytes = l.Receives + wholePages(receives*uint64(granted.GetMaxRecvSge())*model.EntryBytes)
	return l
}

// A Page is reused without being cleared.
type Page struct {
	// Owner is nil for a free page of a pool.
	Owner *Buffer
	// cells has what was last written at each offset.
	cells map[uint64]cell
}

// A cell holds one of three things. Read as another, it is garbage.
type cell struct {
	send    *nic.Send
	extra   int
	entry   nic.Entry
	receive nic.Recv
}

func newPages(bytes uint64) []*Page {
	pages := make([]*Page, bytes/PageBytes)
	for i := range pages {
		pages[i] = &Page{}
	}
	return pages
}

// page stands a dummy in for one that the buffer does not have.
func (b *Buffer) page(offset uint64) *Page {
	if index := offset / PageBytes; index < uint64(len(b.Pages)) {
		return b.Pages[index]
	}
	return &Page{}
}

func (b *Buffer) read(offset uint64) cell { return b.page(offset).cells[offset%PageBytes] }

func (b *Buffer) write(offset uint64, contents cell) {
	page := b.page(offset)
	if page.cells == nil {
		page.cells = map[uint64]cell{}
	}
	page.cells[offset%PageBytes] = contents
}

func (b *Buffer) sendSlot(index uint32) uint64 { return uint64(index % b.QP.Cap.GetMaxSendWr()) }

func (b *Buffer) extraOffset(index uint32, entry int) uint64 {
	return b.ExtraEntries + (b.sendSlot(index)*extraEntries(b.QP.Cap)+uint64(entry))*model.EntryBytes
}

func (b *Buffer) receiveOffset(index uint32) uint64 {
	return b.Receives + uint64(index%b.QP.Cap.GetMaxRecvWr())*uint64(b.QP.Cap.GetMaxRecvSge())*model.EntryBytes
}

// PutSend writes a request to the SQ, and the entries that it cannot hold to their region.
func (b *Buffer) PutSend(index uint32, send nic.Send) {
	held := min(len(send.Local), entriesInRequest)
	extra := send.Local[held:]
	send.Local = slices.Clip(send.Local[:held])
	for i, entry := range extra {
		b.write(b.extraOffset(index, i), cell{entry: entry})
	}
	b.write(b.sendSlot(index)*model.SendBytes, cell{send: &send, extra: len(extra)})
}

// Send is the device reading a request.
func (b *Buffer) Send(index uint32) nic.Send {
	found := b.read(b.sendSlot(index) * model.SendBytes)
	if found.send == nil {
		const noOpcode = -1
		return nic.Send{Opcode: noOpcode}
	}
	send := *found.send
	for i := range found.extra {
		send.Local = append(send.Local, b.read(b.extraOffset(index, i)).entry)
	}
	return send
}

// PutReceive writes a request to the RQ.
func (b *Buffer) PutReceive(index uint32, receive nic.Recv) {
	b.write(b.receiveOffset(index), cell{receive: receive})
}

// Receive is the device reading a request.
func (b *Buffer) Receive(index uint32) nic.Recv { return b.read(b.receiveOffset(index)).receive }

// Package modeldriver is the model's hns driver: the DCA pool and chunked context
// memory, as the real driver has them on a HIP09, less its known faults.
package modeldriver

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// Driver is a [model.Driver].
type Driver struct {
	*model.PlainDriver
	Seams
	Tables   map[wire.Object_Kind]*Table
	Contexts map[*model.Context]*Context
}

// Seams are set to what a correct driver does, as [model.Seams] are.
type Seams struct {
	// LayOut places the three regions of a QP's buffer.
	LayOut func(*wire.QpCap) Layout
	// Grow adds a chunk for a buffer of so many bytes, if the pool may and can.
	Grow func(c *model.Call, p *Pool, bytes uint64) bool
	// Take marks free pages as the buffer's: all that it needs, or none.
	Take func(*Pool, *Buffer) []*Page
	// Finished reports whether the device has done with a buffer whose release is due.
	Finished func(*Buffer) bool
	// Surplus picks the next chunk for the pool to give up, or nil.
	Surplus func(*Pool) *Chunk

	// Lend gives the device a chunk of context memory, and Reclaim takes it back.
	Lend    func(t *Table, chunk uint32) bool
	Reclaim func(t *Table, chunk uint32)
}

// A Context is the driver's part of a device context.
type Context struct {
	// Bank holds all its CQs. Its QPs are in the two QP banks that belong to that.
	Bank int
	// Pool is nil without DCA.
	Pool *Pool
	// QPs counts the users of its doorbell page.
	QPs int
}

// NewDriver returns a correct driver.
func NewDriver(m *model.Machine) *Driver {
	d := &Driver{PlainDriver: model.NewPlainDriver(m), Contexts: map[*model.Context]*Context{}, Tables: newTables(m)}
	d.Seams = Seams{
		LayOut: layOut, Grow: grow, Take: (*Pool).take, Finished: (*Buffer).finished, Surplus: (*Pool).surplus,
		Lend: (*Table).lend, Reclaim: (*Table).reclaim,
	}
	return d
}

// Opened gives the context the bank that the fewest others have.
func (d *Driver) Opened(x *model.Context, open *wire.Open) {
	loads := make([]int, cqBanks)
	for _, other := range d.Contexts {
		loads[other.Bank]++
	}
	d.Contexts[x] = &Context{Bank: slices.Index(loads, slices.Min(loads)), Pool: d.newPool(x, open.GetDca())}
}

// Closing unpins the pool.
func (d *Driver) Closing(x *model.Context) {
	if pool := d.Contexts[x].Pool; pool != nil {
		pool.Timer.Stop()
		x.Process.Unpin(pool.Bytes)
	}
	delete(d.Contexts, x)
}

// ShapeQP rounds the queues up, and gives the QP pages of its own unless it will borrow them.
func (d *Driver) ShapeQP(qp *model.QP, create *wire.CreateQp) wire.Errno {
	const shortestQueue = 64
	granted := qp.Cap
	granted.MaxSendWr = model.PowerOfTwo(max(granted.MaxSendWr, shortestQueue))
	if qp.Type == wire.QpType_XRC_SEND {
		granted.MaxRecvWr = 0
	} else if granted.MaxRecvWr > 0 {
		granted.MaxRecvWr = model.PowerOfTwo(max(granted.MaxRecvWr, shortestQueue))
		granted.MaxRecvSge = model.PowerOfTwo(granted.MaxRecvSge)
	}
	buffer := &Buffer{QP: qp, Layout: d.LayOut(granted)}
	qp.Buffer, qp.Bytes, qp.View.PageBytes = buffer, model.WholePages(buffer.Bytes), PageBytes

	pool := d.Contexts[qp.Context].Pool
	switch {
	case pool == nil || !create.GetDca() || (qp.Type != wire.QpType_RC && qp.Type != wire.QpType_XRC_SEND):
		buffer.Pages = newPages(buffer.Bytes)
	case !d.Device.Can(wire.FeatureDCA):
		return wire.Errno_ENOMEM
	default:
		buffer.Pool, qp.Bytes, qp.View.Dca = pool, 0, true
	}
	return wire.Errno_OK
}

// BufferOf returns the buffer that ShapeQP gave a QP.
func BufferOf(qp *model.QP) *Buffer { return qp.Buffer.(*Buffer) }

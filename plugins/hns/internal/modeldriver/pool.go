package modeldriver

import (
	"math"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

// A Pool is the DCA memory of one context.
type Pool struct {
	Driver  *Driver
	Process *model.Process
	// Unit, Max and Min are in bytes.
	Unit, Max, Min uint64
	// PrimeSlots counts those that are free.
	PrimeSlots uint32

	Chunks      []*Chunk
	Bytes, Free uint64

	// Ageing has the buffers whose release was asked for. One timer serves them all.
	Ageing []*Buffer
	Timer  sim.Alarm
}

// A Chunk is one pinned piece of a pool.
type Chunk struct{ Pages []*Page }

// Bytes returns the chunk's size.
func (c *Chunk) Bytes() uint64 { return uint64(len(c.Pages)) * PageBytes }

// Unlimited is the max and the min of a pool that was given none.
const Unlimited = math.MaxUint64

const (
	defaultUnit = 16 * model.PageBytes
	// slotsPerPage follows from two bits for each QP.
	slotsPerPage = model.PageBytes * 4
)

// roundUp stops at the last multiple that fits.
func roundUp(n, unit uint64) uint64 { return (min(n, Unlimited-unit) + unit - 1) / unit * unit }

// newPool returns nil for a context that is to have no DCA.
func (d *Driver) newPool(x *model.Context, asked *wire.DcaPool) *Pool {
	if asked == nil {
		return nil
	}
	p := &Pool{Driver: d, Process: x.Process, Unit: defaultUnit, Max: Unlimited, Min: Unlimited}
	p.Timer = sim.Alarm{Clock: d.World, Ring: p.age}
	if asked.UnitBytes != nil {
		p.Unit = model.WholePages(uint64(asked.GetUnitBytes()))
		if p.Unit == 0 {
			return nil
		}
	}
	if asked.MaxBytes != nil {
		p.Max = roundUp(asked.GetMaxBytes(), p.Unit)
	}
	if asked.MinBytes != nil {
		p.Min = roundUp(asked.GetMinBytes(), p.Unit)
	}
	if asked.PrimeQps != nil {
		p.PrimeSlots = uint32(roundUp(uint64(asked.GetPrimeQps()), slotsPerPage))
		if p.PrimeSlots == 0 {
			p.PrimeSlots = d.TableEntries
		}
	}
	return p
}

func grow(c *model.Call, p *Pool, bytes uint64) bool {
	if p.Bytes+bytes >= p.Max || !c.Malloc() {
		return false
	}
	bytes = roundUp(bytes, p.Unit)
	c.Ioctls++
	if !c.Pin(bytes) {
		return false
	}
	p.Chunks, p.Bytes, p.Free = append(p.Chunks, &Chunk{newPages(bytes)}), p.Bytes+bytes, p.Free+bytes
	return true
}

func (p *Pool) take(b *Buffer) (pages []*Page) {
	if p.Free < b.Bytes {
		return nil
	}
	p.Free -= b.Bytes
	for _, chunk := range p.Chunks {
		for _, page := range chunk.Pages {
			if page.Owner == nil && uint64(len(pages))*PageBytes < b.Bytes {
				page.Owner, pages = b, append(pages, page)
			}
		}
	}
	return pages
}

func (b *Buffer) detach() {
	for _, page := range b.Pages {
		page.Owner = nil
	}
	b.Pool.Free += uint64(len(b.Pages)) * PageBytes
	b.Pages, b.Known = nil, false
}

// Shrink gives up the surplus chunks. Looking for them costs a call into the kernel.
func (p *Pool) Shrink(c *model.Call) {
	if p == nil || len(p.Chunks) == 0 || p.Min >= p.Max {
		return
	}
	c.Ioctls++
	for chunk := p.Driver.Surplus(p); chunk != nil; chunk = p.Driver.Surplus(p) {
		p.Chunks = slices.DeleteFunc(p.Chunks, func(other *Chunk) bool { return other == chunk })
		p.Bytes, p.Free = p.Bytes-chunk.Bytes(), p.Free-min(p.Free, chunk.Bytes())
		p.Process.Unpin(chunk.Bytes())
		for _, page := range chunk.Pages {
			page.cells = nil
		}
	}
}

func (p *Pool) surplus() *Chunk {
	i := slices.IndexFunc(p.Chunks, func(chunk *Chunk) bool {
		return !slices.ContainsFunc(chunk.Pages, func(page *Page) bool { return page.Owner != nil })
	})
	if p.Free <= p.Min || i < 0 {
		return nil
	}
	return p.Chunks[i]
}

package modeldriver

import (
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// AgeingTime is how long a context must be quiet before its idle buffers are released.
const AgeingTime = time.Second

// Posting attaches a buffer. The library with DCA returns its errors negated.
func (d *Driver) Posting(c *model.Call, qp *model.QP, sends bool) int32 {
	b := BufferOf(qp)
	switch {
	case b.Pool == nil:
	case !sends && qp.SRQ != nil:
		return -int32(wire.Errno_EINVAL)
	case !b.Known && !d.attach(c, b):
		return -int32(wire.Errno_ENOMEM)
	}
	return 0
}

func (d *Driver) attach(c *model.Call, b *Buffer) bool {
	c.Ioctls++
	b.stopAgeing()
	if b.Pages != nil {
		return true
	}
	b.Pages = d.Take(b.Pool, b)
	if b.Pages == nil && d.Grow(c, b.Pool, b.Bytes) {
		b.Pages = d.Take(b.Pool, b)
	}
	if b.Pages != nil && !d.Device.Command(wire.Command_REMAP, wire.DeviceObject_QP, b.QP.Number) {
		b.detach()
	}
	b.Known = b.Prime && b.Pages != nil
	return b.Pages != nil
}

// Posted writes a lone request of an ordinary QP straight to the device. After a
// post in ERR, the library modifies the QP to have it flushed.
func (d *Driver) Posted(c *model.Call, qp *model.QP, requests int) {
	if qp.OnNIC.State() == wire.QpState_ERR {
		c.Ioctls++
		c.Driver.Modified(c, qp)
	} else if requests == 1 && BufferOf(qp).Pool == nil {
		qp.View.DirectWqes++
	}
}

// Polled asks for the release of each buffer whose send queue is now empty.
func (d *Driver) Polled(c *model.Call, x *model.Context, qps []*model.QP) {
	for _, qp := range qps {
		if b := BufferOf(qp); b.Pool != nil && qp.Cap.GetMaxRecvWr() == 0 && qp.SQ.Posted == qp.SQ.Freed {
			c.Ioctls++
			b.StartAgeing()
		}
	}
	d.Contexts[x].Pool.Shrink(c)
}

// StartAgeing asks for the buffer's release, and restarts the timer of its whole pool.
func (b *Buffer) StartAgeing() {
	b.stopAgeing()
	b.Drained, b.Pool.Ageing = b.QP.SQ.Posted, append(b.Pool.Ageing, b)
	b.Pool.Timer.Set(AgeingTime)
}

func (b *Buffer) stopAgeing() {
	b.Pool.Ageing = slices.DeleteFunc(b.Pool.Ageing, func(other *Buffer) bool { return other == b })
}

func (p *Pool) age() {
	p.Ageing = slices.DeleteFunc(p.Ageing, func(b *Buffer) bool {
		finished := p.Driver.Finished(b)
		if finished {
			b.detach()
		}
		return finished
	})
	if len(p.Ageing) > 0 {
		p.Timer.Set(AgeingTime)
	}
}

// finished must look for posts since the request, which a prime QP makes unseen.
func (b *Buffer) finished() bool {
	answered := b.Pool.Driver.Device.Command(wire.Command_QUERY, wire.DeviceObject_QP, b.QP.Number)
	return answered && b.QP.OnNIC.Retired() == b.Drained && b.QP.SQ.Posted == b.Drained
}

// Modified hands out a prime slot at RTR, and releases the buffer in RESET and ERR.
func (d *Driver) Modified(c *model.Call, qp *model.QP) {
	switch b, state := BufferOf(qp), qp.OnNIC.State(); {
	case b.Pool == nil:
	case state == wire.QpState_RTR && b.Pool.PrimeSlots > 0:
		b.Pool.PrimeSlots--
		b.Prime = true
	case state == wire.QpState_RESET, state == wire.QpState_ERR:
		b.release()
	}
	d.Contexts[qp.Context].Pool.Shrink(c)
}

// Destroyed releases the buffer.
func (d *Driver) Destroyed(c *model.Call, qp *model.QP) {
	if b := BufferOf(qp); b.Pool != nil {
		b.release()
	}
	d.Contexts[qp.Context].Pool.Shrink(c)
}

func (b *Buffer) release() {
	b.stopAgeing()
	b.detach()
	b.Pool.Timer.Set(AgeingTime)
	if b.Prime {
		b.Pool.PrimeSlots++
		b.Prime = false
	}
}

// QueryDCA shows no more than the real plugin can.
func (d *Driver) QueryDCA(x *model.Context, qps []*model.QP) (*wire.DcaState, error) {
	state, pool := &wire.DcaState{}, d.Contexts[x].Pool
	for _, qp := range qps {
		seen := &wire.DcaQp{}
		if b := BufferOf(qp); b.Pool != nil && b.Pages == nil {
			seen.Buffer, seen.Bytes = wire.DcaQp_DETACHED, b.Bytes
		} else if b.Pool != nil {
			seen.Buffer, seen.Bytes = wire.DcaQp_ATTACHED, b.Bytes
			if pool != nil && pool.Min == Unlimited {
				state.Usage = &wire.DcaUsage{TotalBytes: pool.Bytes, FreeBytes: pool.Free}
			}
		}
		state.Qps = append(state.Qps, seen)
	}
	return state, nil
}

package model

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// A Driver is the vendor's part in each verb. None of its methods may wait.
type Driver interface {
	// Features says what a context makes of the device's capabilities.
	Features() []string
	Opened(x *Context, open *wire.Open)
	// Closing is called once the context's objects are gone.
	Closing(x *Context)

	// Reserve gives a QP, CQ, MR or SRQ its number and the memory for its context.
	Reserve(c *Call, o *Object) wire.Errno
	// Release undoes Reserve, after a destroy or a create that failed.
	Release(o *Object)

	// ShapeQP may change the sizes, buffer and credits of a QP that is about to be created.
	ShapeQP(qp *QP, create *wire.CreateQp) wire.Errno
	// Posting follows the check of the QP's state. Unless it returns 0, the post returns that.
	Posting(c *Call, qp *QP, sends bool) int32
	// Posted is told how many requests were queued.
	Posted(c *Call, qp *QP, requests int)
	// Polled follows each poll, an empty one too, with the QP of each completion.
	Polled(c *Call, x *Context, qps []*QP)
	Modified(c *Call, qp *QP)
	Destroyed(c *Call, qp *QP)
	QueryDCA(x *Context, qps []*QP) (*wire.DcaState, error)
}

// PlainDriver adds nothing to the core verbs. A vendor's driver embeds it.
type PlainDriver struct {
	*Machine
	noHooks
	numbers    map[wire.Object_Kind]*Numbers
	keyVariant uint8
}

// NewPlainDriver returns a driver that hands out the lowest free numbers.
func NewPlainDriver(m *Machine) *PlainDriver {
	d := &PlainDriver{Machine: m, numbers: map[wire.Object_Kind]*Numbers{}}
	for kind := range deviceKinds {
		d.numbers[kind] = &Numbers{First: ReservedNumbers, Step: 1, Limit: m.TableEntries}
	}
	return d
}

// ReservedNumbers are the first in each table, such as QP0 and QP1.
const ReservedNumbers = 2

// Features passes on all capabilities.
func (d *PlainDriver) Features() []string { return d.Device.Capabilities }

// Reserve varies the low byte of a key, so that a stale key stays invalid for long.
func (d *PlainDriver) Reserve(_ *Call, o *Object) wire.Errno {
	number, ok := d.numbers[o.Kind].Take()
	if !ok {
		return wire.Errno_ENOMEM
	}
	o.Number = number
	if o.Kind == wire.Object_MR {
		d.keyVariant++
		o.Key = number<<8 | uint32(d.keyVariant)
	}
	return wire.Errno_OK
}

// Release frees the number.
func (d *PlainDriver) Release(o *Object) { d.numbers[o.Kind].Free(o.Number) }

// QueryDCA is not supported.
func (*PlainDriver) QueryDCA(*Context, []*QP) (*wire.DcaState, error) {
	return nil, executor.ErrUnsupported
}

// noHooks changes nothing, and lets each verb go on.
type noHooks struct{}

func (noHooks) Opened(*Context, *wire.Open)            {}
func (noHooks) Closing(*Context)                       {}
func (noHooks) ShapeQP(*QP, *wire.CreateQp) wire.Errno { return wire.Errno_OK }
func (noHooks) Posting(*Call, *QP, bool) int32         { return 0 }
func (noHooks) Posted(*Call, *QP, int)                 {}
func (noHooks) Polled(*Call, *Context, []*QP)          {}
func (noHooks) Modified(*Call, *QP)                    {}
func (noHooks) Destroyed(*Call, *QP)                   {}

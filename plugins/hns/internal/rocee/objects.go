package rocee

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

// A stored object has a context, which the driver numbers.
type stored struct {
	emulated.Object
	*device
	context []byte
}

// A resource is any object but an EQ.
type resource interface {
	emulated.Resource
	// current returns the context as it is now.
	current() []byte
}

func (s *stored) current() []byte { return s.context }

// add takes the place of one that we refused to destroy.
func (d *device) add(c call, r emulated.Resource, refs *emulated.References) error {
	if old, taken := emulated.Lookup[emulated.Resource](d.Device, c.kind, c.number); taken && !old.Head().Abandoned {
		return emulated.Violationf("takes a number that is in use", "%s %d", d.Name(c.kind), c.number)
	} else if taken {
		d.Drop(old)
	}
	if err := cmp.Or(refs.Err, d.moveIn(c)); err != nil {
		return err
	}
	d.Add(c.kind, c.number, r, refs.Held...)
	return nil
}

func (d *device) query(c call) error {
	r, err := emulated.Find[resource](d.Device, c.kind, c.number)
	if err == nil {
		copy(c.out, r.current())
	}
	return err
}

// destroy goes ahead whatever it has found wrong, since the driver would too.
func (d *device) destroy(c call) error {
	r, err := emulated.Find[emulated.Resource](d.Device, c.kind, c.number)
	if err != nil {
		return err
	}
	if !r.Head().Abandoned {
		err = cmp.Or(d.CheckUnused(r.Head()), d.moveOut(c))
	}
	d.Drop(r)
	return err
}

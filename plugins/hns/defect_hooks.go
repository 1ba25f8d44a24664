package main

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/modeldriver"
)

// An alteredDriver has a field for each of some methods, which starts as the embedded driver's own.
type alteredDriver struct {
	*modeldriver.Driver
	opened   func(*model.Context, *wire.Open)
	closing  func(*model.Context)
	reserve  func(*model.Call, *model.Object) wire.Errno
	shapeQP  func(*model.QP, *wire.CreateQp) wire.Errno
	posting  func(*model.Call, *model.QP, bool) int32
	posted   func(*model.Call, *model.QP, int)
	polled   func(*model.Call, *model.Context, []*model.QP)
	modified func(*model.Call, *model.QP)
}

func inDriver(alter func(*alteredDriver)) func(*model.Machine) {
	return func(m *model.Machine) {
		d := m.Driver.(*modeldriver.Driver)
		altered := &alteredDriver{d, d.Opened, d.Closing, d.Reserve, d.ShapeQP, d.Posting, d.Posted,
			d.Polled, d.Modified}
		m.Driver = altered
		alter(altered)
	}
}

func (d *alteredDriver) Opened(x *model.Context, open *wire.Open)  { d.opened(x, open) }
func (d *alteredDriver) Closing(x *model.Context)                  { d.closing(x) }
func (d *alteredDriver) Posted(c *model.Call, qp *model.QP, n int) { d.posted(c, qp, n) }
func (d *alteredDriver) Modified(c *model.Call, qp *model.QP)      { d.modified(c, qp) }

func (d *alteredDriver) Reserve(c *model.Call, o *model.Object) wire.Errno { return d.reserve(c, o) }

func (d *alteredDriver) ShapeQP(qp *model.QP, create *wire.CreateQp) wire.Errno {
	return d.shapeQP(qp, create)
}

func (d *alteredDriver) Posting(c *model.Call, qp *model.QP, sends bool) int32 {
	return d.posting(c, qp, sends)
}

func (d *alteredDriver) Polled(c *model.Call, x *model.Context, qps []*model.QP) { d.polled(c, x, qps) }

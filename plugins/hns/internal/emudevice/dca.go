package emudevice

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/emulated"
)

var (
	qpIsDCA = field{1542, 1542}
	// qpSendsEnded tells the driver when a buffer is idle. What silicon counts there is not public.
	qpSendsEnded = field{1743, 1728}

	// A DCA QP's request has its number where another's has the fields of a direct WQE.
	wqeQPLow, wqeQPHigh = field{6, 5}, field{30, 13}
)

// remapQP says that a DCA QP's tables lead to other pages: those of its pool, or one that all idle QPs share.
func (d *device) remapQP(c call) error {
	q := qps.Lookup(d.Device, c.number)
	if q == nil {
		return nil // A release may come due after a reset.
	}
	if _, given := target(c.in); given {
		return emulated.Malformedf("it gives a state")
	}
	state, outstanding := q.onNIC.State(), q.sendsPosted-uint16(q.onNIC.Retired())
	if state == wire.QpState_RTS && outstanding > 0 {
		// They are lost. The command succeeds, so that the spec sees what the driver goes on to do.
		q.sends.Stopped = true
		d.Note("a DCA buffer",
			emulated.Violationf("is moved while sends are outstanding", "QP %d has %d", q.Number(), outstanding))
	}
	q.giveUpPages()
	merge(q.context, c.in)
	if err := q.placeQueues(); err != nil || state == wire.QpState_ERR || !qpReceives.hops.is(q.context) {
		return err
	}
	// A receive rings no doorbell, and a QP that has an RQ never gives its buffer back.
	d.Note("a DCA buffer", q.claimPages())
	return nil
}

// beginSends checks the buffer of a DCA QP at its first doorbell there. Until then, the
// device cannot tell a pool's page from the one that idle QPs share.
func (q *qp) beginSends() error {
	if !q.View.GetDca() || q.borrowed != nil {
		return nil
	}
	// Silicon would start at the page that the context names, and only then use the tables.
	offset := q.sends.OffsetOf(uint32(q.sends.Taken))
	page, err := q.sends.Page(offset >> q.sends.LogBytes)
	if named := qpSends.first.get(q.context); err == nil && named != page {
		return emulated.Violationf("goes on in another page than its DCA context names",
			"QP %d is at %#x, and its context says %#x", q.Number(), page, named)
	}
	q.Note("a DCA buffer", q.claimPages())
	return err
}

func (q *qp) claimPages() (err error) {
	for i, r := range q.rings() {
		if err != nil || !qpRegions[i].hops.is(q.context) {
			continue
		}
		err = r.Each(0, r.Bytes(), func(page, _, _ uint64) error {
			if owner := q.borrowers[page]; owner != nil {
				return emulated.Violationf("has a page that is owned already", "QP %d has %#x, and so does QP %d",
					q.Number(), page, owner.Number())
			}
			q.borrowers[page], q.borrowed = q, append(q.borrowed, page)
			return nil
		})
	}
	return err
}

func (q *qp) giveUpPages() {
	for _, page := range q.borrowed {
		delete(q.borrowers, page)
	}
	q.borrowed = nil
}

// checkOwner is for a request that is about to be carried out. Pool pages are reused without being cleared.
func (q *qp) checkOwner(wqe []byte) error {
	if owner := wqeQPHigh.get(wqe)<<wqeQPLow.width() | wqeQPLow.get(wqe); q.View.GetDca() && owner != q.Number() {
		return emulated.Violationf("of a DCA QP belongs to another", "QP %d has read one of QP %d", q.Number(), owner)
	}
	return nil
}

package emudevice

import "github.com/rdmacheck/rdmacheck/internal/nic/emulated"

// The device controls no congestion, but keeps track of which context each QP would use for that.
// With DCQCN switched off it offers DIP, under which the QPs to one destination share a context.
// That is not the default, since the driver then locks an XArray in a way that switches lockdep off.
const featureDCQCN = "dcqcn"

// The algorithms, as a bit's number among the capabilities and as the default.
const dcqcn, dip = 0, 3

// templates is how many sets of parameters each algorithm has.
const templates = 64

var qpCongestionTemplate, qpSharesContext, qpSharedContext = field{455, 448}, field{2050, 2050}, field{2070, 2051}

type congestion struct {
	// shared has each context that a QP has named. The driver keeps one for a QP that we have forgotten in RESET.
	shared map[uint32]bool
	// queried is the QP of the latest QUERY_QPC.
	queried uint32
}

func (d *device) algorithm() uint32 {
	if d.Can(featureDCQCN) || d.isHIP08 {
		return dcqcn
	}
	return dip
}

func (c *congestion) noteContextOf(q *qp) {
	if qpSharesContext.is(q.context) {
		c.shared[qpSharedContext.get(q.context)] = true
	}
}

// querySCCC gives zeros. The driver asks for a QP's congestion context right after its own.
func (d *device) querySCCC(c call) error {
	q := qps.Lookup(d.Device, c.number)
	if q != nil && c.number == d.congestion.queried && qpSharesContext.is(q.context) && !d.congestion.shared[c.number] {
		return emulated.Violationf("names a QP that shares another's context", "QP %d uses context %d",
			c.number, qpSharedContext.get(q.context))
	}
	return nil
}

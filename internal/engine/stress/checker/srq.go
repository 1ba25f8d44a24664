package checker

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var srqRules = []rule{ops.On((*Call).createSRQ), ops.On((*Call).modifySRQ), ops.On((*Call).querySRQ)}

// An SRQ holds at least Depth receives of so many Entries, and no more if it is exact.
type SRQ struct {
	Object
	ReceiveQueue
	exact, xrc, resized bool

	// limit is the last that was set, and armings counts how often one was.
	limit   uint32
	armings int
	// crossed says that the level may have been below it since, and heard that an event has been read since.
	crossed, heard bool
	// mayKeepSilent says that the level may never have been at the limit, and so need not drop below it.
	mayKeepSilent bool
	// allowed is how many events may come.
	allowed int
}

func (q *SRQ) inFlight() bool { return len(q.Posted) > 0 }

func newSRQ(attr *wire.SrqAttr) *SRQ {
	q := &SRQ{}
	q.Owner, q.Depth, q.Entries = &q.Object, attr.GetMaxWr(), attr.GetMaxSge()
	return q
}

func (c *Call) createSRQ(create *wire.CreateSrq) bool {
	attr := create.GetAttr()
	q := newSRQ(attr)
	q.xrc = create.GetType() == wire.SrqType_XRC
	switch {
	case !c.create(q), create.GetPd() == 0, q.xrc != (create.GetXrcd() != 0), q.xrc != (create.GetCq() != 0),
		q.Depth == 0, q.Entries == 0, attr.GetLimit() > 0 && c.Spares("SRQ-3"):
		return false
	case q.Depth > c.context.Device.GetMaxSrqWr():
		return !c.Spares("SRQ-2") && c.refuse("create_srq beyond max_srq_wr")
	}
	c.Await, c.check = true, func(result *wire.Result) {
		granted := result.GetSrq()
		c.require(granted.GetMaxWr() >= attr.GetMaxWr() && granted.GetMaxSge() >= attr.GetMaxSge(),
			"create_srq grants less than was asked for", "%v for %v", granted, attr)
		if !q.resized {
			q.Depth, q.Entries, q.exact = granted.GetMaxWr(), granted.GetMaxSge(), true
		}
	}
	return true
}

func (c *Call) modifySRQ(modify *wire.ModifySrq) bool {
	q := c.subject.(*SRQ)
	switch size := modify.GetMaxWr(); {
	case q.xrc || (modify.MaxWr == nil && modify.Limit == nil) || modify.GetLimit() > q.Depth:
		return false
	case modify.MaxWr == nil:
	case c.lacks(wire.FeatureSRQResize) || size < max(1, modify.GetLimit(), q.limit):
		return false
	// No driver rounds a size up to more than twice itself.
	case int(2*size+1) < q.Floor() && c.Profile.SrqResizeTooSmall != nil:
		return c.refuse("a resize below the posted receives")
	case int(size) < len(q.Posted):
		return false
	}
	c.enter = func() {
		if modify.MaxWr != nil {
			q.Depth, q.exact, q.resized = modify.GetMaxWr(), false, true
		}
		if modify.Limit != nil {
			q.limit, q.crossed, q.heard = modify.GetLimit(), false, false
			q.armings++
			c.noteLevel(q)
			q.mayKeepSilent = q.crossed && !c.Profile.GetSrqLimitFiresFromBelow()
		}
	}
	return true
}

// noteLevel allows one event for an arming, once enough messages may have taken receives.
func (s *State) noteLevel(q *SRQ) {
	// A receive that is posted in this race may come after any message of it.
	if q.limit > 0 && !q.crossed && q.Floor()-s.raceReceives[q] < int(q.limit) {
		q.crossed = true
		q.allowed++
	}
}

// noteTaken requires the event, if a message that was sent after the arming has surely left too few.
func (q *SRQ) noteTaken(by *send) {
	if by.arming == q.armings && len(q.Posted) < int(q.limit) && !q.heard && !q.mayKeepSilent {
		q.oweEvent()
	}
}

func (c *Call) querySRQ(*wire.QuerySrq) bool {
	q := c.subject.(*SRQ)
	limit, armings := q.limit, q.armings
	c.claim(q.Handle, condition, uses)
	c.check = func(result *wire.Result) {
		seen := result.GetSrq().GetLimit()
		c.require(seen == limit || (seen == 0 && (q.crossed || q.armings != armings)),
			"an SRQ has another limit than it was given", "#%d has %d, and not %d", q.Handle, seen, limit)
	}
	return true
}

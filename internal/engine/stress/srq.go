package stress

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

type srq struct {
	object
	queue receiveQueue
	// It holds at least so much, and no more if it is exact.
	depth, entries uint32
	exact, xrc     bool
	resized        bool

	// limit is the last that was set, and armings counts how often one was.
	limit   uint32
	armings int
	// crossed says that the level may have been below it since, and heard that an event has been read since.
	crossed, heard bool
	// mayKeepSilent says that the level may never have been at the limit, and so need not drop below it.
	mayKeepSilent bool
	// allowed is how many events may come, and owes says that one must.
	allowed int
	owes    bool
}

func (p *player) newSRQ(handle wire.Handle, pd *object, attr *wire.SrqAttr, others ...*object) *srq {
	return &srq{object: p.newObject(srqKind, handle, pd.context, pd, others...), queue: receiveQueue{pd: pd},
		depth: attr.GetMaxWr(), entries: attr.GetMaxSge()}
}

func (p *player) createSRQ(op *wire.Op) bool {
	create := op.GetCreateSrq()
	pd, attr := p.findPlain(pdKind, create.GetPd()), create.GetAttr()
	if pd == nil || !pd.context.device.Advertises(wire.FeatureSRQ) || attr.GetMaxWr() == 0 || attr.GetMaxSge() == 0 ||
		(attr.GetLimit() > 0 && p.spares("SRQ-3")) {
		return false
	}
	if attr.GetMaxWr() > pd.context.device.GetMaxSrqWr() {
		if !p.spares("SRQ-2") {
			p.refuse("create_srq beyond max_srq_wr", op)
		}
		return !p.spares("SRQ-2")
	}
	s := p.newSRQ(op.GetHandle(), pd, attr)
	if create.GetType() == wire.SrqType_XRC {
		domain, q := p.findPlain(xrcdKind, create.GetXrcd()), find[*cq](p, create.GetCq())
		if domain == nil || q == nil || domain.context != pd.context || q.context != pd.context {
			return false
		}
		s.xrc, s.holds = true, append(s.holds, domain, &q.object)
	}
	p.bring(s, op, func(result *wire.Result) {
		granted := result.GetSrq()
		p.require(granted.GetMaxWr() >= attr.GetMaxWr() && granted.GetMaxSge() >= attr.GetMaxSge(),
			"create_srq grants less than was asked for", "%v for %v", granted, attr)
		if !s.resized {
			s.depth, s.entries, s.exact = granted.GetMaxWr(), granted.GetMaxSge(), true
		}
	})
	if p.thread == 0 {
		p.flush()
	}
	return true
}

func (p *player) modifySRQ(op *wire.Op) bool {
	s, modify := find[*srq](p, op.GetHandle()), op.GetModifySrq()
	if s == nil || s.xrc || (modify.MaxWr == nil && modify.Limit == nil) || modify.GetLimit() > s.depth {
		return false
	}
	if size := modify.GetMaxWr(); modify.MaxWr != nil {
		switch {
		case !s.context.device.Advertises(wire.FeatureSRQResize) || size < max(1, modify.GetLimit(), s.limit):
			return false
		// No driver rounds a size up to more than twice itself.
		case int(2*size+1) < s.queue.floor() && p.lab.Info().Profile.SrqResizeTooSmall != nil:
			p.refuse("a resize below the posted receives", op)
			return true
		case int(size) < len(s.queue.posted):
			return false
		}
	}
	p.claim(on(&s.object, existence, uses), on(&s.object, condition, changes))
	if modify.MaxWr != nil {
		s.depth, s.exact, s.resized = modify.GetMaxWr(), false, true
	}
	if modify.Limit != nil {
		s.limit, s.crossed, s.heard = modify.GetLimit(), false, false
		s.armings++
		p.noteLevel(s)
		s.mayKeepSilent = s.crossed && !p.lab.Info().Profile.GetSrqLimitFiresFromBelow()
	}
	p.must(op.Name(), op, nil)
	return true
}

// noteLevel allows one event for an arming, once enough messages may have taken receives.
func (p *player) noteLevel(s *srq) {
	// A receive that is posted in this race may come after any message of it.
	if s.limit > 0 && !s.crossed && s.queue.floor()-p.race.posted[s] < int(s.limit) {
		s.crossed = true
		s.allowed++
	}
}

// noteTaken requires the event, if a message that was sent after the arming has surely left too few.
func (s *srq) noteTaken(by *send) {
	if by.arming == s.armings && len(s.queue.posted) < int(s.limit) && !s.heard && !s.owes && !s.mayKeepSilent {
		s.owes, s.context.owing = true, append(s.context.owing, s)
	}
}

func (p *player) querySRQ(op *wire.Op) bool {
	s := find[*srq](p, op.GetHandle())
	if s == nil {
		return false
	}
	p.claim(on(&s.object, existence, uses), on(&s.object, condition, uses))
	limit, armings := s.limit, s.armings
	p.must(op.Name(), op, func(result *wire.Result) {
		seen := result.GetSrq().GetLimit()
		p.require(seen == limit || (seen == 0 && (s.crossed || s.armings != armings)),
			"an SRQ has another limit than it was given", "#%d has %d, and not %d", s.handle, seen, limit)
	})
	return true
}

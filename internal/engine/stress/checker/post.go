package checker

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var trafficRules = []rule{
	ops.On((*Call).postRecv), ops.On((*Call).postSend), ops.On((*Call).poll), ops.On((*Call).compare),
	// A step could write over a payload.
	ops.On(func(c *Call, _ *wire.Fill) bool { return c.Purpose != history.Purpose_STEP }),
}

// traffic is the requests that are outstanding.
type traffic struct {
	sends    map[uint64]*send
	receives map[uint64]*receive
	// finished has the ids that have completed, and comparing says what those are whose bytes are yet to be seen.
	finished  map[uint64]bool
	comparing map[uint64]string
	// busy are the lives that may have something due, orphans those whose link has broken, and ended those that
	// are over and may have left completions.
	busy, orphans, ended []*Life
	links                []link
	// keys counts those that regions were given, since a new one may be the same as an old one.
	keys int
	// Waited is how long polls have waited since the last completion.
	Waited time.Duration
}

type send struct {
	*wire.SendRequest
	ops.Opcode
	from, to *Life
	length   uint32
	pins     []*Object
	// mustFail says that it cannot arrive, and flushed that it was posted in ERR.
	mustFail, flushed bool
	// received says that its receive has completed, and delivered that it has itself, with success.
	received, delivered bool
	// arming is that of its receiver's SRQ when it was posted.
	arming int
}

type receive struct {
	*wire.RecvRequest
	queue *ReceiveQueue
	pins  []*Object
}

// A ReceiveQueue is that of an SRQ, or of one life of a QP.
type ReceiveQueue struct {
	// Owner takes the posts: Depth of them, of so many Entries. life is nil if that is an SRQ.
	Owner          *Object
	life           *Life
	Depth, Entries uint32
	Posted         []*receive
	// total counts all that were ever posted.
	total int
	// inbound counts the messages that may have taken one of the posted, those of lives that are over too.
	inbound int
	// Any message may take any receive, so the longest must fit the smallest.
	longest, smallest uint32
	takers            []*Life
}

// Floor is how many receives are sure to be in the queue.
func (q *ReceiveQueue) Floor() int { return len(q.Posted) - q.inbound }

// SendRoom is how many more sends it takes.
func (q *QP) SendRoom() int { return int(q.Asked.GetCap().GetMaxSendWr()) - len(q.Sends) }

func (s *State) list(l *Life) {
	if !l.listed {
		l.listed, s.busy = true, append(s.busy, l)
	}
}

func (c *Call) postRecv(post *wire.PostRecv) bool {
	chain := post.GetRequests()
	c.claim(c.Op.GetHandle(), receiving, changes)
	if shared, isSRQ := c.subject.(*SRQ); isSRQ {
		c.claim(shared.Handle, condition, follows)
		return !shared.xrc && !c.mayFail && c.takeReceives(chain, &shared.ReceiveQueue)
	}
	q := c.subject.(*QP)
	switch {
	// One that is broken may or may not be in ERR yet.
	case len(chain) == 0 || q.Given == wire.QpState_RESET || (q.broken && (!q.flushing || c.Spares("QP-5"))):
		return false
	case q.SRQ != nil:
		if !c.Spares("SRQ-19") {
			c.refused = func(result *wire.Result) { c.requireBadRequest(result, 0) }
		}
		return len(chain[0].GetScatter()) == 0 && c.Profile.PostRecvWithSrq != nil && c.fits() &&
			c.refuse("post_recv to a QP that has an SRQ")
	}
	c.claim(q.Handle, condition, uses)
	c.claim(q.recvCQ.Handle, condition, follows)
	return q.recvCQ.Load+uint32(len(chain)) <= q.recvCQ.Entries && c.takeReceives(chain, q.Queue) && c.attach(q)
}

// takeReceives admits a chain that fits its queue, or that an SRQ has to refuse from some request on.
func (c *Call) takeReceives(chain []*wire.RecvRequest, queue *ReceiveQueue) bool {
	shared, _ := c.subject.(*SRQ)
	exact := shared != nil && shared.exact
	var taken []*receive
	for _, request := range chain {
		pins, ok := c.takeMemory(queue.Owner.PD(), wire.Access_LOCAL_WRITE, request.GetScatter()...)
		wide, full := len(request.GetScatter()) > int(queue.Entries), len(queue.Posted)+len(taken) >= int(queue.Depth)
		switch {
		case !ok || !c.takeID(request.GetId()) || LengthOf(request.GetScatter()) < queue.longest:
			return false
		case c.Refusal != "":
		case exact && wide && c.Profile.SrqTooManyEntries != nil:
			c.refuse("a receive with too many entries")
		case exact && !wide && full && queue.inbound == 0 && c.Profile.SrqFull != nil && !c.Spares("SRQ-1"):
			c.refuse("a receive for a full SRQ")
		case wide || full:
			return false
		default:
			taken = append(taken, &receive{request, queue, pins})
		}
	}
	c.refused = func(result *wire.Result) { c.requireBadRequest(result, len(taken)) }
	c.enter = func() {
		for _, r := range taken {
			c.enterReceive(r)
		}
		if shared != nil && c.Thread != 0 {
			c.raceReceives[shared] += len(taken)
		}
	}
	return len(chain) > 0
}

func (s *State) enterReceive(r *receive) {
	queue := r.queue
	if length := LengthOf(r.GetScatter()); queue.total == 0 || length < queue.smallest {
		queue.smallest = length
	}
	pin(r.pins, 1)
	s.receives[r.GetId()], queue.Posted = r, append(queue.Posted, r)
	queue.total++
	if queue.life != nil {
		queue.life.qp.recvCQ.expect()
		if queue.life.flushing {
			s.list(queue.life)
		}
	}
}

func (s *State) requireBadRequest(result *wire.Result, index int) {
	s.require(result.BadWr != nil && int(result.GetBadWr()) == index, "bad_wr is not the request that was refused",
		"it is to be request %d of the chain", index)
}

func (c *Call) postSend(post *wire.PostSend) bool {
	q, chain := c.subject.(*QP), post.GetRequests()
	// An orphan may only send to where nobody listens.
	unheard := !q.IsDatagram() && q.Partner == nil
	switch {
	case len(chain) == 0:
		return false
	case q.Buffer.Pooled && q.Given == wire.QpState_INIT:
		return len(chain[0].GetGather()) == 0 && ops.OpcodeOf(chain[0].GetOpcode()).Sends && c.fits() &&
			c.refuse("a send in INIT")
	case q.Given != wire.QpState_RTS && (!q.flushing || q.toRTS == nil), len(chain) > q.SendRoom(),
		unheard && !q.flushing && (q.Peer.listens() || (q.Peer.Gone && !q.broken)):
		return false
	}
	c.claim(q.Handle, sending, changes)
	c.claim(q.Handle, condition, follows)
	if q.Peer != nil {
		c.claim(q.Peer.Handle, condition, follows)
	}
	loads, lost := map[*CQ]uint32{q.SendCQ: uint32(len(chain))}, unheard || q.flushing
	var sends []*send
	for _, request := range chain {
		s := &send{SendRequest: request, Opcode: ops.OpcodeOf(request.GetOpcode()), from: q.Life,
			length: LengthOf(request.GetGather()), mustFail: lost, flushed: q.flushing}
		if !c.takeID(request.GetId()) || !c.address(s) || (s.mustFail && !lost && len(chain) > 1) {
			return false
		}
		sends = append(sends, s)
		if s.to != nil && s.to.qp.SRQ != nil {
			loads[s.to.qp.recvCQ]++
			c.claim(s.to.qp.SRQ.Handle, condition, follows)
		}
		if span := s.source(); span != nil {
			fill := Probe(c.Process, 0, &wire.Fill{Span: span, Seed: s.GetId()})
			fill.Thread, c.Before = c.Thread, append(c.Before, fill)
		}
	}
	for queue, load := range loads {
		if queue.Load+load > queue.Entries {
			return false
		}
		c.claim(queue.Handle, condition, follows)
	}
	// The completions of lives that are over could not be told from those of a QP that has got their number.
	c.Drain = len(c.ended) > 0
	c.enter = func() {
		for _, s := range sends {
			c.enterSend(s)
		}
	}
	return c.attach(q)
}

// address finds a request's memory and its receiver.
func (c *Call) address(s *send) bool {
	q, gather, access := s.from.qp, s.GetGather(), wire.Access_LOCAL_READ
	if s.Fetches() {
		access = wire.Access_LOCAL_WRITE
	}
	var ok bool
	s.pins, ok = c.takeMemory(q.PD(), access, gather...)
	if !ok || len(gather) > int(q.Asked.GetCap().GetMaxSendSge()) || q.IsDatagram() != (s.GetDatagram() != nil) {
		return false
	}
	if s.GetInline() && (s.Fetches() || s.length > q.Asked.GetCap().GetMaxInlineData()) {
		return false
	}
	for i := 1; i < len(gather); i++ {
		// One fill gives the whole message its pattern.
		if gather[i].GetMr() != gather[0].GetMr() ||
			gather[i].GetOffset() != gather[i-1].GetOffset()+uint64(gather[i-1].GetLength()) {
			return false
		}
	}
	if s.TakesReceive() {
		s.to = q.Partner
	}
	if q.IsDatagram() {
		ok = c.addressDatagram(s)
	} else if !s.Sends {
		ok = c.addressRemote(s)
	}
	if s.mustFail {
		s.to = nil
	}
	return ok && (s.to == nil || s.to.Queue.total == 0 || s.room() <= s.to.Queue.smallest)
}

// room is what the request needs of a receive.
func (s *send) room() uint32 {
	switch {
	case s.GetDatagram() != nil:
		return s.length + ops.GRHBytes
	case s.Sends:
		return s.length
	}
	return 0
}

func (c *Call) addressDatagram(s *send) bool {
	q, datagram := s.from.qp, s.GetDatagram()
	ah := Find[*Object](c.State, c.Process, datagram.GetAh())
	target := Find[*QP](c.State, c.Process, datagram.GetQp().GetHandle())
	// A datagram may be dropped, so its immediate has to tell which has arrived. A mishap could repeat it.
	if len(c.Mishaps) > 0 || ah == nil || ah.Kind != wire.Object_AH || ah.PD() != q.PD() || target == nil ||
		!target.IsDatagram() || target.Given != wire.QpState_RTS || datagram.GetQkey() != target.QKey {
		return false
	}
	c.claim(ah.Handle, existence, uses)
	c.claim(target.Handle, existence, uses)
	s.pins, s.to = append(s.pins, ah), target.Life
	return s.Sends && s.Opcode.Immediate && s.GetImmediate() == uint32(s.GetId()) &&
		s.length <= q.Context.Device.GetMtu()
}

func (c *Call) addressRemote(s *send) bool {
	q, remote, access := s.from.qp, s.GetRemote(), wire.Access_REMOTE_WRITE
	switch {
	case s.length == 0 || remote == nil:
		return s.length == 0 && remote == nil && s.Writes
	case s.Reads:
		access = wire.Access_REMOTE_READ
	case s.Atomic && s.length == 8 && len(s.GetGather()) == 1 && !c.lacks(wire.FeatureAtomics):
		access = wire.Access_REMOTE_ATOMIC
	case !s.Writes:
		return false
	}
	m := Find[*MR](c.State, c.Process, remote.GetMr())
	if m != nil && m.Retired {
		// Its failure would take the requests before it along.
		s.mustFail, s.pins = true, append(s.pins, &m.Object)
		c.claim(m.Handle, existence, changes)
		c.claim(0, numbers, changes)
		return m.keysThen == c.keys && q.Partner != nil && m.lastPD == q.Peer.PD() && s.Writes &&
			!s.Opcode.Immediate && s.GetSignaled() && len(q.Sends)+len(q.Partner.Sends) == 0
	}
	pins, ok := c.takeMemory(q.Peer.PD(), access, s.target())
	s.pins = append(s.pins, pins...)
	return ok && (!s.Atomic || (m.offset+remote.GetOffset())%8 == 0)
}

func (s *send) target() *wire.Span {
	return &wire.Span{Mr: s.GetRemote().GetMr(), Offset: s.GetRemote().GetOffset(), Length: s.length,
		KeyFlip: s.GetRemote().GetKeyFlip()}
}

// source is where the payload comes from, if there is one.
func (s *send) source() *wire.Span {
	switch {
	case s.length == 0, s.Atomic:
		return nil
	case s.Reads:
		return s.target()
	}
	return &wire.Span{Mr: s.GetGather()[0].GetMr(), Offset: s.GetGather()[0].GetOffset(), Length: s.length}
}

func (c *Call) enterSend(s *send) {
	pin(s.pins, 1)
	c.sends[s.GetId()], s.from.Sends = s, append(s.from.Sends, s)
	s.from.qp.SendCQ.expect()
	c.list(s.from)
	if s.mustFail {
		c.breakLink(s.from)
	}
	to := s.to
	if to == nil {
		return
	}
	if len(to.inbound) == 0 {
		to.Queue.takers = lists.Union(to.Queue.takers, to)
	}
	to.inbound = append(to.inbound, s)
	to.Queue.inbound++
	to.Queue.longest = max(to.Queue.longest, s.room())
	c.list(to)
	if shared := to.qp.SRQ; shared != nil {
		to.qp.recvCQ.expect()
		s.arming = shared.armings
		c.noteLevel(shared)
	}
}

func (s *State) dropReceives(queue *ReceiveQueue) {
	for _, r := range queue.Posted {
		pin(r.pins, -1)
		delete(s.receives, r.GetId())
		if queue.life != nil {
			queue.life.qp.recvCQ.Load--
		}
	}
	queue.Posted = nil
}

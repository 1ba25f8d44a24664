package nic

import "github.com/rdmacheck/rdmacheck/harness/wire"

// A Queue is a ring of work requests in the owner's format. The NIC reads each one
// only when it needs it, and asks for the length each time, since posting a
// receive rings no doorbell.
type Queue[T Send | Recv] interface {
	Len() int
	// Pop is called only if Len is above 0.
	Pop() T
}

// An Entry is a run of bytes in a scatter or gather list.
type Entry struct {
	Address     uint64
	Length, Key uint32
}

// A Send is a request of a send queue.
type Send struct {
	// ID comes back in the completion.
	ID     uint64
	Opcode wire.Opcode
	Local  []Entry
	// Inline is data that came in the request itself, in place of Local.
	Inline []byte
	// A fenced request waits for the reads and atomics before it.
	Signaled, Solicited, Fenced bool
	Immediate                   uint32
	// Remote is the target of a write, read or atomic, or has the key to invalidate. Its length is not used.
	Remote             Entry
	CompareOrAdd, Swap uint64
	// These address a datagram. Group is the GID of a multicast group, or nil.
	DestinationQP, QKey, ServiceLevel uint32
	Group                             []byte
	// RouteHeader, if set, is the 40 bytes that a datagram's receiver gets before the payload.
	RouteHeader []byte
	// SRQ is the one that an XRC request is for.
	SRQ uint32
	// Perform, if set, is all of a request that sends nothing, such as a change to a
	// key. It is called once those before it have ended, and holds back those after it.
	Perform func() wire.Status
}

// Length is that of its data.
func (s *Send) Length() uint64 { return totalLength(s.Local) + uint64(len(s.Inline)) }

// A Recv is a request of a receive queue.
type Recv struct {
	ID    uint64
	Local []Entry
}

func totalLength(entries []Entry) (length uint64) {
	for _, entry := range entries {
		length += uint64(entry.Length)
	}
	return length
}

// clip shortens entries to so many bytes in all.
func clip(entries []Entry, length uint64) (clipped []Entry) {
	for _, entry := range entries {
		entry.Length = uint32(min(uint64(entry.Length), length))
		clipped, length = append(clipped, entry), length-uint64(entry.Length)
	}
	return clipped
}

// An SRQ is a receive queue that QPs share.
type SRQ struct {
	Owner    Owner
	PD       uint32
	Receives Queue[Recv]
	// CQ is set for an XRC SRQ.
	CQ *CQ
	// Limit arms the limit event, and is cleared when that is raised.
	Limit uint32
}

func (s *SRQ) take() Recv {
	receive := s.Receives.Pop()
	if s.Receives.Len() < int(s.Limit) {
		s.Limit = 0
		s.Owner.Raise(wire.EventType_SRQ_LIMIT_REACHED)
	}
	return receive
}

// A Completion is the end of one work request.
type Completion struct {
	*wire.Completion
	// IsSend tells the two queues apart, also after a failure.
	IsSend bool
	// Solicited is set for a receive whose sender asked for an event.
	Solicited bool
	// Retired counts the requests of the send queue that have ended, with this one.
	Retired uint32
	// Data, unless it is empty, has not been written to the entries. That is left to whoever polls.
	Data []byte
}

// Urgent reports whether it notifies a CQ that is armed for solicited completions only.
func (c Completion) Urgent() bool { return c.Solicited || c.GetStatus() != wire.Status_SUCCESS }

// A CQOwner keeps the completions of a CQ.
type CQOwner interface {
	Owner
	// Push stores a completion, unless the queue is full.
	Push(Completion) bool
	// Notify raises a completion event.
	Notify()
}

// A CQ is a completion queue.
type CQ struct {
	Owner CQOwner
	// Armed asks for one notification, at the next completion or the next urgent one.
	Armed, OnlyUrgent bool
	overrun           bool
}

// Arm asks for one notification. Arming for urgent completions does not narrow an arming for all.
func (c *CQ) Arm(onlyUrgent bool) {
	c.Armed, c.OnlyUrgent = true, onlyUrgent && (!c.Armed || c.OnlyUrgent)
}

// Fail has it take no more completions.
func (c *CQ) Fail() {
	c.overrun = true
	c.Owner.Raise(wire.EventType_CQ_ERR)
}

// Add reports false once the CQ has overrun, which it never recovers from.
func (c *CQ) Add(completion Completion) bool {
	switch {
	case c.overrun:
	case !c.Owner.Push(completion):
		c.Fail()
	case c.Armed && (!c.OnlyUrgent || completion.Urgent()):
		c.Armed = false
		c.Owner.Notify()
	}
	return !c.overrun
}

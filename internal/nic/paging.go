package nic

import "errors"

// ErrAbsent is how a [Memory] says that a page is not there yet.
var ErrAbsent = errors.New("the page is not present")

// A Fault is an access that has met [ErrAbsent]. Until [QP.Resume], a requester sends nothing,
// and a responder answers each access to an absent page as if it had no receive.
type Fault struct {
	Requester, Writes bool
	// Remote is what the peer has asked for. Without it, the entries are those of the request or receive of this ID.
	Remote *Entry
	ID     uint64
	// Done counts the bytes that need no page any more.
	Done uint64
}

// A stall is the latest fault of one half of a QP.
type stall struct {
	waiting, denied bool
	// at is the position of its packet.
	at int64
}

// awaits reports whether an error is one to wait out. Each half has one fault at a time with the owner.
func (q *QP) awaits(err error, at int64, fault Fault) bool {
	s := q.stallOf(fault.Requester)
	if !errors.Is(err, ErrAbsent) || q.OnFault == nil || s.denied && s.at == at {
		return false
	}
	if !s.waiting {
		*s = stall{waiting: q.OnFault(fault), at: at}
	}
	return s.waiting
}

func (q *QP) stallOf(requester bool) *stall {
	if requester {
		return &q.sendStall
	}
	return &q.receiveStall
}

// Resume ends the wait of one half, which tries again. If the page is denied and still absent, the access
// fails as one with a bad key does.
func (q *QP) Resume(requester, denied bool) {
	s := q.stallOf(requester)
	if !s.waiting {
		return
	}
	s.waiting, s.denied = false, denied
	if requester && q.listens() {
		if !q.timer.IsSet() {
			q.restartTimer()
		}
		q.nic.wake(q)
	}
}

package model

import "github.com/rdmacheck/rdmacheck/internal/nic"

// A Buffer holds the requests of a QP from their post until the device reads them.
// An index counts the requests of its queue since the last reset.
type Buffer interface {
	PutSend(index uint32, send nic.Send)
	Send(index uint32) nic.Send
	PutReceive(index uint32, receive nic.Recv)
	Receive(index uint32) nic.Recv
}

// A Ring has the indices of one queue of a QP.
type Ring struct {
	// Posted is the library's, and Fetched the device's.
	Posted, Fetched uint32
	// Freed counts the sends whose room a poll has given back.
	Freed uint32
}

type sendQueue struct{ *QP }

func (q sendQueue) Len() int {
	if q.Lost {
		return 0
	}
	return int(q.SQ.Posted - q.SQ.Fetched)
}

func (q sendQueue) Pop() nic.Send {
	q.SQ.Fetched++
	return q.Buffer.Send(q.SQ.Fetched - 1)
}

type receiveQueue struct{ *QP }

func (q receiveQueue) Len() int { return int(q.RQ.Posted - q.RQ.Fetched) }

func (q receiveQueue) Pop() nic.Recv {
	q.RQ.Fetched++
	return q.Buffer.Receive(q.RQ.Fetched - 1)
}

// A plainBuffer has no layout that could go wrong.
type plainBuffer struct {
	sends    slots[nic.Send]
	receives slots[nic.Recv]
}

func (b *plainBuffer) PutSend(index uint32, send nic.Send)       { b.sends.put(index, send) }
func (b *plainBuffer) Send(index uint32) nic.Send                { return b.sends.take(index) }
func (b *plainBuffer) PutReceive(index uint32, receive nic.Recv) { b.receives.put(index, receive) }
func (b *plainBuffer) Receive(index uint32) nic.Recv             { return b.receives.take(index) }

type slots[T any] map[uint32]T

func (s *slots[T]) put(index uint32, request T) {
	if *s == nil {
		*s = slots[T]{}
	}
	(*s)[index] = request
}

func (s *slots[T]) take(index uint32) T {
	defer delete(*s, index)
	return (*s)[index]
}

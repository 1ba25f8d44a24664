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
	sends    map[uint32]nic.Send
	receives map[uint32]nic.Recv
}

func (b plainBuffer) PutSend(index uint32, send nic.Send)       { b.sends[index] = send }
func (b plainBuffer) Send(index uint32) nic.Send                { return take(b.sends, index) }
func (b plainBuffer) PutReceive(index uint32, receive nic.Recv) { b.receives[index] = receive }
func (b plainBuffer) Receive(index uint32) nic.Recv             { return take(b.receives, index) }

func take[T any](requests map[uint32]T, index uint32) T {
	defer delete(requests, index)
	return requests[index]
}

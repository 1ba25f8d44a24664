package nic

import (
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/sim"
)

// A rig is a NIC with one region, and two QPs that are connected to each other.
type rig struct {
	world   *sim.World
	link    *Link
	nic     *NIC
	flights []*wire.Flight
	memory  bytesMemory
	used    uint64
	ends    [2]*end
}

// An end is the owner of a QP, its queues and its CQ.
type end struct {
	qp          *QP
	cq          CQ
	sends       sliceQueue[Send]
	posted      []Send
	receives    sliceQueue[Recv]
	depth       int
	completions []Completion
	events      []wire.EventType
	notified    int
}

func (e *end) Raise(event wire.EventType) { e.events = append(e.events, event) }
func (e *end) Notify()                    { e.notified++ }
func (e *end) Push(completion Completion) bool {
	if len(e.completions) == e.depth {
		return false
	}
	e.completions = append(e.completions, completion)
	return true
}

func (e *end) post(sends ...Send) {
	e.sends, e.posted = append(e.sends, sends...), append(e.posted, sends...)
	e.qp.Ring()
}

func (e *end) statuses() (statuses []wire.Status) {
	for _, completion := range e.completions {
		statuses = append(statuses, completion.GetStatus())
	}
	return statuses
}

type sliceQueue[T Send | Recv] []T

func (q *sliceQueue[T]) Len() int { return len(*q) }
func (q *sliceQueue[T]) Pop() (first T) {
	first, *q = (*q)[0], (*q)[1:]
	return first
}

type bytesMemory []byte

func (m bytesMemory) ReadAt(data []byte, offset int64) (int, error) {
	return copy(data, m[offset:]), nil
}
func (m bytesMemory) WriteAt(data []byte, offset int64) (int, error) {
	return copy(m[offset:], data), nil
}

const (
	rigMTU, rigKey, rigPD, rigAddress = 256, 7, 1, 1 << 20
	allAccess                         = uint32(wire.Access_LOCAL_WRITE | wire.Access_REMOTE_WRITE |
		wire.Access_REMOTE_READ | wire.Access_REMOTE_ATOMIC)
	// rigTimeout is what the exponent 8 stands for.
	rigTimeout = 4096 << 8 * time.Nanosecond
)

type rigConfig struct {
	transport wire.QpType
	psn       uint32
	reads     uint32
	credits   func() Credits
}

func messageCredits() Credits { return &MessageCredits{} }

func newRig(config rigConfig) *rig {
	r := &rig{world: &sim.World{}, memory: make(bytesMemory, 1<<20)}
	r.link = &Link{Clock: r.world, Record: func(flight *wire.Flight) { r.flights = append(r.flights, flight) }}
	r.nic = New(Config{Clock: r.world, Transmit: r.link.Send, MTU: rigMTU})
	r.link.Deliver = r.nic.Deliver
	r.nic.Register(rigKey,
		Region{PD: rigPD, Access: allAccess, Address: rigAddress, Length: uint64(len(r.memory)), Memory: r.memory})
	for i := range r.ends {
		e := &end{depth: 1 << 10}
		e.cq.Owner, r.ends[i] = e, e
		e.qp = r.nic.CreateQP(QPConfig{
			Owner: e, Number: uint32(i), PD: rigPD, Type: config.transport, SendCQ: &e.cq, RecvCQ: &e.cq,
			Sends: &e.sends, Receives: &e.receives, NewCredits: config.credits,
		})
		peer := &wire.QpRef{By: &wire.QpRef_Number{Number: uint32(1 - i)}}
		e.qp.Modify(&wire.ModifyQp{State: wire.QpState_INIT, Access: new(allAccess), Qkey: new(uint32(rigKey))})
		e.qp.Modify(&wire.ModifyQp{State: wire.QpState_RTR, Peer: peer, Mtu: new(uint32(rigMTU)), RecvPsn: &config.psn,
			MinRnrTimer: new(uint32(5))})
		e.qp.Modify(&wire.ModifyQp{
			State: wire.QpState_RTS, SendPsn: &config.psn, MaxRdAtomic: &config.reads,
			Timeout: new(uint32(8)), RetryCount: new(uint32(7)), RnrRetry: new(uint32(unlimitedRNRRetries)),
		})
	}
	return r
}

func (r *rig) allocate(length uint32) Entry {
	entry := Entry{Address: rigAddress + r.used, Length: length, Key: rigKey}
	r.used += (uint64(length) + 15) / 8 * 8
	return entry
}

func (r *rig) bytes(entry Entry) []byte { return r.memory[entry.Address-rigAddress:][:entry.Length] }

// idle lets so much time pass that all retries are over.
func (r *rig) idle() { r.world.Run(20*rigTimeout, func() bool { return false }) }

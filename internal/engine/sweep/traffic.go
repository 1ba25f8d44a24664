package sweep

import (
	"cmp"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A software driver allocates for each packet, in threads of its own, which fail-nth does not reach.
func trafficVerbs() []Verb {
	return []Verb{
		{Name: "traffic/send", shape: plain, request: new(wire.Opcode_SEND)},
		{Name: "traffic/write", shape: plain, request: new(wire.Opcode_RDMA_WRITE)},
		{Name: "traffic/read", shape: plain, request: new(wire.Opcode_RDMA_READ)},
		{Name: "traffic/atomic", shape: plain, request: new(wire.Opcode_ATOMIC_FETCH_AND_ADD),
			needs: []string{wire.FeatureAtomics}},
	}
}

const (
	// usualBytes is for a kernel that does not tell an allocation's size. It is less than a socket buffer's head.
	usualBytes = 192
	maxStarved = 64
)

// sweepTraffic lets one more allocation through each time, until the request needs no more.
func (s *Sweep) sweepTraffic(tally *Tally) error {
	if !s.Lab.Info().FailNth || s.Lab.Info().SoftDevice != nil {
		tally.Unsupported = "only a software driver allocates for traffic, and only a debug kernel can fail that"
		return nil
	}
	// There is no survey to repeat at first use.
	defer func() { tally.halted = true }()
	if _, err := s.control(tally, trial{verb: tally.Verb, afterBytes: wire.Never}); tally.halted {
		return err
	}
	tally.Passes++
	for bytes := uint32(1); tally.Trials <= maxStarved && !tally.halted; {
		o, err := s.record(tally, trial{verb: tally.Verb, afterBytes: bytes})
		if err != nil || o.point == nil {
			return err
		}
		tally.count(nil, 0, o)
		bytes += cmp.Or(o.point.GetBytes(), usualBytes)
	}
	return nil
}

// playTraffic takes an error completion for a refusal, after which the QP must work once it is reset.
func (o *outcome) playTraffic(s *stage) {
	s.carry()
	opcode, completions, seed := *o.verb.request, uint32(1), s.random.Uint64()|1
	local, remote := s.slot(slots, 0, payloadBytes), s.slot(s.filled%slots, 0, payloadBytes)
	from, to := local, remote
	switch opcode {
	case wire.Opcode_SEND:
		s.stock(1)
		s.filled, completions = s.filled+1, 2
	case wire.Opcode_ATOMIC_FETCH_AND_ADD:
		local.Length, remote.Length = 8, 8
		fallthrough
	case wire.Opcode_RDMA_READ:
		from, to = remote, local
	}
	s.must(wire.On(0, &wire.Fill{Span: from, Seed: seed}))
	if s.flush(); s.troubled() {
		return
	}
	// Adding 1 shows an atomic that a retransmission runs twice.
	request := &wire.SendRequest{Opcode: opcode, Signaled: true, Gather: []*wire.Span{local}, Remote: remote,
		CompareOrAdd: 1}
	var polled *wire.Result
	err := s.lab.Faults().Kernel.FailSlab(o.afterBytes, func() {
		s.must(wire.On(s.qp, &wire.PostSend{Requests: []*wire.SendRequest{request}}))
		polled = s.try(wire.On(s.cq, &wire.Poll{Count: completions, TimeoutNs: s.patience()}))
	})
	if status.Code(err) == codes.Unimplemented {
		o.lacking = status.Convert(err).Message()
		return
	}
	if s.err = cmp.Or(s.err, err); s.troubled() {
		return
	}
	entries := polled.GetCompletions().GetEntries()
	o.returned = len(entries) == int(completions)
	o.refused = slices.ContainsFunc(entries, func(c *wire.Completion) bool {
		return c.GetStatus() != wire.Status_SUCCESS
	})
	switch {
	case !o.returned:
		s.symptom = "a request never completes"
	case o.refused && o.afterBytes == wire.Never:
		s.symptom = "a request fails"
	case o.refused:
		s.state = wire.QpState_ERR
	default:
		s.compare(to, seed)
	}
	s.carry()
}

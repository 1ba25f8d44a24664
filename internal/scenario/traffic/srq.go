package traffic

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

const (
	// Depth is the size of an SRQ whose size does not matter. It is 2^k-1, so that
	// a driver which rounds up and fails to say so breaks SRQ-1 alone.
	Depth = 15
	// Payload is the length of a message whose length does not matter.
	Payload = 100
	// GRH is the room that a UD receive leaves before the payload.
	GRH = ops.GRHBytes
)

// An SRQ is a shared receive queue of a host.
type SRQ struct {
	RecvQueue
	// Granted is what create wrote back.
	Granted *wire.SrqAttr
}

// Attr asks for an SRQ that holds depth receives of one scatter entry.
func Attr(depth uint32) *wire.SrqAttr { return &wire.SrqAttr{MaxWr: depth, MaxSge: 1} }

// NewSRQ makes an SRQ of the usual [Depth].
func (h Host) NewSRQ() *SRQ { return h.NewSRQOf(Depth, 1) }

// NewSRQOf makes an SRQ for so many receives, each of so many scatter entries.
func (h Host) NewSRQOf(depth, entries uint32) *SRQ {
	return h.NewSRQWith(&wire.CreateSrq{Attr: &wire.SrqAttr{MaxWr: depth, MaxSge: entries}})
}

// NewSRQWith makes an SRQ in the host's PD.
func (h Host) NewSRQWith(create *wire.CreateSrq) *SRQ {
	create.Pd = h.PD
	srq := h.SRQ(h.NewHandle())
	srq.Granted = h.Must(srq.Handle, create).Result().GetSrq()
	return srq
}

// TrySRQ asks for a plain SRQ in the host's PD, and leaves the outcome to the spec.
func (h Host) TrySRQ(attr *wire.SrqAttr) *wire.Result {
	return h.TryCreate(&wire.CreateSrq{Pd: h.PD, Attr: attr})
}

// SRQ wraps an SRQ that exists already.
func (h Host) SRQ(handle wire.Handle) *SRQ { return &SRQ{RecvQueue: RecvQueue{h, handle}} }

// Receive makes a request with a zeroed buffer of each length, without posting it.
func (h Host) Receive(lengths ...uint32) *wire.RecvRequest {
	return &wire.RecvRequest{Id: h.Lab.Rand().Uint64(), Scatter: lists.Map(lengths, h.Buffer)}
}

// Receives makes n requests, each with room for a [Payload] on any transport.
func (h Host) Receives(n uint32) []*wire.RecvRequest {
	return Times(int(n), func() *wire.RecvRequest { return h.Receive(GRH + Payload) })
}

// Room fills the SRQ, and returns how many receives that took, up to most. It skips the spec
// unless the profile states that a full SRQ refuses one more.
func (s *SRQ) Room(most uint32) uint32 {
	harness.Stated(s.Lab, s.Lab.Profile().SrqFull)
	// One post for each, so that the count does not rest on bad_wr.
	post := wire.On(s.Handle, &wire.PostRecv{Requests: s.Receives(1)})
	results := s.Finish(s.Start(slices.Repeat(wire.StopOnFailure(post), int(most))...))
	return uint32(len(slices.DeleteFunc(results, (*wire.Result).Failed)))
}

// Query returns the SRQ's attributes.
func (s *SRQ) Query() *wire.SrqAttr { return s.Must(s.Handle, &wire.QuerySrq{}).Result().GetSrq() }

// Arm sets the limit.
func (s *SRQ) Arm(limit uint32) { s.Must(s.Handle, &wire.ModifySrq{Limit: &limit}) }

// Resize sets the depth.
func (s *SRQ) Resize(depth uint32) { s.Must(s.Handle, &wire.ModifySrq{MaxWr: &depth}) }

// TryResize sets the depth, and leaves the outcome to the spec.
func (s *SRQ) TryResize(depth uint32) *wire.Result {
	return s.Try(s.Handle, &wire.ModifySrq{MaxWr: &depth})
}

// Works requires that an empty SRQ takes a receive and fills it.
func (s *SRQ) Works() {
	link := s.Connect(wire.QpType_RC)
	link.DeliversN(1)
	link.Close()
}

package traffic

import (
	"github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	// Depth is the size of an SRQ whose size does not matter. It is 2^k-1, so that
	// a driver which rounds up and fails to say so breaks SRQ-1 alone.
	Depth = 15
	// Payload is the length of a message whose length does not matter.
	Payload = 100
	// GRH is the room that a UD receive leaves before the payload.
	GRH = 40
)

// An SRQ is a shared receive queue of a host.
type SRQ struct {
	Host
	Handle wire.Handle
	// Granted is what create wrote back.
	Granted *wire.SrqAttr
}

// Attr asks for an SRQ that holds depth receives of one scatter entry.
func Attr(depth uint32) *wire.SrqAttr { return &wire.SrqAttr{MaxWr: depth, MaxSge: 1} }

// NewSRQ makes an SRQ of the usual [Depth].
func (h Host) NewSRQ() *SRQ {
	ginkgo.GinkgoHelper()
	return h.NewSRQWith(&wire.CreateSrq{Attr: Attr(Depth)})
}

// NewSRQWith makes an SRQ in the host's PD.
func (h Host) NewSRQWith(create *wire.CreateSrq) *SRQ {
	ginkgo.GinkgoHelper()
	create.Pd = h.PD
	srq := h.SRQ(h.NewHandle())
	srq.Granted = h.Must(srq.Handle, create).Result().GetSrq()
	return srq
}

// TrySRQ asks for an SRQ in the host's PD, and leaves the outcome to the spec.
func (h Host) TrySRQ(create *wire.CreateSrq) *wire.Result {
	ginkgo.GinkgoHelper()
	create.Pd = h.PD
	return h.Try(h.NewHandle(), create)
}

// SRQ wraps an SRQ that exists already.
func (h Host) SRQ(handle wire.Handle) *SRQ { return &SRQ{Host: h, Handle: handle} }

// Receive makes a request with a zeroed buffer of each length, without posting it.
func (h Host) Receive(lengths ...uint32) *wire.RecvRequest {
	request := &wire.RecvRequest{Id: h.Lab.Rand().Uint64()}
	for _, length := range lengths {
		request.Scatter = append(request.Scatter, h.Buffer(length))
	}
	return request
}

// Receives makes n requests, each with room for a [Payload] on any transport.
func (h Host) Receives(n uint32) []*wire.RecvRequest {
	requests := make([]*wire.RecvRequest, n)
	for i := range requests {
		requests[i] = h.Receive(GRH + Payload)
	}
	return requests
}

// Post posts n new receives as one chain, and returns them.
func (s *SRQ) Post(n uint32) []*wire.RecvRequest { return s.PostThese(s.Receives(n)...) }

// PostThese posts the receives as one chain, and returns them.
func (s *SRQ) PostThese(receives ...*wire.RecvRequest) []*wire.RecvRequest {
	s.Must(s.Handle, &wire.PostRecv{Requests: receives})
	return receives
}

// TryPost posts a chain, and leaves the outcome to the spec.
func (s *SRQ) TryPost(receives ...*wire.RecvRequest) *wire.Result {
	ginkgo.GinkgoHelper()
	return s.Try(s.Handle, &wire.PostRecv{Requests: receives})
}

// Room fills the SRQ, and returns how many receives that took, up to most. It skips the spec
// unless the profile states that a full SRQ refuses one more.
func (s *SRQ) Room(most uint32) uint32 {
	ginkgo.GinkgoHelper()
	harness.Stated(s.Lab, s.Lab.Profile().SrqFull)
	// One post for each, so that the count does not rest on bad_wr.
	receive := s.Receive(GRH + Payload)
	posts := make([]*wire.Op, most)
	for i := range posts {
		posts[i] = wire.On(s.Handle, &wire.PostRecv{Requests: []*wire.RecvRequest{receive}})
	}
	var accepted uint32
	for _, result := range s.Finish(s.Start(wire.StopOnFailure(posts...)...)) {
		if !result.Failed() {
			accepted++
		}
	}
	return accepted
}

// Query returns the SRQ's attributes.
func (s *SRQ) Query() *wire.SrqAttr {
	ginkgo.GinkgoHelper()
	return s.Must(s.Handle, &wire.QuerySrq{}).Result().GetSrq()
}

// Arm sets the limit.
func (s *SRQ) Arm(limit uint32) { s.Must(s.Handle, &wire.ModifySrq{Limit: &limit}) }

// Resize sets the depth.
func (s *SRQ) Resize(depth uint32) { s.Must(s.Handle, &wire.ModifySrq{MaxWr: &depth}) }

// TryModify modifies the SRQ, and leaves the outcome to the spec.
func (s *SRQ) TryModify(modify *wire.ModifySrq) *wire.Result {
	ginkgo.GinkgoHelper()
	return s.Try(s.Handle, modify)
}

// LimitReached waits for the limit event, and reports whether it came.
func (s *SRQ) LimitReached() bool {
	ginkgo.GinkgoHelper()
	return s.AwaitEvent(s.Handle, wire.EventType_SRQ_LIMIT_REACHED)
}

// Events returns the SRQ's events after a quiet moment.
func (s *SRQ) Events() []wire.EventType {
	ginkgo.GinkgoHelper()
	return s.Endpoint.Events(s.Handle)
}

// Works requires that an empty SRQ takes a receive and fills it.
func (s *SRQ) Works() {
	ginkgo.GinkgoHelper()
	link := s.Connect(wire.QpType_RC)
	link.Delivers(s.Post(1)...)
	link.Close()
}

package sweep

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// A stage is one object of each kind, around a QP that is connected to itself. Each is
// made when it is first needed, so a verb meets the first of its kind in a new context.
type stage struct {
	*script
	shape
	random *rand.Rand

	context, pd, xrcd, cq, mr, ah, srq, qp wire.Handle
	// mrBytes is the size of the region, whose last page carries the traffic.
	mrBytes uint64
	state   wire.QpState
	// Receives are numbered from 0, in the order in which they are posted and filled.
	posted, filled uint64
}

// A shape says what kind of QP a stage has.
type shape struct {
	transport    wire.QpType
	hasSRQ       bool
	dca, credits bool
	// receives is the depth of its receive queue, if that is not the usual.
	receives uint32
}

const (
	pageBytes = 4096
	// The last page has a slot for each receive, and then one to send from.
	slotBytes, slots  = 128, 31
	payloadBytes      = 64
	datagramHeader    = 40
	srqDepth, cqDepth = 4, 8
)

// need makes the object of a slot, unless it is there.
func (s *stage) need(slot *wire.Handle, create func() wire.Verb) wire.Handle {
	if *slot == 0 {
		s.must(s.creating(slot, create()))
	}
	return *slot
}

// creating returns the op that fills a slot, for the caller to run.
func (s *stage) creating(slot *wire.Handle, create wire.Verb) *wire.Op {
	*slot = s.newHandle()
	return wire.On(*slot, create)
}

func (s *stage) theContext() wire.Handle { return s.need(&s.context, s.open) }
func (s *stage) thePD() wire.Handle      { return s.need(&s.pd, s.allocPD) }
func (s *stage) theXRCD() wire.Handle    { return s.need(&s.xrcd, s.openXRCD) }
func (s *stage) theCQ() wire.Handle      { return s.need(&s.cq, s.createCQ) }
func (s *stage) theMR() wire.Handle      { return s.need(&s.mr, s.regMR) }
func (s *stage) theAH() wire.Handle      { return s.need(&s.ah, s.createAH) }
func (s *stage) theSRQ() wire.Handle     { return s.need(&s.srq, s.createSRQ) }
func (s *stage) theQP() wire.Handle      { return s.need(&s.qp, s.createQP) }

func (s *stage) open() wire.Verb {
	open := &wire.Open{Device: s.lab.Info().Device.GetName()}
	if s.dca {
		open.Dca = &wire.DcaPool{}
	}
	return open
}

func (s *stage) allocPD() wire.Verb  { return &wire.AllocPd{Context: s.theContext()} }
func (s *stage) openXRCD() wire.Verb { return &wire.OpenXrcd{Context: s.theContext()} }
func (s *stage) createCQ() wire.Verb {
	return &wire.CreateCq{Context: s.theContext(), Entries: cqDepth}
}

func (s *stage) regMR() wire.Verb {
	s.mrBytes = cmp.Or(s.mrBytes, pageBytes)
	return &wire.RegMr{Pd: s.thePD(), Length: s.mrBytes, Access: s.lab.Info().Device.WidestAccess()}
}

func (s *stage) createAH() wire.Verb {
	return &wire.CreateAh{Pd: s.thePD(), Address: s.lab.Info().Device.GetAddress()}
}

func srqAttr() *wire.SrqAttr { return &wire.SrqAttr{MaxWr: srqDepth, MaxSge: 1} }

func (s *stage) createSRQ() wire.Verb { return &wire.CreateSrq{Pd: s.thePD(), Attr: srqAttr()} }

func (s *stage) createQP() wire.Verb {
	if s.transport == wire.QpType_XRC_RECV {
		return &wire.CreateQp{Type: s.transport, Xrcd: s.theXRCD()}
	}
	create := &wire.CreateQp{
		Pd: s.thePD(), Type: s.transport, SendCq: s.theCQ(), RecvCq: s.theCQ(), Dca: s.dca, PacketCredits: s.credits,
		Cap: &wire.QpCap{MaxSendWr: 4, MaxRecvWr: cmp.Or(s.receives, 4), MaxSendSge: 1, MaxRecvSge: 1},
	}
	if s.hasSRQ {
		create.Srq = s.theSRQ()
	} else if s.transport == wire.QpType_XRC_SEND {
		create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = 0, 0
	}
	return create
}

// upwards are the states from RESET to RTS.
var upwards = []wire.QpState{wire.QpState_RESET, wire.QpState_INIT, wire.QpState_RTR, wire.QpState_RTS}

// entering returns the op that takes the QP from the state before this one in upwards.
func (s *stage) entering(state wire.QpState) *wire.Op {
	device := s.lab.Info().Device
	path := harness.Path{Type: s.transport, Address: device.GetAddress(), MTU: device.GetMtu(),
		RNRRetry: harness.RNRForever, AckTimeout: lab.AmpleAckTimeout}
	return path.Connect(s.theQP(), s.theQP())[slices.Index(upwards, state)-1]
}

// bringTo goes through RESET if the QP is not on its way up.
func (s *stage) bringTo(state wire.QpState) {
	// A QP that is still draining may refuse every other state.
	if s.state == wire.QpState_SQD {
		s.must(wire.On(s.qp, &wire.ModifyQp{State: wire.QpState_ERR}))
	}
	if s.theQP(); !slices.Contains(upwards, s.state) {
		s.must(wire.On(s.qp, &wire.ModifyQp{State: wire.QpState_RESET}))
		s.state = wire.QpState_RESET
	}
	for _, next := range upwards[slices.Index(upwards, s.state)+1 : slices.Index(upwards, state)+1] {
		s.must(s.entering(next))
	}
	s.state = state
}

func (s *stage) queryQP(symptom string) {
	state := s.state
	s.check("query_qp", wire.On(s.theQP(), &wire.QueryQp{}), func(result *wire.Result) string {
		return unless(result.GetQp().GetState() == state, symptom)
	})
}

func (s *stage) querySRQ(depth uint32) {
	s.check("query_srq", wire.On(s.theSRQ(), &wire.QuerySrq{}), func(result *wire.Result) string {
		return unless(result.GetSrq().GetMaxWr() >= depth, "the SRQ is too small")
	})
}

func (s *stage) slot(n uint64, offset, length uint32) *wire.Span {
	return &wire.Span{Mr: s.theMR(), Offset: s.mrBytes - pageBytes + n*slotBytes + uint64(offset), Length: length}
}

// carriesTraffic is false for XRC, for which the contract has no path, and for UC on the software NIC.
func (s *stage) carriesTraffic() bool {
	return s.transport == wire.QpType_RC || s.transport == wire.QpType_UD ||
		(s.transport == wire.QpType_UC && s.lab.Info().SoftDevice == nil)
}

// stock posts receives until so many are waiting.
func (s *stage) stock(waiting uint64) {
	queue, post := s.qp, &wire.PostRecv{}
	if s.hasSRQ {
		queue = s.theSRQ()
	}
	for ; s.posted < s.filled+waiting; s.posted++ {
		post.Requests = append(post.Requests,
			&wire.RecvRequest{Id: s.posted, Scatter: []*wire.Span{s.slot(s.posted%slots, 0, slotBytes)}})
	}
	if len(post.Requests) > 0 {
		s.must(wire.On(queue, post))
	}
}

// carry sends one message to the oldest receive, and checks all that arrives.
func (s *stage) carry() {
	if !s.carriesTraffic() {
		return
	}
	s.bringTo(wire.QpState_RTS)
	s.stock(1)
	const sendID = 1 << 32
	seed, receiveID, header := s.random.Uint64()|1, s.filled, uint32(0)
	send := &wire.SendRequest{Id: sendID, Opcode: wire.Opcode_SEND, Signaled: true,
		Gather: []*wire.Span{s.slot(slots, 0, payloadBytes)}}
	if s.transport == wire.QpType_UD {
		send.Datagram, header = &wire.Datagram{Ah: s.theAH(), Qp: wire.QP(s.qp), Qkey: harness.QKey}, datagramHeader
	}
	s.must(wire.On(0, &wire.Fill{Span: send.Gather[0], Seed: seed}),
		wire.On(s.qp, &wire.PostSend{Requests: []*wire.SendRequest{send}}))
	s.check("poll", wire.On(s.cq, &wire.Poll{Count: 2, TimeoutNs: s.patience()}), func(result *wire.Result) string {
		var ids []uint64
		for _, completion := range result.GetCompletions().GetEntries() {
			if ids = append(ids, completion.GetId()); completion.GetStatus() != wire.Status_SUCCESS {
				return "a message ends with " + completion.GetStatus().String()
			}
		}
		slices.Sort(ids)
		return cmp.Or(unless(len(ids) == 2, "a message is lost"),
			unless(slices.Equal(ids, []uint64{receiveID, sendID}), "a message takes the wrong receive"))
	})
	s.compare(s.slot(receiveID%slots, header, payloadBytes), seed)
	s.filled++
}

func (s *stage) compare(arrived *wire.Span, seed uint64) {
	s.check("compare", wire.On(0, &wire.Compare{Spans: []*wire.Span{arrived}, Seed: seed}),
		func(result *wire.Result) string {
			return unless(result.GetComparison().GetDifferingBytes() == 0, "a message is corrupted")
		})
}

func (s *stage) patience() int64 { return int64(s.lab.Info().Scale(time.Second)) }

// endedUnsupported reports whether the last op was refused because the driver lacks UC, a CQ's resize or SQD.
func (s *stage) endedUnsupported() bool {
	last := s.history[len(s.history)-1]
	stated, optional := s.statedOf(last.op)
	// ibv_create_qp(3) has a UC QP with an SRQ fail.
	return optional && (last.result.ShowsLack(stated) || (last.result.Failed() && last.op.GetCreateQp().GetSrq() != 0))
}

// endedInDoubt reports whether the last op was refused with an EINVAL that may mean a lack as well as a bug.
// Several drivers say so for UC and SQD, and none for the resize of a CQ.
func (s *stage) endedInDoubt() bool {
	last := s.history[len(s.history)-1]
	stated, optional := s.statedOf(last.op)
	return optional && stated == nil && last.op.GetResizeCq() == nil && last.result.Cause() == wire.Errno_EINVAL
}

// statedOf returns the profile's word on an op that a driver may lack.
func (s *stage) statedOf(op *wire.Op) (stated *wire.Errno, optional bool) {
	switch profile := s.lab.Info().Profile; {
	case op.GetCreateQp().GetType() == wire.QpType_UC:
		return profile.UcQp, true
	case op.GetResizeCq() != nil:
		return profile.CqResize, true
	case op.GetModifyQp().GetState() == wire.QpState_SQD:
		return profile.SqDrain, true
	}
	return nil, false
}

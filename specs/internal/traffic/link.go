package traffic

import (
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A QP has a CQ of its own, for both its sends and its receives.
type QP struct {
	Host
	Handle, CQ wire.Handle
	created    *harness.Pending
}

// QPRequest asks for a QP with small queues. srq may be 0.
func (h Host) QPRequest(transport wire.QpType, cq, srq wire.Handle) *wire.CreateQp {
	if transport == wire.QpType_UD && h.Lab.Device().GetIwarp() {
		// iWARP has RC alone. Every other device has UD, and does not advertise it.
		h.Lab.Need("UD")
	}
	create := &wire.CreateQp{
		Pd: h.PD, Type: transport, SendCq: cq, RecvCq: cq, Srq: srq,
		Cap: &wire.QpCap{MaxSendWr: QueueDepth, MaxSendSge: 1},
	}
	if srq == 0 && transport != wire.QpType_XRC_SEND {
		create.Cap.MaxRecvWr, create.Cap.MaxRecvSge = 1, 1
	}
	return create
}

// NewQP makes a QP in RESET.
func (h Host) NewQP(create *wire.CreateQp) QP {
	qp := QP{Host: h, Handle: h.NewHandle(), CQ: create.GetRecvCq()}
	qp.created = h.Must(qp.Handle, create)
	return qp
}

// TryQP is NewQP for a create that may fail.
func (h Host) TryQP(create *wire.CreateQp) (QP, *wire.Result) {
	ginkgo.GinkgoHelper()
	qp := QP{Host: h, Handle: h.NewHandle(), CQ: create.GetRecvCq()}
	qp.created = h.Queue(wire.On(qp.Handle, create))
	return qp, qp.created.Result()
}

// Attach makes a QP in RESET that receives through the SRQ.
func (s *SRQ) Attach(transport wire.QpType) QP {
	return s.NewQP(s.QPRequest(transport, s.NewCQ(0), s.Handle))
}

// Number returns the QP's number.
func (q QP) Number() uint32 {
	ginkgo.GinkgoHelper()
	return q.created.Result().GetQp().GetNumber()
}

// Granted returns the sizes that create wrote back.
func (q QP) Granted() *wire.QpCap {
	ginkgo.GinkgoHelper()
	return q.created.Result().GetQp().GetCap()
}

// MoveTo changes the QP's state to ERR or RESET.
func (q QP) MoveTo(state wire.QpState) { q.Must(q.Handle, &wire.ModifyQp{State: state}) }

// State queries the QP's state.
func (q QP) State() wire.QpState {
	ginkgo.GinkgoHelper()
	return q.Must(q.Handle, &wire.QueryQp{}).Result().GetQp().GetState()
}

// LastWQEReached waits for the QP's last-WQE event, and reports whether it came.
func (q QP) LastWQEReached() bool {
	ginkgo.GinkgoHelper()
	return q.AwaitEvent(q.Handle, wire.EventType_QP_LAST_WQE_REACHED)
}

// poll queues a poll, and returns a function that gives its completions.
func (q QP) poll(count int, timeout time.Duration) func() []*wire.Completion {
	polled := q.Must(q.CQ, &wire.Poll{Count: uint32(count), TimeoutNs: int64(timeout)})
	return func() []*wire.Completion { return polled.Result().GetCompletions().GetEntries() }
}

// Completions waits for count completions, and returns those that came.
func (q QP) Completions(count int) []*wire.Completion {
	ginkgo.GinkgoHelper()
	return q.poll(count, q.Lab.Patience())()
}

// Drain returns the completions that are there after a quiet moment.
func (q QP) Drain() []*wire.Completion {
	ginkgo.GinkgoHelper()
	return q.DrainAfter(q.Lab.Quiet())
}

// DrainAfter returns the completions that come within a time.
func (q QP) DrainAfter(wait time.Duration) []*wire.Completion {
	ginkgo.GinkgoHelper()
	return q.poll(2*QueueDepth, wait)()
}

// A Link is a QP that sends to another.
type Link struct {
	Host
	Sender, Receiver QP
	Transport        wire.QpType
	ah               wire.Handle
}

// Connect makes a link whose receiver takes its receives from the SRQ.
func (s *SRQ) Connect(transport wire.QpType) *Link {
	return s.LinkTo(s.Attach(transport), s.Lab.Path(transport))
}

// LinkTo makes a sender for a QP in RESET, and brings up both.
func (h Host) LinkTo(receiver QP, path harness.Path) *Link {
	from := h.Requester()
	return h.Join(from.NewQP(from.QPRequest(path.Type, from.NewCQ(0), 0)), receiver, path)
}

// Join brings up two QPs that are in RESET. They may be one and the same.
func (h Host) Join(sender, receiver QP, path harness.Path) *Link {
	link := &Link{Host: h, Sender: sender, Receiver: receiver, Transport: path.Type}
	if receiver.Handle != sender.Handle {
		h.MustAll(path.Connect(receiver.Handle, sender.Handle)...)
	}
	h.MustAll(path.Connect(sender.Handle, receiver.Handle)...)
	if path.Type == wire.QpType_UD {
		link.ah = sender.Create(&wire.CreateAh{Pd: sender.PD, Address: receiver.Device().GetAddress()})
	}
	return link
}

// Loop connects an RC QP in RESET to itself, which is enough for writes and reads.
func (q QP) Loop() *Link { return q.Join(q, q, q.Lab.Path(wire.QpType_RC)) }

// Reconnect takes both QPs of an RC link through RESET, and brings them up again.
func (l *Link) Reconnect(path harness.Path) {
	l.Sender.MoveTo(wire.QpState_RESET)
	l.Receiver.MoveTo(wire.QpState_RESET)
	l.Join(l.Sender, l.Receiver, path)
}

// Reversed is the same connection, used from the other end.
func (l *Link) Reversed() *Link {
	return &Link{Host: l.Host, Sender: l.Receiver, Receiver: l.Sender, Transport: l.Transport, ah: l.ah}
}

// Post posts n new receives to the QP's own queue, and returns them.
func (q QP) Post(n uint32) []*wire.RecvRequest { return q.PostThese(q.Receives(n)...) }

// PostThese posts the receives to the QP's own queue, and returns them.
func (q QP) PostThese(receives ...*wire.RecvRequest) []*wire.RecvRequest {
	q.Must(q.Handle, &wire.PostRecv{Requests: receives})
	return receives
}

// Close destroys both QPs.
func (l *Link) Close() {
	ginkgo.GinkgoHelper()
	l.Destroys(l.Sender.Handle, l.Receiver.Handle)
}

// Statuses lists how the requests ended.
func Statuses(completions []*wire.Completion) []wire.Status {
	statuses := make([]wire.Status, len(completions))
	for i, completion := range completions {
		statuses[i] = completion.GetStatus()
	}
	return statuses
}

// Errors says of each request whether it ended in an error, of whatever kind.
func Errors(completions []*wire.Completion) []bool {
	failed := make([]bool, len(completions))
	for i, completion := range completions {
		failed[i] = completion.GetStatus() != wire.Status_SUCCESS
	}
	return failed
}

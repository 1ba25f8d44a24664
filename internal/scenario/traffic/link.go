package traffic

import (
	"cmp"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A RecvQueue is a QP or an SRQ.
type RecvQueue struct {
	Host
	Handle wire.Handle
}

// Post posts n new receives as one chain, and returns them.
func (q RecvQueue) Post(n uint32) []*wire.RecvRequest { return q.PostThese(q.Receives(n)...) }

// PostThese posts the receives as one chain, if there are any, and returns them.
func (q RecvQueue) PostThese(receives ...*wire.RecvRequest) []*wire.RecvRequest {
	if len(receives) > 0 {
		q.Must(q.Handle, &wire.PostRecv{Requests: receives})
	}
	return receives
}

// PostOne posts a receive with a buffer of each length, and returns it.
func (q RecvQueue) PostOne(lengths ...uint32) *wire.RecvRequest {
	return q.PostThese(q.Receive(lengths...))[0]
}

// TryPost posts a chain, and leaves the outcome to the spec.
func (q RecvQueue) TryPost(receives ...*wire.RecvRequest) *wire.Result {
	return q.Try(q.Handle, &wire.PostRecv{Requests: receives})
}

// Raises requires that an event about the queue comes.
func (q RecvQueue) Raises(check string, event wire.EventType) {
	q.Lab.Require(check, q.AwaitEvent(q.Handle, event)).To(BeTrue())
}

// RaisesNothing requires that none comes in a quiet moment.
func (q RecvQueue) RaisesNothing(check string) {
	q.Lab.Require(check, q.Events(q.Handle)).To(BeEmpty())
}

// A QP has a CQ of its own, for both its sends and its receives.
type QP struct {
	RecvQueue
	CQ wire.Handle
	// Inbox is its SRQ if it has one, and else the QP itself.
	Inbox   RecvQueue
	created *harness.Pending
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

// PlainQP asks for a QP with small queues of its own, and a new CQ.
func (h Host) PlainQP(transport wire.QpType) *wire.CreateQp {
	return h.QPRequest(transport, h.NewCQ(0), 0)
}

// DeepQP is an RC [Host.PlainQP] whose RQ is as deep as its SQ.
func (h Host) DeepQP() *wire.CreateQp {
	create := h.PlainQP(wire.QpType_RC)
	create.Cap.MaxRecvWr = QueueDepth
	return create
}

// NewQP makes a QP in RESET.
func (h Host) NewQP(create *wire.CreateQp) QP { return h.queueQP(create, true) }

func (h Host) queueQP(create *wire.CreateQp, must bool) QP {
	op := wire.On(h.NewHandle(), create)
	op.StopOnFailure = must
	inbox := RecvQueue{h, cmp.Or(create.GetSrq(), op.Handle)}
	return QP{RecvQueue{h, op.Handle}, create.GetRecvCq(), inbox, h.Queue(op)}
}

// TryQP is NewQP for a create that may fail.
func (h Host) TryQP(create *wire.CreateQp) (QP, *wire.Result) {
	qp := h.queueQP(create, false)
	return qp, qp.created.Result()
}

// Attach makes a QP in RESET that receives through the SRQ.
func (s *SRQ) Attach(transport wire.QpType) QP { return s.NewQP(s.AttachedQP(transport)) }

// AttachedQP asks for such a QP.
func (s *SRQ) AttachedQP(transport wire.QpType) *wire.CreateQp {
	return s.QPRequest(transport, s.NewCQ(0), s.Handle)
}

// Number returns the QP's number.
func (q QP) Number() uint32 { return q.created.Result().GetQp().GetNumber() }

// Granted returns the sizes that create wrote back.
func (q QP) Granted() *wire.QpCap { return q.created.Result().GetQp().GetCap() }

// MoveTo changes the QP's state to ERR or RESET.
func (q QP) MoveTo(state wire.QpState) { q.Must(q.Handle, &wire.ModifyQp{State: state}) }

// State queries the QP's state.
func (q QP) State() wire.QpState {
	return q.Must(q.Handle, &wire.QueryQp{}).Result().GetQp().GetState()
}

// Poll queues a poll, and returns a function that gives its completions.
func (q QP) Poll(count int, timeout time.Duration) func() []*wire.Completion {
	polled := q.Must(q.CQ, &wire.Poll{Count: uint32(count), TimeoutNs: int64(timeout)})
	return func() []*wire.Completion { return polled.Result().GetCompletions().GetEntries() }
}

// Completions waits for count completions, and returns those that came.
func (q QP) Completions(count int) []*wire.Completion { return q.Poll(count, q.Lab.Patience())() }

// Drain returns the completions that are there after a quiet moment.
func (q QP) Drain() []*wire.Completion { return q.Poll(2*QueueDepth, q.Lab.Quiet())() }

// CompletesNothing requires that [QP.Drain] finds none.
func (q QP) CompletesNothing(check string) { q.Lab.Require(check, Statuses(q.Drain())).To(BeEmpty()) }

// A Link is a QP that sends to another.
type Link struct {
	Host
	Sender, Receiver QP
	Path             harness.Path
	// AH is the one that its datagrams have.
	AH wire.Handle
}

// Connect makes a link whose receiver takes its receives from the SRQ.
func (s *SRQ) Connect(transport wire.QpType) *Link {
	return s.LinkTo(s.Attach(transport), s.Lab.Path(transport))
}

// LinkTo makes a sender for a QP in RESET, and brings up both.
func (h Host) LinkTo(receiver QP, path harness.Path) *Link {
	from := h.Requester()
	return h.Join(from.NewQP(from.PlainQP(path.Type)), receiver, path)
}

// Join brings up two QPs that are in RESET. They may be one and the same.
func (h Host) Join(sender, receiver QP, path harness.Path) *Link {
	link := &Link{Host: h, Sender: sender, Receiver: receiver, Path: path}
	if receiver.Handle != sender.Handle {
		h.MustAll(path.Connect(receiver.Handle, sender.Handle)...)
	}
	h.MustAll(path.Connect(sender.Handle, receiver.Handle)...)
	if path.Type == wire.QpType_UD {
		link.AH = sender.Create(&wire.CreateAh{Pd: sender.PD, Address: receiver.Device().GetAddress()})
	}
	return link
}

// To is the link from an RC QP to another, for a spec that brings them up itself.
func (q QP) To(receiver QP) *Link { return &Link{Host: q.Host, Sender: q, Receiver: receiver} }

// Loop connects an RC QP in RESET to itself, which is enough for writes and reads.
func (q QP) Loop() *Link { return q.Join(q, q, q.Lab.Path(wire.QpType_RC)) }

// Reconnect takes both QPs of an RC link through RESET, and brings them up again.
func (l *Link) Reconnect(path harness.Path) {
	l.Sender.MoveTo(wire.QpState_RESET)
	l.Receiver.MoveTo(wire.QpState_RESET)
	*l = *l.Join(l.Sender, l.Receiver, path)
}

// Reversed is the same connection, used from the other end.
func (l *Link) Reversed() *Link { return &Link{l.Host, l.Receiver, l.Sender, l.Path, l.AH} }

// CompletesNothing is [QP.CompletesNothing] for both ends.
func (l *Link) CompletesNothing(check string) {
	l.Lab.Require(check, Statuses(append(l.Sender.Drain(), l.Receiver.Drain()...))).To(BeEmpty())
}

// Close destroys both QPs.
func (l *Link) Close() { l.Destroys(l.Sender.Handle, l.Receiver.Handle) }

// Statuses lists how the requests ended.
func Statuses(completions []*wire.Completion) []wire.Status {
	return lists.Map(completions, (*wire.Completion).GetStatus)
}

// Failed requires that there is one completion, and that it is an error of whatever kind.
func (h Host) Failed(check string, completions []*wire.Completion) {
	failed := lists.Map(completions, func(c *wire.Completion) bool { return c.GetStatus() != wire.Status_SUCCESS })
	h.Lab.Require(check, failed).To(Equal([]bool{true}))
}

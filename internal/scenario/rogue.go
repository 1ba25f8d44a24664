package scenario

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A Rogue is a process whose queues have requests that wait, for it to spoil.
type Rogue struct {
	traffic.Host
	// uses has the driver or the device take those requests, and ends has it empty or move the queues.
	uses, ends []*wire.Op
}

const rogueQKey = 0x2468ace0

// NewRogue makes one in a helper.
func NewRogue(lab *harness.Lab) *Rogue {
	Need(lab, wire.Disruption_CORRUPT_RINGS)
	r := &Rogue{Host: traffic.On(lab, lab.Helper("rogue").Open())}
	cq := r.Create(&wire.CreateCq{Context: r.Context, Entries: traffic.QueueDepth})
	shapes := []traffic.Shape{traffic.OnCQ(cq), traffic.Depths(4, 4), traffic.Entries(2)}
	// The first bad request ends a QP, so there are several.
	for range 3 {
		r.stall(r.Pair(traffic.RC, shapes...))
	}
	if r.Device().Advertises(wire.FeatureUD) {
		// Nonsense may name any QP, and those of others must not take it for theirs.
		datagrams := r.Pair(traffic.UD, shapes...)
		r.Must(datagrams.Receiver.Handle, &wire.ModifyQp{State: wire.QpState_RTS, Qkey: new(uint32(rogueQKey))})
		r.Must(datagrams.Sender.Handle, &wire.ModifyQp{State: wire.QpState_RTS, Qkey: new(uint32(rogueQKey))})
		r.await(datagrams)
	}
	r.await(r.Pair(traffic.RC, shapes...))
	if r.Advertises(wire.FeatureSRQ) {
		srq := r.NewSRQOf(traffic.Depth, 2)
		sender := r.NewShaped(traffic.RC, shapes...)
		r.await(r.Join(sender, r.NewQP(r.QPRequest(traffic.RC, cq, srq.Handle)), lab.Path(traffic.RC)))
		r.ends = append(r.ends, wire.On(srq.Handle, &wire.ModifySrq{MaxWr: new(uint32(2 * traffic.Depth))}),
			wire.On(srq.Handle, &wire.QuerySrq{}))
	}
	r.ends = append(r.ends, wire.On(cq, &wire.ArmCq{}), wire.On(cq, &wire.ResizeCq{Entries: 2 * traffic.QueueDepth}))
	r.Sleep(0).Result()
	return r
}

// stall leaves requests in the send queue, behind a send that finds no receive.
func (r *Rogue) stall(link *traffic.Link) {
	random, mtu := r.Lab.Rand(), link.Path.MTU
	messages := []traffic.Message{link.Gathering(traffic.Send, mtu, traffic.Payload)}
	for range 2 {
		messages = append(messages, link.Gathering(link.Movers()[random.IntN(len(link.Movers()))], 1, mtu))
	}
	if r.Advertises(wire.FeatureOnDemandPaging) {
		// A driver reads a request itself to learn which pages it wants.
		messages[1].Gather[0] = &wire.Span{Length: 1, Mr: r.Create(&wire.RegMr{Pd: r.PD, Length: 1,
			Access: uint32(wire.Access_LOCAL_WRITE | wire.Access_ON_DEMAND)})}
	}
	link.Send(messages...)
	r.use(link, wire.On(link.Receiver.Handle, &wire.PostRecv{Requests: link.ReceivesFor(messages)}))
}

// await leaves receives in their queue.
func (r *Rogue) await(link *traffic.Link) {
	const half = traffic.GRH + traffic.Payload/2
	for range 2 {
		link.Receiver.Inbox.PostOne(half, half)
	}
	messages := link.Messages(2)
	for _, m := range messages {
		if m.Datagram != nil {
			m.Datagram.Qkey = rogueQKey
		}
	}
	r.use(link, wire.On(link.Sender.Handle, traffic.Chain(messages...)))
}

func (r *Rogue) use(link *traffic.Link, op *wire.Op) {
	r.uses = append(r.uses, op)
	for _, qp := range []wire.Handle{link.Sender.Handle, link.Receiver.Handle} {
		state := []wire.QpState{wire.QpState_ERR, wire.QpState_RESET}[r.Lab.Rand().IntN(2)]
		r.ends = append(r.ends, wire.On(qp, &wire.QueryQp{}), wire.On(qp, &wire.ModifyQp{State: state}))
	}
}

// Strike spoils the queues, has them used, and kills the process. If it is racing, a thread goes on spoiling them
// meanwhile. It says how many words were changed at first.
func (r *Rogue) Strike(racing bool) uint64 {
	const words = 32
	lab := r.Lab
	scribble := func() *wire.Op { return wire.On(0, &wire.Scribble{Seed: lab.Rand().Uint64(), Words: words}) }
	lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_CORRUPT_RINGS})
	changed := r.MustAll(scribble()).Result().GetScribbled()
	lab.Require("the process finds its queues", changed > 0).To(BeTrue())
	var last []*wire.Op
	if racing {
		last = append(last, wire.On(r.NewHandle(), &wire.Start{Repeat: true,
			Ops: traffic.Times(words, scribble), IntervalNs: int64(lab.Quiet() / 10)}))
	}
	pause := wire.On(0, &wire.Sleep{Ns: int64(lab.Quiet())})
	last = append(append(append(last, r.uses...), pause, scribble()), r.ends...)
	r.Sacrifice(append(last, pause)...)
	lab.Recover(wire.Disruption_CORRUPT_RINGS)
	return uint64(changed)
}

// Flicker has messages take the receives of an SRQ while those flicker, and kills their process.
func Flicker(lab *harness.Lab) {
	const receives = 16
	Need(lab, wire.Disruption_CORRUPT_RINGS)
	h := traffic.On(lab, lab.Helper("rogue").Open())
	srq := h.NewSRQOf(receives, 2)
	var sends []*wire.Op
	// The first bad receive ends a QP, so each message has its own.
	for i := range receives {
		transport := traffic.RC
		if i%2 == 1 && h.Device().Advertises(wire.FeatureUD) {
			transport = traffic.UD
		}
		qp := srq.Attach(transport)
		link := h.Join(qp, qp, lab.Path(transport))
		link.Receiver.Inbox.PostOne(traffic.GRH+traffic.Payload/2, traffic.GRH+traffic.Payload/2)
		sends = append(sends, wire.On(link.Sender.Handle, traffic.Chain(link.Messages(1)...)),
			wire.On(0, &wire.Sleep{Ns: int64(lab.Quiet() / 20)}))
	}
	lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_CORRUPT_RINGS})
	flicker := func(lasts time.Duration) *wire.Op {
		return wire.On(0, &wire.Scribble{Seed: lab.Rand().Uint64(), FlickerNs: int64(lasts)})
	}
	lab.Require("the process finds its receives", h.MustAll(flicker(1)).Result().GetScribbled() > 0).To(BeTrue())
	h.Sacrifice(append([]*wire.Op{wire.On(h.NewHandle(), &wire.Start{Ops: []*wire.Op{flicker(lab.Patience())}})},
		sends...)...)
	lab.Recover(wire.Disruption_CORRUPT_RINGS)
}

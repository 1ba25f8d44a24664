package scenario

import (
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A watch follows the objects of one context, and judges the events that are read there.
type watch struct {
	traffic.Host
	kinds     map[wire.Handle]wire.Object_Kind
	destroyed map[wire.Handle]*harness.Pending
}

func newWatch(lab *harness.Lab) *watch {
	return &watch{traffic.Open(lab), map[wire.Handle]wire.Object_Kind{}, map[wire.Handle]*harness.Pending{}}
}

// A bundle is a connected QP, its CQ and any SRQ.
type bundle struct {
	*traffic.Link
	srq *traffic.SRQ
}

func (w *watch) bundle(entries uint32) bundle {
	var b bundle
	create := w.QPRequest(traffic.RC, w.Create(&wire.CreateCq{Context: w.Context, Entries: entries}), 0)
	if w.Advertises(wire.FeatureSRQ) {
		b.srq = w.NewSRQ()
		create = w.QPRequest(traffic.RC, create.GetSendCq(), b.srq.Handle)
		w.kinds[b.srq.Handle] = wire.Object_SRQ
	}
	b.Link = w.NewQP(create).Loop()
	w.kinds[b.Sender.Handle], w.kinds[b.Sender.CQ] = wire.Object_QP, wire.Object_CQ
	return b
}

func (w *watch) destroy(b bundle) {
	handles := []wire.Handle{b.Sender.Handle, b.Sender.CQ}
	if b.srq != nil {
		handles = append(handles, b.srq.Handle)
	}
	for _, handle := range handles {
		w.destroyed[handle] = w.Must(handle, &wire.Destroy{})
	}
}

// reading has another thread read events while body runs.
func (w *watch) reading(body func()) {
	const reads = 12
	reader := w.Start(slices.Repeat([]*wire.Op{wire.On(w.Context, &wire.GetEvent{TimeoutNs: int64(w.Lab.Quiet() / 2)})},
		reads)...)
	body()
	w.judge(w.Finish(reader))
}

var eventKinds = map[wire.EventType]wire.Object_Kind{
	wire.EventType_CQ_ERR: wire.Object_CQ, wire.EventType_SRQ_ERR: wire.Object_SRQ,
	wire.EventType_SRQ_LIMIT_REACHED: wire.Object_SRQ, wire.EventType_QP_FATAL: wire.Object_QP,
	wire.EventType_QP_REQ_ERR: wire.Object_QP, wire.EventType_QP_ACCESS_ERR: wire.Object_QP,
	wire.EventType_COMM_EST: wire.Object_QP, wire.EventType_QP_LAST_WQE_REACHED: wire.Object_QP,
}

func (w *watch) judge(reads []*wire.Result) {
	var wrong []string
	for _, read := range reads {
		event := read.GetEvent()
		kind, isOfObject := eventKinds[event.GetType()]
		switch destroy := w.destroyed[event.GetObject()]; {
		case read.Failed():
			wrong = append(wrong, "a read fails with "+read.Cause().String())
		case event == nil, !isOfObject:
		case w.kinds[event.GetObject()] != kind:
			wrong = append(wrong, event.GetType().String()+" names no "+kind.Name()+" of the context")
		case destroy != nil && destroy.Result().GetEndNs() < read.GetStartNs():
			wrong = append(wrong, event.GetType().String()+" names an object that has been destroyed")
		}
	}
	w.Lab.Require("wrong events", slices.Compact(wrong)).To(BeEmpty())
}

// drain judges the events that wait.
func (w *watch) drain() {
	for result := (*wire.Result)(nil); result == nil || result.GetEvent() != nil; {
		result = w.Try(w.Context, &wire.GetEvent{TimeoutNs: int64(w.Lab.Quiet())})
		w.judge([]*wire.Result{result})
	}
}

const bundles = 4

// jostling varies which of an event and the answer to a command the driver sees first.
func jostling(lab *harness.Lab, storm Kind, body func()) uint64 {
	kinds := []Kind{wire.Disruption_SLOW_COMMANDS, wire.Disruption_STRAY_INTERRUPTS, storm}
	if storm == wire.Disruption_EVENTS_AT_DESTROY && lab.WhyNot(wire.Disruption_SLOW_LOOKUPS) == "" {
		kinds = slices.Insert(kinds, 0, wire.Disruption_SLOW_LOOKUPS)
	}
	for _, kind := range kinds {
		lab.Disrupt(&wire.Disruption{Kind: kind})
	}
	body()
	var strikes uint64
	for _, kind := range kinds {
		strikes = lab.Recover(kind)
	}
	return strikes
}

// EventsAtDestroy has the device raise one for each object as it ends that, while a thread reads. It ends with none
// of the spec's objects, and says how many were raised.
func EventsAtDestroy(lab *harness.Lab) uint64 {
	Need(lab, wire.Disruption_EVENTS_AT_DESTROY)
	w := newWatch(lab)
	made := traffic.Times(bundles, func() bundle { return w.bundle(traffic.QueueDepth) })
	return jostling(lab, wire.Disruption_EVENTS_AT_DESTROY, func() {
		w.reading(func() {
			for _, b := range made {
				w.destroy(b)
			}
		})
		w.drain()
		lab.DestroyAll()
	})
}

// EventsAtCreate has it raise one for each object before the driver has heard that it exists. No thread reads then,
// since libibverbs cannot acknowledge an event for an object that it has not returned yet.
func EventsAtCreate(lab *harness.Lab) uint64 {
	Need(lab, wire.Disruption_EVENTS_AT_CREATE)
	w := newWatch(lab)
	return jostling(lab, wire.Disruption_EVENTS_AT_CREATE, func() {
		var last *harness.Pending
		for range bundles {
			// An error may keep a QP from being connected, so none is.
			cq, qp := w.NewCQ(0), w.NewHandle()
			w.kinds[cq], w.kinds[qp] = wire.Object_CQ, wire.Object_QP
			w.Must(qp, w.QPRequest(traffic.RC, cq, 0))
			last = w.Queue(lab.Path(traffic.RC).Connect(qp, qp)[0])
			if w.Advertises(wire.FeatureSRQ) {
				w.kinds[w.NewSRQ().Handle] = wire.Object_SRQ
			}
		}
		last.Result()
		w.drain()
	})
}

// ProvokeAtDestroy brings events about through traffic, which any driver has, and destroys their objects at once. It
// says how often.
func ProvokeAtDestroy(lab *harness.Lab) uint64 {
	w := newWatch(lab)
	crossing, refused, failing, overrun := w.bundle(traffic.QueueDepth), w.bundle(traffic.QueueDepth),
		w.bundle(traffic.QueueDepth), w.bundle(1)
	if crossing.srq != nil {
		crossing.srq.Post(2)
		crossing.srq.Arm(2)
	}
	forbidden := refused.Write()
	forbidden.Remote.KeyFlip = 1
	causes := map[bundle]*wire.Op{
		crossing: wire.On(crossing.Sender.Handle, traffic.Chain(crossing.Messages(1)...)),
		refused:  wire.On(refused.Sender.Handle, traffic.Chain(forbidden)),
		failing:  wire.On(failing.Sender.Handle, &wire.ModifyQp{State: wire.QpState_ERR}),
		overrun:  wire.On(overrun.Sender.Handle, traffic.Chain(overrun.Writes(traffic.QueueDepth)...)),
	}
	w.reading(func() {
		for _, b := range []bundle{crossing, refused, failing, overrun} {
			w.Queue(causes[b])
			w.Sleep(time.Duration(lab.Rand().Int64N(int64(lab.Quiet() / 20))))
			w.destroy(b)
		}
	})
	w.drain()
	return uint64(len(causes))
}

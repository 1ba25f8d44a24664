// Package ctxmem says how a driver must manage the host memory in which its device
// keeps the contexts of QPs, CQs, MRs and SRQs.
package ctxmem

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the CTX rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "ctxmem",
		Summary: "Context memory, as the hns driver of Linux 6.12 has it; no user documentation was found. That " +
			"objects work across every boundary, that running out is clean and reversible, and that queues get the " +
			"sizes that they are granted, binds every driver. The rest needs the feature context-chunks.",
		BothAPIs: true,
		Rules:    rules.Sorted(),
	}
}

const rc = wire.QpType_RC

var chunked = harness.Needs(wire.FeatureContextChunks)

// A kind is a kind of object that has a context.
type kind = wire.DeviceObject_Kind

const (
	qps  = wire.DeviceObject_QP
	cqs  = wire.DeviceObject_CQ
	mrs  = wire.DeviceObject_MR
	srqs = wire.DeviceObject_SRQ
)

var allKinds = []kind{qps, cqs, mrs, srqs}

// A declarer declares a spec for each of some kinds. Its text has %s for the kind.
type declarer func(text string, body func(factory))

func forEach(lab *harness.Lab, labels Labels, kinds ...kind) declarer {
	return func(text string, body func(factory)) {
		GinkgoHelper()
		for _, k := range kinds {
			needs := map[kind]Labels{srqs: traffic.NeedsSRQ}[k]
			It(fmt.Sprintf(text, k), harness.ByDriver, labels, needs, func() { body(newFactory(lab, k)) })
		}
	}
}

// forEachUnused is for a spec that needs chunks which have not been announced. The driver
// keeps those of QPs, and a churn would soon have gone through all of a small table.
func forEachUnused(lab *harness.Lab) declarer {
	return func(text string, body func(factory)) {
		GinkgoHelper()
		forEach(lab, slices.Concat(chunked, harness.WithTables(4096)), qps)(text, body)
		forEach(lab, chunked, cqs, mrs, srqs)(text, body)
	}
}

// quietly is for a spec that runs with the faults paused from start to end.
func (d declarer) quietly(text string, body func(factory)) {
	GinkgoHelper()
	d(text, func(f factory) { f.Lab.Quietly(func() { body(f) }) })
}

// A factory makes objects of one kind, and tests them. All else that it needs exists
// from the start, but for a QP that comes and goes with each test of a CQ or an SRQ.
type factory struct {
	traffic.Host
	kind kind
	link *traffic.Link
	cq   wire.Handle
}

func newFactory(lab *harness.Lab, k kind) factory {
	host := traffic.Open(lab)
	host.Reserve(128 << 10)
	return factory{host, k, host.NewQP(host.PlainQP(rc)).Loop(), host.NewCQ(0)}
}

func (f factory) request() wire.Verb {
	switch f.kind {
	case qps:
		return f.QPRequest(rc, f.cq, 0)
	case cqs:
		return &wire.CreateCq{Context: f.Context, Entries: 4}
	case mrs:
		return &wire.RegMr{Pd: f.PD, Length: uint64(f.Lab.Device().GetPageBytes()), Access: harness.FullAccess}
	}
	return &wire.CreateSrq{Pd: f.PD, Attr: traffic.Attr(1)}
}

func (f factory) make(n int) []wire.Handle {
	return traffic.Times(n, func() wire.Handle { return f.Create(f.request()) })
}

// reveal has the device know of each object. It may first hear of a QP on the way to INIT.
func (f factory) reveal(objects ...wire.Handle) {
	for _, object := range objects {
		if f.kind == qps {
			f.MustAll(f.Lab.Path(rc).Connect(object, object)[0])
		}
	}
}

// work requires that the device can use each object.
func (f factory) work(objects ...wire.Handle) {
	for _, object := range objects {
		switch f.kind {
		case qps:
			qp := traffic.QP{RecvQueue: traffic.RecvQueue{Host: f.Host, Handle: object}, CQ: f.cq}
			qp.Loop().Works()
			qp.MoveTo(wire.QpState_RESET)
		case cqs:
			qp := f.NewQP(f.QPRequest(rc, object, 0))
			qp.Loop().Works()
			f.Must(qp.Handle, &wire.Destroy{})
		case mrs:
			f.link.Transfers(region{handle: object}.writeAt(f.link, 0))
		case srqs:
			f.link.Sender.MoveTo(wire.QpState_RESET)
			receiver := f.NewQP(f.QPRequest(rc, f.cq, object))
			f.Join(f.link.Sender, receiver, f.Lab.Path(rc)).Delivers(f.SRQ(object).Post(1)...)
			f.Must(receiver.Handle, &wire.Destroy{})
		}
	}
}

// severalChunks is more objects than one chunk holds on the known devices.
const severalChunks = 70

// counts are what a failed create must leave as it was.
type counts struct {
	Tracked int
	Pinned  int64
	// OnDevice and Chunks stay 0 where the device cannot be seen.
	OnDevice, Chunks int
}

// held is called with the faults paused.
func (f factory) held() counts {
	c := counts{Tracked: f.Lab.Tracked(strings.ToLower(f.kind.String())), Pinned: f.Pinned()}
	if f.Lab.HasSoftDevice() {
		state := f.Lab.SoftDevice().State()
		c.OnDevice = len(f.onDevice(state, false))
		for _, table := range state.GetTables() {
			if !table.GetRetains() {
				c.Chunks += len(table.GetChunks())
			}
		}
	}
	return c
}

// onDevice lists the objects of the factory's kind that are in use, or those that the driver keeps spare.
func (f factory) onDevice(state *wire.DeviceState, spare bool) []*wire.DeviceObject {
	return lists.Keep(state.GetObjects(), func(o *wire.DeviceObject) bool {
		return o.Kind == f.kind && o.Spare == spare
	})
}

// table returns the kind's table, and the chunks that have a live object.
func (f factory) table() (table *wire.ContextTable, occupied []uint32) {
	state := f.Lab.SoftDevice().State()
	i := slices.IndexFunc(state.GetTables(), func(t *wire.ContextTable) bool { return t.GetKind() == f.kind })
	if i < 0 {
		f.Lab.Skip("the device does not track this kind's context memory")
	}
	table = state.GetTables()[i]
	for _, object := range state.GetObjects() {
		if object.GetKind() == f.kind {
			occupied = append(occupied, object.GetNumber()/table.GetEntriesPerChunk())
		}
	}
	return table, slices.Compact(occupied)
}

// hasChunksInUse is table, and requires that the device has each chunk with a live object.
func (f factory) hasChunksInUse() (chunks, occupied []uint32) {
	table, occupied := f.table()
	f.Lab.Require("the chunks that the device has", table.GetChunks()).To(ContainElements(occupied))
	return table.GetChunks(), occupied
}

// commanded lists the objects or chunks of the factory's kind that commands of one action name during body.
func (f factory) commanded(action wire.Command_Action, body func()) (numbers []uint32) {
	for _, command := range f.Lab.SoftDevice().Commands(body) {
		if command.GetAction() == action && command.GetKind() == f.kind {
			numbers = append(numbers, command.GetNumber())
		}
	}
	return numbers
}

// limit returns the device's maximum for the kind. It skips the spec if that is too large to reach.
func (f factory) limit() int {
	const reachable = 1 << 13
	device := f.Lab.Device()
	limit := map[kind]uint32{qps: device.GetMaxQp(), cqs: device.GetMaxCq(), mrs: device.GetMaxMr(),
		srqs: device.GetMaxSrq()}[f.kind]
	if limit > reachable {
		f.Lab.Skip("the device's tables are too large to fill")
	}
	return int(limit)
}

// fill creates objects until one is refused, and returns them with that refusal.
// The faults must be paused, or they would run out too.
func (f factory) fill() (objects []wire.Handle, refusal *wire.Result) {
	const perBatch = 64
	// What newFactory has made counts too.
	own := map[kind]int{qps: 1, cqs: 2, mrs: 1}[f.kind]
	for limit := f.limit(); refusal == nil; {
		handles, results := make([]wire.Handle, perBatch), make([]*harness.Pending, perBatch)
		for i := range handles {
			handles[i] = f.NewHandle()
			results[i] = f.Queue(wire.On(handles[i], f.request()))
		}
		for i, pending := range results {
			if !pending.Result().Failed() {
				objects = append(objects, handles[i])
			} else if refusal == nil {
				refusal = pending.Result()
			}
		}
		f.Lab.Require("objects beyond the device's maximum", max(own+len(objects)-limit, 0)).To(BeZero())
	}
	return objects, refusal
}

// capacity counts the objects that can be created now, and destroys them again.
func (f factory) capacity() int {
	objects, _ := f.fill()
	f.Lab.Require("objects that can be created", len(objects)).To(BeNumerically(">", 0))
	f.Destroys(objects...)
	return len(objects)
}

// Package traffic gives the suites SRQs, links between QPs, and messages whose
// payloads are checked.
package traffic

import (
	"fmt"
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

// A Host is an endpoint on which both ends of each link live, unless a peer has one of them.
type Host struct {
	*harness.Endpoint
	Lab *harness.Lab
	// far has no endpoint until a link needs one on the other machine.
	far *Host
}

// Open opens an endpoint in the spec's process.
func Open(lab *harness.Lab) Host { return On(lab, lab.Open()) }

// On makes a host of an endpoint.
func On(lab *harness.Lab, endpoint *harness.Endpoint) Host { return Host{endpoint, lab, &Host{}} }

// WithNewPD returns a host on the same context, with a PD of its own.
func (h Host) WithNewPD() Host { return Host{h.Endpoint.WithNewPD(), h.Lab, h.far} }

// InPD returns a host on the same context, with this PD or parent domain.
func (h Host) InPD(pd wire.Handle) Host { return Host{h.Endpoint.InPD(pd), h.Lab, h.far} }

// Group returns the address of one of a few multicast groups.
func (h Host) Group(n uint32) *wire.Address { return ops.Group(h.Device(), n) }

// Requester returns the host for the sending end of a link.
func (h Host) Requester() Host { return h.in(h.Lab.Requester()) }

// Responder returns the host for the receiving end.
func (h Host) Responder() Host { return h.in(h.Lab.Responder()) }

// in keeps both ends of a helper's links in that helper.
func (h Host) in(process *harness.Process) Host {
	if own := h.Lab.Process(); process == own || h.Process != own {
		return h
	}
	if h.far.Endpoint == nil {
		*h.far = Host{process.Open(), h.Lab, h.far}
	}
	return *h.far
}

// QueueDepth is the usual size of a send queue, and half that of each CQ.
const QueueDepth = 64

// NewCQ makes a CQ on a completion vector.
func (h Host) NewCQ(vector uint32) wire.Handle {
	return h.Create(&wire.CreateCq{Context: h.Context, Entries: 2 * QueueDepth, Vector: vector})
}

// TryCreate makes an object, and leaves the outcome to the spec.
func (h Host) TryCreate(verb wire.Verb) *wire.Result { return h.Try(h.NewHandle(), verb) }

// ObjectsLeft is a shortage in which the rdma cgroup grants so many more objects.
func ObjectsLeft(n uint32) *wire.Shortage {
	return &wire.Shortage{Of: &wire.Shortage_Objects{Objects: n}}
}

// Busy requires that the kernel's RDMA core refuses to destroy an object.
func (h Host) Busy(call string, object wire.Handle) {
	h.RefusedWith(wire.Errno_EBUSY.Enum(), call, h.Try(object, &wire.Destroy{}))
}

// Refused requires that a call failed and said why.
func (h Host) Refused(call string, result *wire.Result) { h.RefusedWith(nil, call, result) }

// RefusedWith is [Host.Refused], with the errno, unless nil, as a vendor check. That is for one which
// the profile states, comes from the kernel's RDMA core, or belongs to a vendor's own feature.
func (h Host) RefusedWith(errno *wire.Errno, call string, result *wire.Result) {
	h.refused(h.Lab.Require, errno, call, result)
}

// RefusedAsStated is for a refusal that only the profile promises. The errno, unless nil, comes from
// [harness.Stated], before the call is made.
func (h Host) RefusedAsStated(errno *wire.Errno, call string, result *wire.Result) {
	h.refused(h.Lab.Vendor, errno, call, result)
}

func (h Host) refused(check func(string, any) harness.Check, errno *wire.Errno, call string, result *wire.Result) {
	outcome := "refused"
	if !result.Failed() {
		outcome = "accepted"
	} else if result.Cause() == wire.Errno_OK {
		outcome = "refused with no error set"
	}
	if check(call, outcome).To(Equal("refused")) && errno != nil {
		h.Lab.Vendor(call+": errno", result.Cause()).To(Equal(*errno))
	}
}

// OnlyIfStated is [harness.Stated] for a flag of the profile.
func OnlyIfStated(lab *harness.Lab, flag bool) {
	if !flag {
		harness.Stated[bool](lab, nil)
	}
}

// Accepted requires that a call succeeded, and returns whether it did.
func (h Host) Accepted(call string, result *wire.Result) bool {
	outcome := "accepted"
	if result.Failed() {
		outcome = result.Cause().String()
	}
	return h.Lab.Require(call, outcome).To(Equal("accepted"))
}

// BadRequest says which request of a chain bad_wr names.
func BadRequest(result *wire.Result) string {
	if result.BadWr == nil {
		return "not set"
	}
	return fmt.Sprint("request ", result.GetBadWr())
}

// OnDevice returns the device's view of a live object. It skips the spec unless the
// device is built on the software NIC.
func (h Host) OnDevice(kind wire.DeviceObject_Kind, number uint32) *wire.DeviceObject {
	objects := h.Lab.SoftDevice().State().GetObjects()
	i := slices.IndexFunc(objects, func(o *wire.DeviceObject) bool {
		return o.GetKind() == kind && o.GetNumber() == number
	})
	if !h.Lab.Require("the device knows the object", i >= 0).To(BeTrue()) {
		return nil
	}
	return objects[i]
}

// Destroys requires that the objects can be destroyed now, in this order.
func (h Host) Destroys(objects ...wire.Handle) {
	var last *harness.Pending
	for _, object := range objects {
		last = h.Must(object, &wire.Destroy{})
	}
	last.Result()
}

// Differences queues a comparison of buffers with the pattern of a seed, and
// returns a function that gives the number of bytes that differ.
func (h Host) Differences(seed uint64, buffers ...*wire.Span) func() uint64 {
	comparison := h.Must(0, &wire.Compare{Spans: buffers, Seed: seed})
	return func() uint64 { return comparison.Result().GetComparison().GetDifferingBytes() }
}

// Contains requires that buffers hold the pattern of a seed, which for 0 is all zeros.
func (h Host) Contains(check string, seed uint64, buffers ...*wire.Span) {
	h.Lab.Require(check, h.Differences(seed, buffers...)()).To(BeZero())
}

// Finish requires that a task ends, and returns its results.
func (h Host) Finish(task wire.Handle) []*wire.Result {
	outcome := h.Await(task, h.Lab.Patience())
	h.Lab.Require("the calls on another thread return", outcome.GetDone()).To(BeTrue())
	return outcome.GetResults()
}

// The labels of specs that need a feature.
var (
	NeedsSRQ     = harness.Needs(wire.FeatureSRQ)
	NeedsXRC     = harness.Needs(wire.FeatureXRC)
	NeedsAtomics = harness.Needs(wire.FeatureAtomics)
	// NeedsLibrary is for what libibverbs or uverbs decides, and nothing does for the kernel's own consumers.
	NeedsLibrary = harness.Needs(wire.FeatureLibibverbs)
)

// Times calls a function n times, and returns the results.
func Times[T any](n int, next func() T) []T {
	return lists.Map(make([]T, n), func(T) T { return next() })
}

// Fresh returns a value that is made anew before each of a rule's specs.
func Fresh[T any](lab *harness.Lab, open func(*harness.Lab) T) *T {
	fresh := new(T)
	BeforeEach(func() { *fresh = open(lab) })
	return fresh
}

// OverEach declares a spec once for RC and once for UD.
func OverEach(text string, labels Labels, body func(wire.QpType)) {
	GinkgoHelper()
	for _, transport := range []wire.QpType{wire.QpType_RC, wire.QpType_UD} {
		It(text+", over "+transport.String(), labels, func() { body(transport) })
	}
}

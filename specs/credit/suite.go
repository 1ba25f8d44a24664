// Package credit says how end-to-end credits must behave, when they count messages
// and when they count packets.
package credit

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the CREDIT rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "credit",
		Summary: "End-to-end credits on a device that has the packet-based mode. CREDIT-1 to 8 judge the driver, and " +
			"9 to 13 the device through verbs. CREDIT-14 to 20 read a packet trace, which only the software NIC " +
			"gives. The wire form of packet credits is not public, so 18 to 20 are our own reading.",
		BothAPIs: true,
		// CREDIT-1 must also judge a driver that hides the feature.
		Rules: rules.AllNeed(wire.FeaturePacketCredits, "CREDIT-1"),
	}
}

const (
	rc = wire.QpType_RC

	rdmavt      = "InfiniBand Architecture 9.7.7.2, as the kernel's rdmavt has it"
	coverLetter = "the cover letter of the kernel patches, November 2018"
	transport   = "the transport"
	ourReading  = "assumed: nothing public describes it"
)

// A mode is how a QP counts credits.
type mode string

const (
	byMessage mode = "message"
	byPacket  mode = "packet"
)

// inEachMode declares a spec once for each mode.
func inEachMode(text string, body func(mode)) {
	GinkgoHelper()
	for _, m := range []mode{byMessage, byPacket} {
		It(fmt.Sprintf("%s, in %s mode", text, m), harness.ByDevice, func() { body(m) })
	}
}

var needsMode, capabilityOff = harness.Needs(wire.FeaturePacketCredits), harness.Without(wire.FeaturePacketCredits)

// A host makes QPs in either mode.
type host struct{ traffic.Host }

func open(lab *harness.Lab) host { return host{traffic.Open(lab)} }

// request asks for an RC QP with an RQ and a CQ of its own.
func (h host) request(m mode) *wire.CreateQp {
	create := h.DeepQP()
	create.PacketCredits = m == byPacket
	return create
}

// flagged is request with another of the vendor's flags.
func (h host) flagged(m mode, flag wire.CreateQp_OtherFlag) *wire.CreateQp {
	create := h.request(m)
	create.OtherFlag = flag
	return create
}

func (h host) qp(m mode) traffic.QP { return h.NewQP(h.request(m)) }

func (h host) link(m mode) *traffic.Link { return h.linkOver(h.Lab.Path(rc), m) }

func (h host) linkOver(path harness.Path, m mode) *traffic.Link {
	to := host{h.Responder()}
	to.Need(wire.FeaturePacketCredits)
	return h.Join(h.qp(m), to.qp(m), path)
}

// linkTo connects a sender to a receiver on an SRQ.
func (h host) linkTo(srq *traffic.SRQ, m mode) *traffic.Link {
	create := h.request(m)
	create.Srq = srq.Handle
	return h.Join(h.qp(m), h.NewQP(create), h.Lab.Path(rc))
}

const toldMode = "the mode that the device was told"

// told requires that the device was told this mode.
func (h host) told(m mode, qp traffic.QP) { h.Lab.Require(toldMode, h.modeOf(qp)).To(Equal(m)) }

// modeOf returns the mode that the device was told.
func (h host) modeOf(qp traffic.QP) mode {
	if h.OnDevice(wire.DeviceObject_QP, qp.Number()).GetPacketCredits() {
		return byPacket
	}
	return byMessage
}

// nearWrap returns a path whose PSN wraps after so many packets.
func nearWrap(lab *harness.Lab, packets uint32) harness.Path {
	path := lab.Path(rc)
	path.PSN = ops.PSNs - packets
	return path
}

// impatient returns a path that retries after 4 ms. Only the software NIC is sure to answer in that time.
func impatient(lab *harness.Lab) harness.Path {
	lab.SoftDevice()
	path := lab.Path(rc)
	path.AckTimeout = 10
	return path
}

// packets returns the length of a message of so many full packets.
func packets(lab *harness.Lab, n uint32) uint32 { return n * lab.Device().GetMtu() }

const (
	send         = wire.Opcode_SEND
	write        = wire.Opcode_RDMA_WRITE
	writeWithImm = wire.Opcode_RDMA_WRITE_WITH_IMM
	read         = wire.Opcode_RDMA_READ
)

var dataOpcodes = []wire.Opcode{send, write, writeWithImm, read}

// oneOfEach makes a request of each of those opcodes, of so many full packets.
func oneOfEach(link *traffic.Link, n uint32) []traffic.Message {
	return link.Requests(packets(link.Lab, n), dataOpcodes...)
}

// longWrite makes a write of so many full packets.
func longWrite(link *traffic.Link, n uint32) traffic.Message {
	return link.Request(write, packets(link.Lab, n))
}

// stall sends messages for which there is no receive, and requires that none completes.
func stall(link *traffic.Link, messages ...traffic.Message) []traffic.Message {
	link.Send(messages...)
	link.Sender.CompletesNothing("completions of a stalled QP")
	return messages
}

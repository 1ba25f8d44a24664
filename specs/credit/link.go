package credit

import (
	"fmt"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/specs/internal/traffic"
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

// A host makes QPs in either mode.
type host struct{ traffic.Host }

func open(lab *harness.Lab) host { return host{traffic.Open(lab)} }

// request asks for an RC QP with an RQ and a CQ of its own.
func (h host) request(m mode) *wire.CreateQp {
	create := h.QPRequest(rc, h.NewCQ(0), 0)
	create.Cap.MaxRecvWr, create.PacketCredits = traffic.QueueDepth, m == byPacket
	return create
}

func (h host) link(m mode) *traffic.Link { return h.linkOver(h.Lab.Path(rc), m) }

func (h host) linkOver(path harness.Path, m mode) *traffic.Link {
	to := host{h.Responder()}
	to.Need(wire.FeaturePacketCredits)
	return h.Join(h.NewQP(h.request(m)), to.NewQP(to.request(m)), path)
}

// linkTo connects a sender to a receiver on an SRQ.
func (h host) linkTo(srq *traffic.SRQ, m mode) *traffic.Link {
	create := h.request(m)
	create.Srq = srq.Handle
	return h.Join(h.NewQP(h.request(m)), h.NewQP(create), h.Lab.Path(rc))
}

// modeOf returns the mode that the device was told.
func (h host) modeOf(qp traffic.QP) mode {
	GinkgoHelper()
	if h.OnDevice(wire.DeviceObject_QP, qp.Number()).GetPacketCredits() {
		return byPacket
	}
	return byMessage
}

const psnSpace = 1 << 24

// nearWrap returns a path whose PSN wraps after so many packets.
func nearWrap(lab *harness.Lab, packets uint32) harness.Path {
	path := lab.Path(rc)
	path.PSN = psnSpace - packets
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

var dataOpcodes = []wire.Opcode{wire.Opcode_SEND, wire.Opcode_RDMA_WRITE, wire.Opcode_RDMA_WRITE_WITH_IMM,
	wire.Opcode_RDMA_READ}

// oneOfEach makes a send, a write, a write with immediate and a read.
func oneOfEach(link *traffic.Link, length uint32) (messages []traffic.Message) {
	for _, opcode := range dataOpcodes {
		messages = append(messages, link.Request(opcode, length))
	}
	return messages
}

// stall sends messages for which there is no receive, and requires that none completes.
func stall(link *traffic.Link, messages ...traffic.Message) []traffic.Message {
	GinkgoHelper()
	link.Send(messages...)
	link.Lab.Require("completions of a stalled QP", traffic.Statuses(link.Sender.Drain())).To(BeEmpty())
	return messages
}

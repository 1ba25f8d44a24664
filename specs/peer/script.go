package peer

import (
	"fmt"
	"slices"
	"strings"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const (
	// peerQP is the number of the peer's own QP.
	peerQP = 0x123
	mtu    = 256
	// never is an ACK timeout of 17 s, so that the driver repeats nothing while a spec takes its turn.
	never       = 22
	regionBytes = 16 * mtu
)

// The causes of a NAK.
const sequenceError, invalidRequest, accessError, operationalError = 0, 1, 2, 3

// A script is a connection between one of the driver's QPs and the peer. It counts PSNs from the first.
type script struct {
	traffic.Host
	peer *harness.Peer
	qp   traffic.QP
	path harness.Path
	// region is the driver's, for the peer to name by address and key.
	region  *wire.Span
	address uint64
	key     uint32
}

// A setting changes the path, or one of the three modifies.
type setting func(init, rtr, rts *wire.ModifyQp)

func open(lab *harness.Lab) *script {
	s := &script{peer: lab.ScriptedPeer(), Host: traffic.Open(lab)}
	s.region = &wire.Span{Mr: s.NewHandle(), Length: regionBytes}
	made := s.Must(s.region.GetMr(), &wire.RegMr{Pd: s.PD, Length: regionBytes,
		Access: s.Device().WidestAccess()}).Result()
	s.address, s.key = made.GetAddress(), made.GetKey()
	return s
}

// connect gives the script a new RC QP.
func (s *script) connect(settings ...setting) *script {
	return s.join(s.NewShaped(traffic.RC), traffic.RC, settings...)
}

func (s *script) join(qp traffic.QP, transport wire.QpType, settings ...setting) *script {
	s.MustAll(s.steps(qp, transport, settings...)...)
	return s
}

// steps gives the script a QP in RESET, and returns the modifies that connect that.
func (s *script) steps(qp traffic.QP, transport wire.QpType, settings ...setting) []*wire.Op {
	s.qp, s.path = qp, s.Lab.Path(transport)
	s.path.Address, s.path.MTU, s.path.AckTimeout, s.path.Reads = s.peer.Address(), mtu, never, 2
	if s.Lab.Rand().IntN(2) == 0 {
		s.path.PSN = ops.PSNs - 2
	}
	steps := s.path.Connect(qp.Handle, 0)
	if rtr := steps[1].GetModifyQp(); rtr.GetPeer() != nil {
		rtr.Peer = &wire.QpRef{By: &wire.QpRef_Number{Number: peerQP}}
	}
	for _, change := range settings {
		change(steps[0].GetModifyQp(), steps[1].GetModifyQp(), steps[2].GetModifyQp())
	}
	return steps
}

func (s *script) payload(length int) []byte {
	data := make([]byte, length)
	for i := range data {
		data[i] = byte(1 + s.Lab.Rand().IntN(255))
	}
	return data
}

// packet is one for the driver's QP, with so many bytes.
func (s *script) packet(opcode wire.Packet_Opcode, count, length int) *wire.Packet {
	return &wire.Packet{Opcode: opcode, DestinationQp: s.qp.Number(), Psn: (s.path.PSN + uint32(count)) % ops.PSNs,
		Payload: s.payload(length), Unreliable: s.path.Type == traffic.UC}
}

// remote names so many bytes of the region, from an offset.
func (s *script) remote(p *wire.Packet, offset, length int) *wire.Packet {
	p.Address, p.Key, p.Length = s.address+uint64(offset), s.key, uint32(length)
	return p
}

func (s *script) write(count, offset int) *wire.Packet {
	const length = 8
	return s.remote(s.packet(wire.Packet_WRITE_ONLY, count, length), offset, length)
}

func (s *script) read(count, offset, length int) *wire.Packet {
	return s.remote(s.packet(wire.Packet_READ_REQUEST, count, 0), offset, length)
}

func (s *script) add(count, offset int) *wire.Packet {
	p := s.remote(s.packet(wire.Packet_FETCH_ADD, count, 0), offset, 0)
	p.SwapOrAdd = 1
	return p
}

// answer is a response of the peer's that sets no limit on sends.
func (s *script) answer(opcode wire.Packet_Opcode, count, length int) *wire.Packet {
	p := s.packet(opcode, count, length)
	p.Code = wire.NoCreditLimit
	return p
}

func (s *script) ack(count int) *wire.Packet { return s.answer(wire.Packet_ACKNOWLEDGE, count, 0) }

func (s *script) nak(count int, answer wire.Packet_Answer, code uint32) *wire.Packet {
	p := s.ack(count)
	p.Answer, p.Code = answer, code
	return p
}

// describe gives what a check compares of a packet, in words that are the same from run to run.
func (s *script) describe(a harness.Arrival) string {
	name := a.GetOpcode().String()
	switch {
	case a.GetDestinationQp() != peerQP:
		name = "a packet for another QP"
	case a.HasAnswer() && a.GetAnswer() == wire.Packet_NAK:
		name = fmt.Sprint("NAK ", a.GetCode(), " of")
	case a.HasAnswer() && a.GetAnswer() == wire.Packet_RNR_NAK:
		name = "RNR NAK of"
	case a.GetOpcode() == wire.Packet_ACKNOWLEDGE:
		name = "ACK"
	}
	return fmt.Sprint(name, " ", s.count(a))
}

func (s *script) count(a harness.Arrival) int { return int(int32((a.GetPsn()-s.path.PSN)<<8) >> 8) }

// gets requires these packets next, as describe has them. It returns nil if a known fault has sent others.
func (s *script) gets(check string, due ...string) []harness.Arrival {
	came := s.peer.Receive(len(due), s.Lab.PatienceFor(check, ""))
	if !s.Lab.Require(check, s.list(came)).To(Equal(strings.Join(due, ", "))) {
		return nil
	}
	return came
}

func (s *script) list(arrivals []harness.Arrival) string {
	return strings.Join(lists.Map(arrivals, s.describe), ", ")
}

// rest returns whatever comes in a quiet moment.
func (s *script) rest() []harness.Arrival { return s.peer.Receive(1<<10, s.Lab.Quiet()) }

func (s *script) getsNothing(check string) { s.Lab.Require(check, s.list(s.rest())).To(BeEmpty()) }

func (s *script) bytesOf(span *wire.Span) []byte {
	return s.Must(0, &wire.Read{Span: span}).Result().GetData()
}

// holds requires that memory has these bytes, and zeros after them.
func (s *script) holds(check string, span *wire.Span, parts ...[]byte) {
	due := make([]byte, span.GetLength())
	copy(due, slices.Concat(parts...))
	s.Lab.Require(check, slices.Equal(s.bytesOf(span), due)).To(BeTrue())
}

func payloads(arrivals []harness.Arrival) []byte {
	return slices.Concat(lists.Map(arrivals, func(a harness.Arrival) []byte { return a.GetPayload() })...)
}

// post has the driver send a request, whose memory at the peer is made up.
func (s *script) post(opcode wire.Opcode, length uint32) traffic.Message {
	m := s.qp.To(s.qp).Message(length)
	if m.Opcode = opcode; ops.OpcodeOf(opcode).Remote() {
		m.Foreign = &wire.ForeignMemory{Address: foreignAddress, Key: foreignKey}
	}
	if ops.OpcodeOf(opcode).Fetches() {
		s.Must(0, &wire.Fill{Span: m.Gather[0]})
	}
	s.Must(s.qp.Handle, traffic.Chain(m))
	return m
}

const foreignAddress, foreignKey = 0x7000_0000_1000, 0x4242

func (s *script) ends(check string, due ...wire.Status) {
	s.Lab.Require(check, traffic.Statuses(s.qp.Completions(len(due)))).To(Equal(due))
}

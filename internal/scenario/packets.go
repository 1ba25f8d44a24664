package scenario

import (
	"encoding/binary"
	"slices"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// OverBadLink links two QPs, any of whose packets may be lost, repeated or late while body runs. It says how many were.
func OverBadLink(h traffic.Host, newQP func() traffic.QP, body func(*traffic.Link)) uint64 {
	// The software NIC's timers keep time with its packets. A guest's do not, and get 268 ms.
	const quick, slow, smallestMTU = 10, 16, 256
	lab, path := h.Lab, h.Lab.Path(traffic.RC)
	if path.AckTimeout, path.MTU = slow, smallestMTU; lab.HasSoftDevice() {
		path.AckTimeout = quick
	}
	path.Reads = min(4, h.Device().GetLimits().GetMaxQpRdAtom(), h.Device().GetLimits().GetMaxQpInitRdAtom())
	sender, receiver := newQP(), newQP()
	// A software driver decides as it connects whether its packets take the wire.
	lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_PACKET_NOISE,
		HarshQps: []uint32{sender.Number(), receiver.Number()}})
	link := h.Join(sender, receiver, path)
	body(link)
	link.CompletesNothing("completions beyond one for each request")
	link.Close()
	return lab.Recover(wire.Disruption_PACKET_NOISE)
}

// Streams requires that messages of one packet and of several, with these opcodes, arrive once and in order.
func Streams(link *traffic.Link, opcodes ...wire.Opcode) {
	const count, mostPackets = 24, 5
	random := link.Lab.Rand()
	// In a chain a later packet shows what is lost. After a lone request only a timer does.
	chain := []int{1, 6}[random.IntN(2)]
	check := "messages over a bad link"
	if slices.Contains(opcodes, traffic.Read) {
		check = "reads among " + check
	}
	link.CarryAll(check, chain, traffic.Times(count, func() traffic.Message {
		return link.Request(opcodes[random.IntN(len(opcodes))], 1+random.Uint32N(mostPackets*link.Path.MTU))
	})...)
}

// Counts requires that atomics which each add 1 find the numbers from 0 on.
func Counts(link *traffic.Link) {
	const count, size = 32, 8
	counter, found := link.Receiver.Buffer(size), link.Sender.Buffer(count*size)
	adds, due := make([]traffic.Message, count), make([]uint64, count)
	for i := range adds {
		into := &wire.Span{Mr: found.GetMr(), Offset: found.GetOffset() + uint64(i*size), Length: size}
		adds[i], due[i] = traffic.Message{SendRequest: &wire.SendRequest{Id: uint64(i), Opcode: traffic.Add,
			Gather: []*wire.Span{into}, Remote: counter, CompareOrAdd: 1, Signaled: true}}, uint64(i)
	}
	link.Send(adds...)
	link.Ended(adds, link.Sender.Poll(count, 2*link.Lab.Patience())(), wire.Status_SUCCESS)
	originals := make([]uint64, count)
	_, err := binary.Decode(link.Must(0, &wire.Read{Span: found}).Result().GetData(), binary.NativeEndian, originals)
	link.Lab.Require("each atomic takes effect once", err == nil && slices.Equal(originals, due)).To(BeTrue())
}

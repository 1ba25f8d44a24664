package credit

import (
	"cmp"
	"math"
	"slices"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// creditTable gives the count for each credit code but the last.
var creditTable = []int{
	0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768,
	1024, 1536, 2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768,
}

const noLimitCode = 31

func creditsOf(ack *wire.Packet) int {
	if ack.GetCode() == noLimitCode {
		return math.MaxInt32
	}
	return creditTable[ack.GetCode()]
}

// A trace is the packets of one link, in the order in which they were sent.
type trace struct{ requests, responses []*wire.Flight }

// record returns what a link sends during body. Its QPs may have earlier ones' numbers, or connections.
func record(link *traffic.Link, body func()) (t trace) {
	device, qps := link.Lab.SoftDevice(), []uint32{link.Sender.Number(), link.Receiver.Number()}
	earlier := len(device.Packets(qps...))
	body()
	for _, flight := range device.Packets(qps...)[earlier:] {
		if flight.GetPacket().IsResponse() {
			t.responses = append(t.responses, flight)
		} else {
			t.requests = append(t.requests, flight)
		}
	}
	return t
}

func (t trace) acks() []*wire.Packet {
	return lists.Keep(lists.Map(t.responses, (*wire.Flight).GetPacket), (*wire.Packet).IsACK)
}

// freshACK has the link carry a write, and returns its ACK. Receives that were posted are then known to the sender.
func freshACK(link *traffic.Link) *wire.Packet {
	acks := record(link, link.Works).acks()
	link.Lab.Require("ACKs of a write", len(acks)).To(BeNumerically(">", 0))
	return acks[len(acks)-1]
}

// lateness is far longer than a burst takes, and shorter than any timeout.
const lateness = time.Millisecond

// impair replaces a run of a QP's packets with copies, each of which arrives that much late. With none, they are lost.
func impair(qp traffic.QP, after, count uint32, copies ...time.Duration) *wire.Mishap {
	lateNs := lists.Map(copies, time.Duration.Nanoseconds)
	return &wire.Mishap{SourceQp: qp.Number(), After: after, More: count - 1, LateNs: lateNs}
}

// everyPacket is a count that no spec reaches.
const everyPacket = math.MaxUint32

// impaired runs body with impairments on the link, and then lets all late packets arrive.
func impaired(link *traffic.Link, body func(), impairments ...*wire.Mishap) {
	device := link.Lab.SoftDevice()
	device.Impair(&wire.Impairment{Mishaps: impairments})
	body()
	link.Sleep(4 * lateness)
	device.Impair(&wire.Impairment{})
}

// burst has the link exchange messages while its answers are late, and counts the
// packets that went before the first answer came: those that its credits allowed.
// It posts the receives that the messages still need, which the sender cannot yet know of.
func burst(link *traffic.Link, posted []*wire.RecvRequest, messages ...traffic.Message) int {
	receives := slices.Concat(posted, link.Receiver.PostThese(link.ReceivesFor(messages)[len(posted):]...))
	return unanswered(link, func() { link.Exchanged(link.Send(messages...), receives) })
}

func unanswered(link *traffic.Link, exchange func()) int {
	t := record(link, func() { impaired(link, exchange, impair(link.Receiver, 0, everyPacket, lateness)) })
	answered := t.responses[0].GetArrivalsNs()[0]
	return len(lists.Keep(t.requests, func(request *wire.Flight) bool { return request.GetSentNs() < answered }))
}

// excess returns by how many packets the requester ever ran ahead of the grants that
// had reached it. The trace must start with the connection, which allows one packet.
func (t trace) excess(path harness.Path) (most int) {
	position := func(packet *wire.Packet) int { return int((packet.GetPsn() - path.PSN) % ops.PSNs) }
	type grant struct {
		arrival int64
		limit   int
	}
	var grants []grant
	for _, flight := range t.responses {
		if flight.GetPacket().IsACK() && len(flight.GetArrivalsNs()) > 0 {
			grants = append(grants, grant{slices.Min(flight.GetArrivalsNs()),
				position(flight.GetPacket()) + 1 + creditsOf(flight.GetPacket())})
		}
	}
	slices.SortFunc(grants, func(a, b grant) int { return cmp.Compare(a.arrival, b.arrival) })

	limit := 1
	for _, request := range t.requests {
		for ; len(grants) > 0 && grants[0].arrival <= request.GetSentNs(); grants = grants[1:] {
			limit = max(limit, grants[0].limit)
		}
		// A read stands for the packets of its response.
		span := 1
		if packet := request.GetPacket(); packet.GetOpcode() == wire.Packet_READ_REQUEST {
			span = max(int((packet.GetLength()+path.MTU-1)/path.MTU), 1)
		}
		most = max(most, position(request.GetPacket())+span-limit)
	}
	return most
}

package softdevice

import (
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	logRecords = 1 << 18
	// logPayloadBytes is apart from that, since a stalled QP repeats tens of MiB in a real second.
	logPayloadBytes = 8 << 20
)

// A log keeps its newest records.
type log[T any] struct {
	records   []T
	forgotten uint64
}

func (l *log[T]) add(record T) {
	l.records = append(l.records, record)
	if len(l.records) > logRecords {
		clear(l.records[:1])
		l.records = l.records[1:]
		l.forgotten++
	}
}

// A flightLog keeps the payloads of its newest packets only.
type flightLog struct {
	log[*wire.Flight]
	whole        []*wire.Flight
	payloadBytes int
}

func (l *flightLog) add(flight *wire.Flight) {
	l.log.add(flight)
	if flight.GetPayloadBytes() == 0 {
		return
	}
	l.whole, l.payloadBytes = append(l.whole, flight), l.payloadBytes+int(flight.GetPayloadBytes())
	for ; l.payloadBytes > logPayloadBytes || len(l.whole) > logRecords; l.whole = l.whole[1:] {
		oldest := l.whole[0]
		oldest.Packet, l.payloadBytes = headerOf(oldest.GetPacket()), l.payloadBytes-int(oldest.GetPayloadBytes())
	}
}

// headerOf copies all but the payload. The packet keeps that, since it may still be on its way.
func headerOf(packet *wire.Packet) *wire.Packet {
	payload := packet.GetPayload()
	packet.Payload = nil
	header := proto.CloneOf(packet)
	packet.Payload = payload
	return header
}

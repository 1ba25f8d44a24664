package softdevice

import "github.com/rdmacheck/rdmacheck/harness/wire"

const (
	// logBytes bounds each log: 32 MiB of traffic, or a quarter of a million commands.
	logBytes = 32 << 20
	// recordBytes is what a command, or a packet without its payload, counts for.
	recordBytes = 128
)

func weightOf(flight *wire.Flight) int { return recordBytes + int(flight.GetPayloadBytes()) }

// A log keeps its newest records.
type log[T any] struct {
	records   []T
	weights   []int
	bytes     int
	forgotten uint64
}

func (l *log[T]) add(record T, weight int) {
	l.records, l.weights, l.bytes = append(l.records, record), append(l.weights, weight), l.bytes+weight
	for l.bytes > logBytes {
		clear(l.records[:1])
		l.records, l.weights, l.bytes = l.records[1:], l.weights[1:], l.bytes-l.weights[0]
		l.forgotten++
	}
}

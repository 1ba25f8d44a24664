package noise_test

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops/noise"
)

const harshQP, otherQP = 5, 6

// fates counts what becomes of a packet that is sent again and again.
func fates(d *wire.Disruption, packet *wire.Packet) map[string]int {
	source, counts := noise.New(d, time.Millisecond), map[string]int{}
	for range 1000 {
		switch fate := source.Fate(packet); {
		case len(fate) == 0:
			counts["lost"]++
		case len(fate) > 1:
			counts["doubled"]++
		case fate[0] > 0:
			counts["late"]++
		}
	}
	return counts
}

func TestOnlyAHarshQPLosesWhatATimerHasToFind(t *testing.T) {
	g, d := NewWithT(t), &wire.Disruption{Seed: 1, HarshQps: []uint32{harshQP}}
	to := func(qp uint32, opcode wire.Packet_Opcode) map[string]int {
		return fates(d, &wire.Packet{DestinationQp: qp, Opcode: opcode})
	}
	g.Expect(to(harshQP, wire.Packet_SEND_LAST)).
		To(And(HaveKeyWithValue("lost", noise.MostLosses), HaveKey("late"), HaveKey("doubled")))
	g.Expect(to(otherQP, wire.Packet_SEND_MIDDLE)).To(And(HaveKey("lost"), HaveKey("late"), HaveKey("doubled")))
	g.Expect(to(otherQP, wire.Packet_SEND_LAST)).To(And(HaveLen(1), HaveKey("doubled")))
	g.Expect(to(otherQP, wire.Packet_READ_REQUEST)).To(BeEmpty())
}

func TestWhatNothingRepairsIsLeftAlone(t *testing.T) {
	NewWithT(t).Expect(fates(&wire.Disruption{Seed: 1, HarshQps: []uint32{harshQP}},
		&wire.Packet{DestinationQp: harshQP, Opcode: wire.Packet_SEND_FIRST, Unreliable: true})).To(BeEmpty())
}

func TestNothingMoreHappensUntilAMissedPacketHasComeAgain(t *testing.T) {
	g, source := NewWithT(t), noise.New(&wire.Disruption{Seed: 1}, time.Millisecond)
	send := func(psn uint32) []time.Duration {
		return source.Fate(&wire.Packet{DestinationQp: otherQP, Opcode: wire.Packet_SEND_MIDDLE, Psn: psn})
	}
	const missed = 7
	for isLost := false; !isLost; {
		isLost = len(send(missed)) == 0
	}
	strikes := source.Strikes
	for i := range uint32(200) {
		g.Expect(send(missed + 1 + i)).To(Equal([]time.Duration{0}))
	}
	g.Expect(source.Strikes).To(Equal(strikes))
}

// Package noise decides what a bad link does to each packet, for the software NIC and for a software driver's wire.
package noise

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Source follows the packets of one link. It leaves all but those of RC alone, since nothing else repairs a loss.
type Source struct {
	// Strikes counts the packets that it has not left alone.
	Strikes uint64

	random  *rand.Rand
	harsh   []uint32
	calm    bool
	longest time.Duration
	// missed has, by its destination, the PSN of a request that was lost or is late. A responder asks for that only
	// once, so no more may happen until it has come again.
	missed map[uint32]uint32
	// losses counts those of each harsh QP, which are kept below any retry count that a spec should use.
	losses map[uint32]int
}

// MostLosses bounds those that only a timer may notice, for each QP of [wire.Disruption.HarshQps].
const MostLosses = 3

// New returns a source that delays no packet by more than longest.
func New(d *wire.Disruption, longest time.Duration) *Source {
	return &Source{random: rand.New(rand.NewPCG(d.GetSeed(), 0)), harsh: d.GetHarshQps(), longest: longest,
		calm: d.GetCalm(), missed: map[uint32]uint32{}, losses: map[uint32]int{}}
}

// Fate gives how late each copy of a packet arrives. With none, it is lost.
func (s *Source) Fate(p *wire.Packet) []time.Duration {
	const odds = 6
	to, kind, fate := p.GetDestinationQp(), p.Kind(), []time.Duration{0}
	late := 1 + time.Duration(s.random.Int64N(int64(s.longest)))
	psn, waiting := s.missed[to]
	switch harsh, draw := slices.Contains(s.harsh, to), s.random.IntN(3*odds); {
	case s.calm, kind.Datagram, p.GetUnreliable():
	case waiting && !harsh:
		// Until then, the late one counts as missing too.
		if !kind.Response && psn == p.GetPsn() {
			delete(s.missed, to)
		}
	case draw == 0 && harsh && s.losses[to] < MostLosses:
		s.losses[to]++
		fate = nil
	case draw == 1 && harsh:
		fate = []time.Duration{late}
	case draw == 2 && harsh:
		fate = []time.Duration{0, late}
	case harsh:
	// A message's later packets show that this one is missing.
	case draw == 0 && !kind.Response && !kind.Last:
		s.missed[to], fate = p.GetPsn(), nil
	case draw == 1 && !kind.Response && !kind.Last:
		s.missed[to], fate = p.GetPsn(), []time.Duration{late}
	// A read that is repeated fetches again, perhaps when its memory has gone.
	case draw < odds && (kind.Send || kind.Write || kind.Atomic || p.IsACK()):
		fate = []time.Duration{0, 0}
	}
	if len(fate) != 1 || fate[0] != 0 {
		s.Strikes++
	}
	return fate
}

// Package nonsense spoils queues whose format it does not know.
package nonsense

import (
	"math/bits"
	"math/rand/v2"
)

// Write changes up to so many words, and says how many it did. A request that is all but valid gets furthest, so it
// keeps near the words that are in use, and prefers values at the edges of a count or an index.
func Write(random *rand.Rand, rings [][]uint32, words int) (changed int) {
	// A ring starts with its indices, if it has any, and a request ends with fields that are still 0.
	const head, reach = 80, 24
	if len(rings) == 0 {
		return 0
	}
	used := make([][]int, len(rings))
	for i, ring := range rings {
		used[i] = inUse(ring)
	}
	for range words {
		i := random.IntN(len(rings))
		ring, at := rings[i], random.IntN(head)
		if len(used[i]) > 0 && random.IntN(8) > 0 {
			at = used[i][random.IntN(len(used[i]))] + random.IntN(2)*(random.IntN(2*reach)-reach)
		}
		// The first words may give the ring's shape, which only the library itself would trip over.
		if at < 0 || at >= len(ring) || at < 2 && random.IntN(4) > 0 {
			continue
		}
		if word := spoil(random, ring[at]); word != ring[at] {
			ring[at] = word
			changed++
		}
	}
	return changed
}

func inUse(ring []uint32) (places []int) {
	const searched = 1 << 13
	for at, word := range ring[:min(len(ring), searched)] {
		if word != 0 {
			places = append(places, at)
		}
	}
	return places
}

func spoil(random *rand.Rand, word uint32) uint32 {
	bit, small := uint32(1)<<random.IntN(32), 1+random.Uint32N(32)
	choices := []uint32{0, ^uint32(0), bit, bit - 1, word ^ bit, word + 1, word - 1, small, small, -small,
		bits.ReverseBytes32(small), bits.ReverseBytes32(bits.ReverseBytes32(word) + small), random.Uint32()}
	return choices[random.IntN(len(choices))]
}

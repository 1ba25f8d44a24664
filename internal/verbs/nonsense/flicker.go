package nonsense

import (
	"maps"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"
)

// A field is the same word of several requests, as far as their equal values show.
type field struct {
	ring   []uint32
	places []int
	right  uint32
}

func (f field) set(word uint32) {
	for _, at := range f.places {
		atomic.StoreUint32(&f.ring[at], word)
	}
}

func fieldsOf(rings [][]uint32) (fields []field) {
	const leastRequests = 8
	for _, ring := range rings {
		places := map[uint32][]int{}
		for _, at := range inUse(ring) {
			places[ring[at]] = append(places[ring[at]], at)
		}
		for _, word := range slices.Sorted(maps.Keys(places)) {
			if len(places[word]) >= leastRequests {
				fields = append(fields, field{ring, places[word], word})
			}
		}
	}
	return fields
}

// Flicker is for a reader that checks a word and then reads it again. It changes one field after another from right
// to wrong and back as fast as it can, leaves all right, and says how many fields there were.
func Flicker(random *rand.Rand, rings [][]uint32, lasts time.Duration) int {
	if lasts <= 0 {
		return 0
	}
	const turns = 64
	fields := fieldsOf(rings)
	for end := time.Now().Add(lasts); len(fields) > 0 && time.Now().Before(end); {
		// A count or a length does most harm when it is large.
		f, wrong := fields[random.IntN(len(fields))], uint32(1)<<(8+random.IntN(24))
		for range turns {
			f.set(wrong)
			f.set(f.right)
		}
	}
	return len(fields)
}

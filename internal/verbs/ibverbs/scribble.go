package ibverbs

// #include "watch.h"
import "C"

import (
	"math/rand/v2"
	"time"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/nonsense"
)

var ringVerbs = cases{ops.On((*call).scribble)}

func (*call) scribble(asked *wire.Scribble) *wire.Result {
	var rings [][]uint32
	for index := range C.int(C.MAX_RINGS) {
		var bytes C.size_t
		if start := C.ring_at(index, &bytes); start != nil && bytes >= 4 {
			rings = append(rings, unsafe.Slice((*uint32)(start), bytes/4))
		}
	}
	random := rand.New(rand.NewPCG(asked.GetSeed(), 0))
	changed := nonsense.Write(random, rings, int(asked.GetWords())) +
		nonsense.Flicker(random, rings, time.Duration(asked.GetFlickerNs()))
	return &wire.Result{Value: &wire.Result_Scribbled{Scribbled: uint32(changed)}}
}

// Package pattern makes the seeded payloads that let memory be filled and
// compared on the target, without sending it to the host.
package pattern

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
)

// Fill writes the pattern of seed. Seed 0 gives zeros. No other seed gives a
// zero byte, so a byte that was never written cannot pass for payload.
func Fill(memory []byte, seed uint64) {
	if seed == 0 {
		clear(memory)
		return
	}
	source := rand.NewPCG(seed, 0)
	const lowBits = 0x0101010101010101
	for ; len(memory) >= 8; memory = memory[8:] {
		binary.LittleEndian.PutUint64(memory, source.Uint64()|lowBits)
	}
	copy(memory, binary.LittleEndian.AppendUint64(nil, source.Uint64()|lowBits))
}

// Compare counts the bytes that differ from the pattern of seed, and gives the
// offset of the first.
func Compare(memory []byte, seed uint64) (differing, first uint64) {
	want := make([]byte, len(memory))
	Fill(want, seed)
	if bytes.Equal(memory, want) {
		return 0, 0
	}
	for i := len(memory) - 1; i >= 0; i-- {
		if memory[i] != want[i] {
			differing, first = differing+1, uint64(i)
		}
	}
	return differing, first
}

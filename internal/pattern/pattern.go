// Package pattern makes the seeded payloads that let memory be filled and
// compared on the target, without sending it to the host.
package pattern

import "math/rand/v2"

// Fill writes the pattern of seed. Seed 0 gives zeros. No other seed gives a
// zero byte, so a byte that was never written cannot pass for payload.
func Fill(memory []byte, seed uint64) {
	if seed == 0 {
		clear(memory)
		return
	}
	source := rand.NewPCG(seed, 0)
	var word uint64
	for i := range memory {
		if i%8 == 0 {
			word = source.Uint64()
		}
		memory[i] = max(byte(word), 1)
		word >>= 8
	}
}

// Compare counts the bytes that differ from the pattern of seed, and gives the
// offset of the first.
func Compare(memory []byte, seed uint64) (differing, first uint64) {
	want := make([]byte, len(memory))
	Fill(want, seed)
	for i := len(memory) - 1; i >= 0; i-- {
		if memory[i] != want[i] {
			differing, first = differing+1, uint64(i)
		}
	}
	return differing, first
}

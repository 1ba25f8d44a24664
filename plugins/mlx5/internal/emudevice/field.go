package emudevice

import (
	"encoding/binary"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

var big = binary.BigEndian

// A field is up to 32 bits within one big-endian word, counted from the most
// significant bit of a structure. The caller has checked the structure's size.
type field struct{ bit, width uint }

func (f field) place() (offset, shift uint, mask uint32) {
	shift = 32 - f.bit%32 - f.width
	return f.bit / 32 * 4, shift, uint32(1<<f.width-1) << shift
}

func (f field) get(structure []byte) uint32 {
	offset, shift, mask := f.place()
	return big.Uint32(structure[offset:]) & mask >> shift
}

func (f field) is(structure []byte) bool { return f.get(structure) != 0 }

func (f field) set(structure []byte, value uint32) {
	offset, shift, mask := f.place()
	big.PutUint32(structure[offset:], big.Uint32(structure[offset:])&^mask|value<<shift&mask)
}

// copyMasked copies the fields that each set bit of a mask stands for.
func copyMasked(to, from []byte, mask uint64, byBit map[int][]field) {
	for bit, fields := range byBit {
		if mask>>bit&1 != 0 {
			copyFields(to, from, fields)
		}
	}
}

func copyFields(to, from []byte, fields []field) {
	for _, f := range fields {
		f.set(to, f.get(from))
	}
}

// values are for the fields of one structure.
type values map[field]uint32

func (v values) writeTo(structure []byte) []byte {
	for f, value := range v {
		f.set(structure, value)
	}
	return structure
}

// A wideField is 64 bits.
type wideField struct{ bit uint }

func (f wideField) get(structure []byte) uint64        { return big.Uint64(structure[f.bit/8:]) }
func (f wideField) set(structure []byte, value uint64) { big.PutUint64(structure[f.bit/8:], value) }

// addresses reads a list of them, to the end of the bytes.
func addresses(list []byte) []uint64 {
	all := make([]uint64, len(list)/8)
	for i := range all {
		all[i] = big.Uint64(list[8*i:])
	}
	return all
}

func (f wideField) halves() []field { return run(f.bit/8, 8) }

// run has the words of so many bytes from an offset.
func run(offset, bytes uint) (words []field) {
	for at := offset; at < offset+bytes; at += 4 {
		words = append(words, field{8 * at, 32})
	}
	return words
}

// in gives the field of a part that starts at an offset.
func (f field) in(offset uint) field { return field{f.bit + 8*offset, f.width} }

func within(offset uint, fields ...field) []field {
	return lists.Map(fields, func(f field) field { return f.in(offset) })
}

func allOf[K comparable](groups map[K][]field) []field {
	return slices.Concat(slices.Collect(maps.Values(groups))...)
}

// maskOf gives a structure in which all bits of the fields are set.
func maskOf(bytes int, fields ...[]field) []byte {
	mask := make([]byte, bytes)
	for _, f := range slices.Concat(fields...) {
		f.set(mask, math.MaxUint32)
	}
	return mask
}

// accountMask notes each set bit that stands for no field.
func accountMask(d *device, subject string, mask uint64, byBit map[int][]field) {
	for ; mask != 0; mask &= mask - 1 {
		if bit := bits.TrailingZeros64(mask); byBit[bit] == nil {
			d.Overlook(fmt.Sprintf("%s, at bit %d", subject, bit))
		}
	}
}

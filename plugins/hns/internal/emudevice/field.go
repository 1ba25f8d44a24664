package emudevice

import "encoding/binary"

var little = binary.LittleEndian

// A field is up to 32 bits within one little-endian word, counted from the least
// significant bit of a structure. The caller has checked the structure's size.
type field struct{ high, low uint }

func (f field) width() uint { return f.high - f.low + 1 }

func (f field) place() (offset, shift uint, mask uint32) {
	return f.low / 32 * 4, f.low % 32, uint32(1<<f.width()-1) << (f.low % 32)
}

func (f field) get(structure []byte) uint32 {
	offset, shift, mask := f.place()
	return little.Uint32(structure[offset:]) & mask >> shift
}

func (f field) is(structure []byte) bool { return f.get(structure) != 0 }

func (f field) set(structure []byte, value uint32) {
	offset, shift, mask := f.place()
	little.PutUint32(structure[offset:], little.Uint32(structure[offset:])&^mask|value<<shift&mask)
}

// word is the field that has all of one.
func word(index uint) field { return field{32*index + 31, 32 * index} }

// values are for the fields of one structure.
type values map[field]uint32

func (v values) writeTo(structure []byte) []byte {
	for f, value := range v {
		f.set(structure, value)
	}
	return structure
}

// A wideField is a number in two fields, which leave out so many of its low bits.
type wideField struct {
	lower, upper field
	shift        uint
}

func (f wideField) get(structure []byte) uint64 {
	return (uint64(f.upper.get(structure))<<f.lower.width() | uint64(f.lower.get(structure))) << f.shift
}

func (f wideField) set(structure []byte, value uint64) []byte {
	f.lower.set(structure, uint32(value>>f.shift))
	f.upper.set(structure, uint32(value>>f.shift>>f.lower.width()))
	return structure
}

// words is the wide field that has all of this word and the next.
func words(index uint) wideField { return wideField{word(index), word(index + 1), 0} }

// tableAddress and pageAddress are the two ways in which a context keeps an address, from this word on.
func tableAddress(index uint) wideField {
	return wideField{word(index), field{32*index + 60, 32*index + 32}, 3}
}

func pageAddress(index uint) wideField {
	return wideField{word(index), field{32*index + 51, 32*index + 32}, 12}
}

// recordAddress is that of a doorbell record, whose lowest bit says that there is one.
func recordAddress(index uint) wideField {
	return wideField{field{32*index + 31, 32*index + 1}, word(index + 1), 1}
}

// merge applies a context that is followed by its mask, in which 0 selects the new bit.
func merge(context, change []byte) {
	for i, mask := range change[len(context):][:len(context)] {
		context[i] = context[i]&mask | change[i]&^mask
	}
}

// A part is one or more fields.
type part interface{ cover(mask []byte) }

func (f field) cover(mask []byte) { f.set(mask, ^uint32(0)) }

func (f wideField) cover(mask []byte) {
	if f != (wideField{}) {
		f.set(mask, ^uint64(0))
	}
}

// covering makes the mask of what the device uses or compares in a structure.
func covering(size int, parts ...part) []byte {
	mask := make([]byte, size)
	for _, each := range parts {
		each.cover(mask)
	}
	return mask
}

// agree notes a field that is not what others imply. It fails nothing, since the device goes by those.
func (d *device) agree(subject, name string, has, implied uint32) {
	if has != implied {
		d.Remarkf(subject+" has a wrong "+name, "it is %#x, where %#x is due", has, implied)
	}
}

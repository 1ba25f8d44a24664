// Package gcov reads the counters that gcc adds to a program, out of that program's memory, and has gcc's own
// gcov turn them into lines. The program need not help, and so may have crashed.
package gcov

import (
	"encoding/binary"
	"errors"
	"fmt"
)

var little = binary.LittleEndian

// Memory gives the bytes at an address of a 64-bit program, or nil. They may be the program's own, and change.
type Memory func(address uint64, length int) []byte

// Counters has those of each function of one object file, in the compiler's order.
type Counters [][]int64

// A Sample is what memory holds of one object file.
type Sample struct {
	// Path is that of the data file that the program would write, and Stamp ties it to one compile.
	Path     string
	Stamp    uint32
	Counters Counters
	// idents tell which function each is.
	idents []uint32
}

var errUnreadable = errors.New("they lead to memory that is not there")

// A reader keeps the first error, and then gives zeros.
type reader struct {
	memory Memory
	err    error
}

func (r *reader) bytes(address uint64, length int) []byte {
	if r.err == nil {
		if data := r.memory(address, length); len(data) == length {
			return data
		}
		r.err = errUnreadable
	}
	return make([]byte, length)
}

func (r *reader) word(address uint64) uint32    { return little.Uint32(r.bytes(address, 4)) }
func (r *reader) pointer(address uint64) uint64 { return little.Uint64(r.bytes(address, 8)) }

// count is for a number of things that follow.
func (r *reader) count(address uint64) int {
	const most = 1 << 16
	n := r.word(address)
	if n > most {
		r.err = fmt.Errorf("they have a count of %d", n)
		return 0
	}
	return int(n)
}

func (r *reader) text(address uint64) string {
	const most = 4096
	var text []byte
	for next := r.bytes(address, 1)[0]; next != 0 && len(text) < most; next = r.bytes(address, 1)[0] {
		text, address = append(text, next), address+1
	}
	return string(text)
}

// Offsets in gcc's struct gcov_info and struct gcov_fn_info.
const (
	infoStamp, infoPath, infoMerge           = 16, 24, 32
	functionIdent, functionCount, functionAt = 8, 24, 32
)

// sample reads a struct gcov_info.
func (r *reader) sample(info uint64) Sample {
	s := Sample{Stamp: r.word(info + infoStamp), Path: r.text(r.pointer(info + infoPath))}
	// Each release of gcc has its own number of kinds of counter. Only the first is used, and the rest are null.
	const mostKinds = 16
	next := info + infoMerge + 8
	for r.word(next) == 0 && next < info+infoMerge+8*mostKinds {
		next += 8
	}
	functions := r.pointer(next + 8)
	for i := range uint64(r.count(next)) {
		function := r.pointer(functions + 8*i)
		if r.err != nil {
			break
		}
		if function == 0 {
			continue // The compiler has dropped it.
		}
		counters := make([]int64, r.count(function+functionCount))
		data := r.bytes(r.pointer(function+functionAt), 8*len(counters))
		for j := range counters {
			counters[j] = int64(little.Uint64(data[8*j:]))
		}
		s.Counters, s.idents = append(s.Counters, counters), append(s.idents, r.word(function+functionIdent))
	}
	return s
}

package gcov

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"slices"
)

// Notes are the .gcno file of one object, which says what each counter counts.
type Notes struct {
	Stamp     uint32
	Functions []Function

	data    []byte
	version uint32
	// unit is what the lengths in the file count: words before gcc 12, and bytes since.
	unit int
	// places has each function's, by its ident.
	places map[uint32]int
}

// A Function has an absolute path, and the numbers of its first and last lines.
type Function struct {
	Name, File  string
	First, Last int
	// key is its ident and checksums.
	key []byte
}

const (
	notesMagic, dataMagic    = 0x67636e6f, 0x67636461
	functionTag, countersTag = 0x01000000, 0x01a10000
)

// A cursor gives zeros once it has passed the end.
type cursor struct {
	rest []byte
	unit int
	cut  bool
}

func (c *cursor) take(n int) []byte {
	if n > len(c.rest) {
		c.rest, c.cut = nil, true
		return make([]byte, 12)
	}
	taken := c.rest[:n]
	c.rest = c.rest[n:]
	return taken
}

func (c *cursor) word() uint32  { return little.Uint32(c.take(4)) }
func (c *cursor) sized() []byte { return c.take(int(c.word()) * c.unit) }
func (c *cursor) text() string  { return string(bytes.TrimRight(c.sized(), "\x00")) }

// ParseNotes reads those of gcc 11 or later.
func ParseNotes(data []byte) (*Notes, error) {
	c := &cursor{rest: data, unit: 4}
	magic := c.word()
	n := &Notes{data: data, version: c.word(), Stamp: c.word(), places: map[uint32]int{}}
	// Version 12.2 reads "B22*".
	major := int(n.version>>24-'A')*10 + int(n.version>>16&0xff-'0')
	switch {
	case magic != notesMagic:
		return nil, errors.New("it has no notes of gcov's")
	case major < 11:
		return nil, fmt.Errorf("it is from gcc %d, and coverage takes 11 or later", major)
	case major >= 12:
		c.unit = 1
		c.word() // A checksum.
	}
	n.unit = c.unit
	dir := c.text()
	c.word() // Whether blocks are marked that did not run.
	for len(c.rest) > 0 {
		tag, record := c.word(), &cursor{rest: c.sized(), unit: c.unit}
		if tag != functionTag {
			continue
		}
		f := Function{key: record.take(12), Name: record.text()}
		record.word() // Whether the compiler has made it up.
		f.File, f.First = absolute(dir, record.text()), int(record.word())
		record.word() // Its column.
		f.Last = int(record.word())
		n.places[little.Uint32(f.key)], n.Functions = len(n.Functions), append(n.Functions, f)
		c.cut = c.cut || record.cut
	}
	if c.cut {
		return nil, errors.New("it is cut short")
	}
	return n, nil
}

func absolute(dir, file string) string {
	if path.IsAbs(file) {
		return path.Clean(file)
	}
	return path.Join(dir, file)
}

// Add adds a sample to a sum that has a place for each of the functions, and returns it. The sum may be nil.
func (n *Notes) Add(sum Counters, sample Sample) (Counters, error) {
	if sum == nil {
		sum = make(Counters, len(n.Functions))
	}
	for i, counters := range sample.Counters {
		place, known := n.places[sample.idents[i]]
		switch {
		case !known || sample.Stamp != n.Stamp || sum[place] != nil && len(sum[place]) != len(counters):
			return nil, fmt.Errorf("the counters of %s are those of another build", sample.Path)
		case sum[place] == nil:
			sum[place] = slices.Clone(counters)
		default:
			for j, count := range counters {
				sum[place][j] += count
			}
		}
	}
	return sum, nil
}

// dataFile is the .gcda that a program with these counters would write. A function may have none.
func (n *Notes) dataFile(counters Counters) []byte {
	var data []byte
	put := func(words ...uint32) {
		for _, word := range words {
			data = little.AppendUint32(data, word)
		}
	}
	put(dataMagic, n.version, n.Stamp)
	if n.unit == 1 {
		put(0) // A checksum.
	}
	for i, counts := range counters {
		if counts == nil {
			continue
		}
		put(functionTag, uint32(12/n.unit))
		data = append(data, n.Functions[i].key...)
		put(countersTag, uint32(8*len(counts)/n.unit))
		for _, count := range counts {
			data = little.AppendUint64(data, uint64(count))
		}
	}
	return data
}

// Package kmod writes the index in which modprobe looks a module up. depmod would first unpack all of a
// distribution's modules, at each edit of one.
package kmod

import (
	"encoding/binary"
	"maps"
	"slices"
)

const (
	magic, version = 0xb007f457, 0x00020001
	// A reference to a node is its offset, with flags for the parts that it has.
	hasValues, hasChildren = 1 << 30, 1 << 29
)

var order = binary.BigEndian

// Index gives the bytes of a file such as modules.dep.bin, which is a trie. The keys are ASCII.
func Index(values map[string]string) []byte {
	file := order.AppendUint32(order.AppendUint32(nil, magic), version)
	rootAt := len(file)
	t := &trie{values: values, file: order.AppendUint32(file, 0)}
	root := t.add(slices.Sorted(maps.Keys(values)), 0)
	order.PutUint32(t.file[rootAt:], root)
	return t.file
}

type trie struct {
	values map[string]string
	file   []byte
}

// add writes the node of sorted keys whose first depth bytes are the same, after its children.
func (t *trie) add(keys []string, depth int) (reference uint32) {
	var own, children []byte
	if len(keys) > 0 && len(keys[0]) == depth {
		const count, priority = 1, 0
		own = append(order.AppendUint32(order.AppendUint32(nil, count), priority), t.values[keys[0]]+"\x00"...)
		keys, reference = keys[1:], hasValues
	}
	if len(keys) > 0 {
		first, last := keys[0][depth], keys[len(keys)-1][depth]
		children, reference = []byte{first, last}, reference|hasChildren
		for next := first; len(keys) > 0; next++ {
			n, child := 0, uint32(0)
			for n < len(keys) && keys[n][depth] == next {
				n++
			}
			if n > 0 {
				child = t.add(keys[:n], depth+1)
			}
			children, keys = order.AppendUint32(children, child), keys[n:]
		}
	}
	reference |= uint32(len(t.file))
	t.file = append(append(t.file, children...), own...)
	return reference
}

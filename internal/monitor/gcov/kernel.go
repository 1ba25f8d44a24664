package gcov

import (
	"errors"
	"fmt"
)

// A Kernel is an x86-64 Linux with CONFIG_GCOV_KERNEL and four levels of page tables, which is where it was linked.
type Kernel struct {
	// PageTable and Nodes are the addresses of init_top_pgt, and of all_head in kernel/gcov/fs.c.
	PageTable, Nodes uint64
}

// Offsets in struct gcov_node.
const nodeLink, nodeLoaded, nodeUnloaded, nodeLoadedCount = 32, 56, 64, 88

// Read gives what debugfs would: the counters of each module, and those that it had when it was last unloaded.
// ram is the machine's, by physical address.
func (k Kernel) Read(ram Memory) (samples []Sample, err error) {
	const mostNodes = 1 << 16
	r := &reader{memory: k.virtual(ram)}
	link := r.pointer(k.Nodes)
	for nodes := 0; link != k.Nodes && r.err == nil; link, nodes = r.pointer(link), nodes+1 {
		if nodes == mostNodes {
			r.err = errors.New("their list has no end")
		}
		node := link - nodeLink
		if unloaded := r.pointer(node + nodeUnloaded); unloaded != 0 {
			samples = append(samples, r.sample(unloaded))
		}
		for i := range uint64(r.count(node + nodeLoadedCount)) {
			samples = append(samples, r.sample(r.pointer(r.pointer(node+nodeLoaded)+8*i)))
		}
	}
	if r.err != nil {
		return nil, fmt.Errorf("read the kernel's counters: %w", r.err)
	}
	return samples, nil
}

const pageBytes = 1 << 12

// virtual is good for as long as no mapping changes.
func (k Kernel) virtual(ram Memory) Memory {
	pages := map[uint64][]byte{}
	return func(address uint64, length int) (data []byte) {
		for len(data) < length {
			start := address &^ (pageBytes - 1)
			if pages[start] == nil {
				pages[start] = k.page(ram, start)
			}
			if pages[start] == nil {
				return nil
			}
			part := pages[start][address-start:]
			if data == nil && length <= len(part) {
				return part[:length]
			}
			part = part[:min(len(part), length-len(data))]
			data, address = append(data, part...), address+uint64(len(part))
		}
		return data
	}
}

func (k Kernel) page(ram Memory, address uint64) []byte {
	const imageBase, present, huge, frame = 0xffffffff80000000, 1 << 0, 1 << 7, 1<<52 - pageBytes
	table := k.PageTable - imageBase
	for shift := 39; ; shift -= 9 {
		slot := ram(table+8*(address>>shift&511), 8)
		if slot == nil || slot[0]&present == 0 {
			return nil
		}
		table = little.Uint64(slot) & frame
		if within := uint64(1)<<shift - 1; shift == 12 || slot[0]&huge != 0 {
			return ram(table&^within|address&within, pageBytes)
		}
	}
}

package agentpb

import (
	"maps"
	"slices"
)

// An Excess is one count that is above its ceiling.
type Excess struct {
	// What is a kind of RDMA object, "pinned pages", "pinned KiB" or "descriptors".
	What          string
	Ceiling, Seen int64
}

// Above lists the counts that exceed those of ceiling, in a stable order.
// Processes that either side lacks are left out.
func (c *Counts) Above(ceiling *Counts) (excesses []Excess) {
	if ceiling == nil {
		return nil
	}
	compare := func(what string, ceiling, seen int64) {
		if seen > ceiling {
			excesses = append(excesses, Excess{what, ceiling, seen})
		}
	}
	for _, kind := range slices.Sorted(maps.Keys(c.GetObjects())) {
		compare(kind, ceiling.GetObjects()[kind], c.GetObjects()[kind])
	}
	compare("pinned pages", ceiling.GetPinnedPages(), c.GetPinnedPages())
	for _, pid := range slices.Sorted(maps.Keys(c.GetProcesses())) {
		if before, ok := ceiling.GetProcesses()[pid]; ok {
			now := c.GetProcesses()[pid]
			compare("pinned KiB", before.GetPinnedKib(), now.GetPinnedKib())
			compare("descriptors", before.GetDescriptors(), now.GetDescriptors())
		}
	}
	return excesses
}

package nldev

import (
	"errors"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// dumps has parents before their children.
var dumps = []struct {
	kind    string
	command netlink.HeaderType
	table   uint16
}{
	{"ctx", cmdResContextGet, attrContexts}, {"pd", cmdResPDGet, attrPDs}, {"cq", cmdResCQGet, attrCQs},
	{"mr", cmdResMRGet, attrMRs}, {"srq", cmdResSRQGet, attrSRQs}, {"qp", cmdResQPGet, attrQPs},
}

// CountsOf is Counts for the objects of some threads. The kernel forgets a thread that has
// ended, so whatever is in their contexts and PDs is theirs too.
func (t *Tracker) CountsOf(chosen func(thread uint32) bool) (map[string]int64, error) {
	counts, contexts, pds := map[string]int64{}, map[uint32]bool{}, map[uint32]bool{}
	for _, dump := range dumps {
		entries, err := t.ask(dump.command, netlink.Dump, dump.table)
		if errors.Is(err, unix.EINVAL) {
			continue // Before Linux 5.14, contexts and SRQs cannot be listed.
		} else if err != nil {
			return nil, err
		}
		counts[dump.kind] = 0
		for _, e := range entries {
			if !chosen(e.thread) && (e.context == nil || !contexts[*e.context]) && (e.pd == nil || !pds[*e.pd]) {
				continue
			}
			counts[dump.kind]++
			if e.context != nil {
				contexts[*e.context] = true
			}
			if e.pd != nil {
				pds[*e.pd] = true
			}
		}
	}
	return counts, nil
}

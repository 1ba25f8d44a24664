package ops

import "github.com/rdmacheck/rdmacheck/harness/wire"

// InParts runs a batch part by part, and stops where the whole batch would have. first gives the
// part with which the rest begins, and must not give an empty one.
func InParts(batch []*wire.Op, first func(rest []*wire.Op) []*wire.Op,
	run func(part []*wire.Op) ([]*wire.Result, error)) (all []*wire.Result, err error) {
	for len(batch) > 0 {
		part := first(batch)
		results, err := run(part)
		all, batch = append(all, results...), batch[len(part):]
		if last := len(results) - 1; err != nil || (part[last].GetStopOnFailure() && results[last].Failed()) {
			return all, err
		}
	}
	return all, nil
}

package traffic

import (
	"cmp"
	"slices"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Rules are those of one suite. Each adds itself, in any file: var _ = rules.Add(harness.Rule{...}, specs).
type Rules []harness.Rule

// Add returns a value only so that it can stand at the top level, as Ginkgo's Describe does.
func (r *Rules) Add(rule harness.Rule, specs func(*harness.Lab)) bool {
	rule.Specs = specs
	*r = append(*r, rule)
	return true
}

// Sorted returns a copy in the order of their numbers.
func (r Rules) Sorted() []harness.Rule {
	return slices.SortedFunc(slices.Values(r), func(a, b harness.Rule) int {
		return cmp.Or(cmp.Compare(len(a.ID), len(b.ID)), cmp.Compare(a.ID, b.ID))
	})
}

// AllNeed is Sorted, with a feature that each rule but one needs before its own.
func (r Rules) AllNeed(feature, but string) []harness.Rule {
	return lists.Map(r.Sorted(), func(rule harness.Rule) harness.Rule {
		if rule.ID != but {
			rule.Needs = append([]string{feature}, rule.Needs...)
		}
		return rule
	})
}

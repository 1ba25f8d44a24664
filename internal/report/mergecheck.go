package report

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A trait is something that the parts of one run share.
type trait struct{ name, value string }

// runTraits has a place for each of keys, so that two parts' traits can be compared in turn.
func (p Part) runTraits(keys []string) []trait {
	traits := []trait{
		{"command", p.Command}, {"version of rdmacheck", p.Version}, {"seed", fmt.Sprint(p.Seed)},
		{"number of parts", fmt.Sprint(p.Shard.Count)},
		{"plugins and targets", strings.Join(slices.Sorted(slices.Values(p.Shard.Stacks)), ", ")},
		{"--strict", fmt.Sprint(p.Strict)},
	}
	for _, key := range keys {
		traits = append(traits, trait{key, p.Shard.Selection[key]})
	}
	return traits
}

// stackTraits leaves out the accelerator: one pool of machines may have KVM on only some.
func (p Part) stackTraits() []trait {
	return []trait{
		{"evidence", p.Evidence}, {"kernel", p.Kernel}, {"rdma-core", p.RDMACore}, {"device", p.Device},
		{"defect", p.Defect},
		{"monitors", strings.Join(p.Monitors, ", ")}, {"modules", strings.Join(p.Modules, ", ")},
		{"folder of rdma-core", p.RDMACoreDir},
	}
}

// opened is false for a part that had no work, or whose lab never came up. It does not know its stack.
func (p Part) opened() bool { return p.Evidence != "" }

func agree(parts []Part, traitsOf func(Part) []trait) error {
	for _, part := range parts {
		first := traitsOf(parts[0])
		for i, trait := range traitsOf(part) {
			if trait != first[i] {
				return fmt.Errorf("the parts differ in their %s: %s has %q, and %s has %q", trait.name, parts[0].Path,
					first[i].value, part.Path, trait.value)
			}
		}
	}
	return nil
}

// match returns each stack's parts in order, if they are all the parts of one run.
func match(parts []Part) (stacks [][]Part, err error) {
	selection := map[string]string{}
	for _, part := range parts {
		maps.Copy(selection, part.Shard.Selection)
	}
	keys := slices.Sorted(maps.Keys(selection))
	if err := agree(parts, func(p Part) []trait { return p.runTraits(keys) }); err != nil {
		return nil, err
	}
	shard := parts[0].Shard
	for _, name := range shard.Stacks {
		own := lists.Keep(parts, func(p Part) bool { return p.Name() == name })
		slices.SortStableFunc(own, func(a, b Part) int { return a.Shard.Index - b.Shard.Index })
		if err := complete(own, shard.Count); err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		if err := agree(lists.Keep(own, Part.opened), Part.stackTraits); err != nil {
			return nil, err
		}
		stacks = append(stacks, own)
	}
	return stacks, nil
}

func complete(parts []Part, count int) error {
	paths := map[int]string{}
	for _, part := range parts {
		if earlier, repeated := paths[part.Shard.Index]; repeated {
			return fmt.Errorf("part %s is given twice, as %s and %s", part.Shard, earlier, part.Path)
		}
		paths[part.Shard.Index] = part.Path
	}
	var missing []string
	for index := 1; index <= count; index++ {
		if paths[index] == "" {
			missing = append(missing, (&Shard{Index: index, Count: count}).String())
		}
	}
	const named = 8
	switch {
	case len(missing) > named:
		return fmt.Errorf("parts %s and %d more are missing", strings.Join(missing[:named], ", "), len(missing)-named)
	case len(missing) > 1:
		return fmt.Errorf("parts %s are missing", strings.Join(missing, ", "))
	case len(missing) == 1:
		return fmt.Errorf("part %s is missing", missing[0])
	}
	return nil
}

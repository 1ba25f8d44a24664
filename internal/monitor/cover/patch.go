package cover

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/monitor/gcov"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// A patch follows which tests reach the changed lines. It is nil if nobody has asked.
type patch struct {
	coverage.Patch
	// files has the file of each change.
	files []changedSource
	// functions are those that have a change, by name, and places by their objects.
	functions map[string]bool
	places    map[*object][]int
	// reached has the changes that some counters stand for. Most trials of a sweep take the same way.
	reached map[string][]int
	// credited has the names of the tests of each change.
	credited []map[string]bool
}

type changedSource struct {
	*coverage.File
	outline coverage.Outline
}

func newPatch(s *sources, builds []Build) (p *patch, err error) {
	for _, build := range builds {
		if build.Diff == nil {
			continue
		}
		if p == nil {
			p = &patch{Patch: coverage.Patch{Since: build.Diff.Since, Changes: []coverage.Change{}},
				functions: map[string]bool{}, places: map[*object][]int{}, reached: map[string][]int{}}
		}
		covered := map[string]*coverage.File{}
		for _, file := range s.byPath {
			if file != nil && file.Root == build.Root {
				covered[file.Path] = file
			}
		}
		for _, changed := range build.Diff.files {
			file := covered[changed.path]
			if file == nil && changed.untracked {
				continue // It may be anything that lies around.
			} else if file == nil {
				file = &coverage.File{Root: build.Root, Path: changed.path}
				if file.Source, err = readText(filepath.Join(build.Root, changed.path)); err != nil {
					return nil, err
				}
			}
			p.add(s, file, changed.changes(file.Source))
		}
	}
	return p, nil
}

func (p *patch) add(s *sources, file *coverage.File, changes []coverage.Change) {
	source := changedSource{file, coverage.NewOutline(file.Source)}
	for _, change := range changes {
		p.Changes, p.files = append(p.Changes, change), append(p.files, source)
		p.credited = append(p.credited, map[string]bool{})
	}
	for _, o := range s.objects {
		for i, function := range o.Functions {
			inside := func(c coverage.Change) bool { return function.First <= c.Line && c.Line <= function.Last }
			if o.files[i] == file && slices.ContainsFunc(changes, inside) {
				p.functions[o.nameOf(i)], p.places[o] = true, append(p.places[o], i)
			}
		}
	}
}

func (p *patch) credit(ctx context.Context, test string, s *sources, all counts) error {
	if p == nil {
		return nil
	}
	own, keys := counts{}, []string{}
	for o, places := range p.places {
		for _, i := range places {
			if all[o] == nil || all[o][i] == nil {
				continue
			}
			if own[o] == nil {
				own[o] = make(gcov.Counters, len(o.Functions))
			}
			own[o][i], keys = all[o][i], append(keys, fmt.Sprintf("%p %d %v", o, i, all[o][i]))
		}
	}
	key := fmt.Sprint(slices.Sorted(slices.Values(keys)))
	if _, known := p.reached[key]; !known {
		files, err := s.files(ctx, own)
		if err != nil {
			return err
		}
		p.reached[key] = nil
		for i, state := range p.states(files) {
			if state == coverage.Reached {
				p.reached[key] = append(p.reached[key], i)
			}
		}
	}
	// What a verb reaches with no failure, it need not be said to reach with each.
	whole, _, _ := strings.Cut(test, ": ")
	for _, i := range p.reached[key] {
		if !p.credited[i][test] && !p.credited[i][whole] {
			p.credited[i][test] = true
			p.Changes[i].Credit(test)
		}
	}
	return nil
}

// states has that of each change.
func (p *patch) states(counted coverage.Files) []coverage.State {
	states := make([]coverage.State, len(p.Changes))
	var counts map[int]int64
	for i, file := range p.files {
		if i == 0 || file.File != p.files[i-1].File {
			counts = nil
			for _, other := range counted {
				if other.Root == file.Root && other.Path == file.Path {
					counts = other.Counts
				}
			}
		}
		states[i] = file.outline.State(p.Changes[i].Line, counts)
	}
	return states
}

func (p *patch) result(files coverage.Files) *coverage.Patch {
	if p == nil {
		return nil
	}
	for i, state := range p.states(files) {
		p.Changes[i].State = state
	}
	return &p.Patch
}

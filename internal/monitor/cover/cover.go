// Package cover gathers which lines of a driver and its library have run, over all guests of a lab. It reads their
// counters from the guest's RAM, which costs that guest nothing, and is still there when it has crashed.
package cover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/monitor/gcov"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// A Test is what ran. Its group is what a command can put first: a rule, or a verb of the sweep.
type Test struct{ Group, Name string }

// What a lab does of itself.
var (
	Loading   = Test{Name: "loading the driver"}
	Unloading = Test{Name: "unloading the driver"}
)

// Samples reads all counters of a guest.
type Samples func() ([]gcov.Sample, error)

// counts has the counters of each object that has any.
type counts map[*object]gcov.Counters

// A Collector is nil if there is no coverage, and then does nothing. Its guests may run side by side.
type Collector struct {
	ctx     context.Context
	sources *sources
	patch   *patch
	history *history

	mutex    sync.Mutex
	counters []*Counter
	total    counts
	err      error
}

// A Counter is for one guest. It is nil if there is no coverage, and then does nothing.
type Counter struct {
	collector *Collector
	// read is nil once the guest has ended.
	read Samples
	// last is what it has last given, and uncredited what no test has been credited with yet.
	last, uncredited counts
}

// New reads all that it needs of the builds, which may change from then on. The file at historyPath has what the
// tests of earlier runs reached.
func New(ctx context.Context, historyPath string, builds ...Build) (*Collector, error) {
	sources, err := readSources(builds)
	if err != nil {
		return nil, fmt.Errorf("read the build for coverage: %w", err)
	}
	patch, err := newPatch(sources, builds)
	// A run that is interrupted has its coverage too.
	return &Collector{ctx: context.WithoutCancel(ctx), sources: sources, patch: patch,
		history: loadHistory(historyPath), total: counts{}}, err
}

// Attach is for a new guest.
func (c *Collector) Attach(read Samples) *Counter {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	counter := &Counter{c, read, counts{}, counts{}}
	c.counters = append(c.counters, counter)
	return counter
}

// Detach is for a guest that has ended, before its RAM goes.
func (c *Counter) Detach() {
	if c == nil {
		return
	}
	all := c.collector
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if c.read != nil {
		all.err = cmp.Or(all.err, c.update())
	}
	c.read, all.counters = nil, lists.Keep(all.counters, func(other *Counter) bool { return other != c })
}

func (c *Counter) update() error {
	samples, err := c.read()
	if err != nil {
		return err
	}
	now := counts{}
	for _, sample := range samples {
		// A user's module may count its lines too.
		if o := c.collector.sources.objects[strings.TrimSuffix(sample.Path, ".gcda")]; o != nil {
			if now[o], err = o.Add(now[o], sample); err != nil {
				return err
			}
		}
	}
	for o, functions := range now {
		for i, counters := range functions {
			var before []int64
			if c.last[o] != nil {
				before = c.last[o][i]
			}
			if before == nil {
				before = make([]int64, len(counters))
			}
			if !slices.Equal(before, counters) {
				c.collector.total.add(o, i, counters, before)
				c.uncredited.add(o, i, counters, before)
			}
		}
		c.last[o] = functions
	}
	return nil
}

// add adds what the counters of a function have gained.
func (c counts) add(o *object, function int, now, before []int64) {
	if c[o] == nil {
		c[o] = make(gcov.Counters, len(o.Functions))
	}
	if c[o][function] == nil {
		c[o][function] = make([]int64, len(now))
	}
	for i := range now {
		c[o][function][i] += now[i] - before[i]
	}
}

// Credit says that a test is behind all that the guest has run since the last one.
func (c *Counter) Credit(test Test) {
	if c == nil {
		return
	}
	all := c.collector
	all.mutex.Lock()
	defer all.mutex.Unlock()
	if c.read != nil {
		_ = c.update() // A module may be just loading. What counts for the total is the look at the guest's end.
	}
	all.history.note(test.Group, c.uncredited)
	all.err = cmp.Or(all.err, all.patch.credit(all.ctx, test.Name, all.sources, c.uncredited))
	clear(c.uncredited)
}

// Relevance counts the changed functions that a group of tests has reached in earlier runs.
func (c *Collector) Relevance(group string) int {
	if c == nil || c.patch == nil {
		return 0
	}
	return c.history.count(group, c.patch.functions)
}

// Changed counts the functions that it covers, and that have changed.
func (c *Collector) Changed() int {
	if c == nil || c.patch == nil {
		return 0
	}
	return len(c.patch.functions)
}

// Finish ends the counting. The patch is nil unless a build has a diff.
func (c *Collector) Finish() (coverage.Files, *coverage.Patch, error) {
	c.mutex.Lock()
	running := c.counters
	c.mutex.Unlock()
	for _, counter := range running {
		counter.Detach()
	}
	all := counts{}
	for _, o := range c.sources.objects {
		all[o] = nil
	}
	maps.Copy(all, c.total)
	files, err := c.sources.files(c.ctx, all)
	if err := cmp.Or(c.err, err); err != nil {
		return nil, nil, fmt.Errorf("no coverage: %w", err)
	}
	for i := range files {
		files[i].FindErrorPaths()
	}
	c.history.save()
	return files, c.patch.result(files), nil
}

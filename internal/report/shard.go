package report

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
)

const maxShards = 10_000

// A Shard is one part of a split run.
type Shard struct {
	// Index counts from 1.
	Index int `json:"index"`
	Count int `json:"count"`

	// The rest is set in reports.

	// Stacks names each report that the part wrote, so that none can go missing from all parts unnoticed.
	Stacks []string `json:"stacks"`
	// Selection has the value, or a digest, of each flag or list that decides the work or its verdicts.
	Selection map[string]string `json:"selection"`
	// These are the known entries that only the whole run can show to be stale.
	Awaited         []Awaited        `json:"awaited,omitempty"`
	AwaitedFindings []AwaitedFinding `json:"awaited_findings,omitempty"`
}

// ParseShard reads the form I/N.
func ParseShard(text string) (*Shard, error) {
	before, after, _ := strings.Cut(text, "/")
	index, indexErr := strconv.Atoi(before)
	count, countErr := strconv.Atoi(after)
	if indexErr != nil || countErr != nil {
		return nil, errors.New("it takes I/N, such as 2/4 for the second of four parts")
	}
	shard := &Shard{Index: index, Count: count}
	return shard, shard.check()
}

func (s *Shard) check() error {
	switch {
	case s.Count < 1 || s.Count > maxShards:
		return fmt.Errorf("a run has from 1 to %d parts", maxShards)
	case s.Index < 1 || s.Index > s.Count:
		return fmt.Errorf("the parts are numbered from 1 to %d", s.Count)
	}
	return nil
}

func (s *Shard) String() string { return fmt.Sprintf("%d/%d", s.Index, s.Count) }

// Has reports whether the piece of work with this number, counted from 0, is the shard's. A nil shard has all.
func (s *Shard) Has(piece int) bool { return s == nil || piece%s.Count == s.Index-1 }

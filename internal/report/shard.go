package report

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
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
	// Selection has the value, or a digest, of each thing that decides the work or its verdicts.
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

// A Part is one report of one shard, with the files that it names.
type Part struct {
	*Report
	Path string
	// steps has the length of each finding's replay, by its place.
	steps map[int]int
}

// A StepCounter checks the content of a replay file, and gives its length.
type StepCounter func(recording []byte) (int, error)

// LoadParts is [Load] for a merge: each report must be a shard's, and the files that it names are read too.
func LoadParts(paths []string, countSteps StepCounter) (parts []Part, err error) {
	err = eachReport(paths, func(r *Report, path string, beside *folder) error {
		if err := r.checkPart(); err != nil {
			return err
		}
		part := Part{Report: r, Path: path, steps: map[int]int{}}
		parts = append(parts, part)
		return part.readFiles(beside, countSteps)
	})
	if err != nil {
		return nil, err
	}
	return parts, nil
}

func (p Part) readFiles(beside *folder, countSteps StepCounter) (err error) {
	for _, result := range p.Results {
		if failure := result.Failure; failure != nil && failure.Pcap != "" {
			if failure.Capture, err = beside.read(failure.Pcap, false); err != nil {
				return fmt.Errorf("the packets of %s: %w", result.Title(), err)
			}
		}
	}
	for i := range p.Findings {
		finding := &p.Findings[i]
		if finding.Replay == "" {
			continue
		}
		if finding.Recording, err = beside.read(finding.Replay, true); err != nil {
			return fmt.Errorf("the replay of %q: %w", finding.Title, err)
		}
		if p.steps[i], err = countSteps(finding.Recording); err != nil {
			return fmt.Errorf("the replay of %q: %s %w", finding.Title, finding.Replay, err)
		}
		finding.Replay = ""
	}
	return nil
}

func (r *Report) checkPart() error {
	// These two name the merged report's folder.
	for _, name := range []string{r.Plugin, r.Kind()} {
		if !filepath.IsLocal(name) || name == "." || strings.ContainsRune(name, filepath.Separator) {
			return fmt.Errorf("it is not a report of rdmacheck: %q is no name for a plugin or target", name)
		}
	}
	switch {
	case r.MergedParts > 0:
		return errors.New("it is no shard, but has been merged already")
	case r.Shard == nil:
		return errors.New("it is no shard: its run had no --shard")
	case !slices.Contains(r.Shard.Stacks, r.Name()):
		return fmt.Errorf("it is of %s, which its shard does not list", r.Name())
	}
	if err := r.Shard.check(); err != nil {
		return fmt.Errorf("it is part %s, but %w", r.Shard, err)
	}
	return nil
}

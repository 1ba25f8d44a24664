package report

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
)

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
			if failure.Capture, err = beside.read(failure.Pcap); err != nil {
				return fmt.Errorf("the packets of %s: %w", result.Title(), err)
			}
		}
	}
	for i := range p.Findings {
		finding := &p.Findings[i]
		if finding.Replay == "" {
			continue
		}
		if finding.Recording, err = beside.readJSON(finding.Replay); err != nil {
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

package report

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Merge joins all the parts of one run, and refuses any other set.
func Merge(parts []Part) (run Run, err error) {
	if len(parts) == 0 {
		return nil, errors.New("there is no part to merge")
	}
	stacks, err := match(parts)
	if err != nil {
		return nil, err
	}
	interrupted := slices.ContainsFunc(parts, func(p Part) bool { return p.Interrupted })
	for _, own := range stacks {
		merged := mergeStack(own)
		merged.Interrupted = interrupted
		run = append(run, merged)
	}
	run.DemandProof("no part came to a verdict")
	return run, nil
}

func mergeStack(parts []Part) *Report {
	merged := New(parts[0].Seed, parts[0].Strict)
	merged.Version, merged.Command = parts[0].Version, parts[0].Command
	merged.MergedParts, merged.Stack = len(parts), stackOf(parts)
	merged.Started = slices.MinFunc(parts, func(a, b Part) int { return a.Started.Compare(b.Started) }).Started
	var rules []Rule
	var awaited []AwaitedFinding
	for _, part := range parts {
		rules = append(rules, part.Rules...)
		merged.Measurements = append(merged.Measurements, part.Measurements...)
		// The parts ran side by side.
		merged.Seconds = max(merged.Seconds, part.Seconds)
		merged.Stress = append(merged.Stress, part.Stress...)
		merged.StaleKnown = lists.Union(merged.StaleKnown, part.StaleKnown...)
		merged.Spared = AddSparings(merged.Spared, part.Spared...)
		awaited = append(awaited, part.Shard.AwaitedFindings...)
		merged.AddFaults(part.Faults...)
		for _, trouble := range part.Errors {
			merged.Errors = append(merged.Errors, fmt.Sprintf("part %s: %s", part.Shard, trouble))
		}
		if part.Interrupted {
			merged.Errors = append(merged.Errors, fmt.Sprintf("part %s was interrupted", part.Shard))
		}
	}
	merged.Results = append(merged.Results,
		foldStress(interleave(parts, func(p Part) []Result { return p.Results }))...)
	merged.Sweep = interleave(parts, func(p Part) []Swept { return p.Sweep })
	merged.Findings = append(merged.Findings, mergeFindings(parts)...)
	merged.CiteRules(rules)
	merged.RateHits()
	for _, entry := range awaitedByAll(parts) {
		merged.NoteIfStale(entry)
	}
	if len(merged.Errors) == 0 {
		merged.NoteStaleFindings(awaited)
	}
	return merged
}

func stackOf(parts []Part) Stack {
	stack := parts[max(0, slices.IndexFunc(parts, Part.opened))].Stack
	var accelerators []string
	for _, part := range lists.Keep(parts, Part.opened) {
		accelerators = lists.Union(accelerators, part.Accelerator)
		stack.Unmodelled = lists.Union(stack.Unmodelled, part.Unmodelled...)
	}
	stack.Accelerator = strings.Join(accelerators, ", ")
	return stack
}

// interleave undoes the dealing of [Shard.Has].
func interleave[T any](parts []Part, itemsOf func(Part) []T) (all []T) {
	for turn, more := 0, true; more; turn++ {
		more = false
		for _, part := range parts {
			if items := itemsOf(part); turn < len(items) {
				all, more = append(all, items[turn]), true
			}
		}
	}
	return all
}

// foldStress keeps, of the results of one name, the one with the worst verdict.
func foldStress(results []Result) (folded []Result) {
	severity := func(r Result) int {
		return slices.Index([]Verdict{Unsupported, Skipped, Pass, Deviation, Error, Fail}, r.Verdict)
	}
	places := map[string]int{}
	for _, result := range results {
		place, seen := places[result.Title()]
		if !seen || result.Suite != StressSuite {
			places[result.Title()], folded = len(folded), append(folded, result)
			continue
		}
		kept := &folded[place]
		seconds, cutShort := kept.Seconds+result.Seconds, kept.CutShort+result.CutShort
		findings := lists.Union(kept.Findings, result.Findings...)
		if severity(result) > severity(*kept) {
			*kept = result
		}
		kept.Seconds, kept.Findings, kept.CutShort = seconds, findings, cutShort
	}
	return folded
}

// mergeFindings keeps, of each finding, the replay with the fewest steps.
func mergeFindings(parts []Part) (findings []Finding) {
	var fewestSteps []int
	for _, part := range parts {
		for i, finding := range part.Findings {
			place := slices.IndexFunc(findings, finding.Joins)
			if place < 0 {
				findings, fewestSteps = append(findings, finding), append(fewestSteps, part.steps[i])
				continue
			}
			kept := &findings[place]
			kept.Merge(finding)
			if finding.Recording != nil && (kept.Recording == nil || part.steps[i] < fewestSteps[place]) {
				kept.Recording, fewestSteps[place] = finding.Recording, part.steps[i]
			}
		}
	}
	return findings
}

// awaitedByAll leaves out the entries of a rule that any part judged only partly.
func awaitedByAll(parts []Part) (awaited []Awaited) {
	busy := lists.Keep(parts, func(p Part) bool { return p.opened() || len(p.Errors) > 0 || p.Interrupted })
	for i, part := range busy {
		if i == 0 {
			awaited = part.Shard.Awaited
		}
		awaited = lists.Keep(awaited, func(entry Awaited) bool {
			return slices.ContainsFunc(part.Shard.Awaited, func(other Awaited) bool {
				other.Origin = entry.Origin
				return other == entry
			})
		})
	}
	return awaited
}

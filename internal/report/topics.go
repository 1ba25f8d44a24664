package report

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// KnownButStrict starts the reason of a spec that fails only because of --strict.
const KnownButStrict = "known, but --strict is set: "

// A Topic is one list of what is worth a look. The terminal, summary.md and the page show the same ones.
type Topic struct {
	Heading string
	// Verdict is the one that its notes stand for, if any.
	Verdict Verdict
	Notes   []Note
}

// A Note is one item of a topic.
type Note struct {
	Report *Report
	Text   string
	// Results are the places in the report of the results that it is about.
	Results []int
	// Detail and Replay are those of a finding.
	Detail, Replay string
}

// News is what no known list has, what kept the run from an answer, and where the lists are out of date.
func (run Run) News() []Topic {
	return run.topics(func(r *Report) []Topic {
		return []Topic{
			{"New failures", Fail, r.failureNotes(false)},
			{"New findings", Fail, r.findingNotes(false)},
			{"Hit rates", "", plainNotes(r.HitRates)},
			{"Errors of the lab", Error, append(r.verdictNotes(Error), plainNotes(r.Errors)...)},
			{"Known entries to review", "", plainNotes(r.StaleKnown)},
		}
	})
}

// Known is what the run met of the known lists.
func (run Run) Known() []Topic {
	return run.topics(func(r *Report) []Topic {
		return []Topic{
			{"Known, and failed by --strict", Fail, r.failureNotes(true)},
			{"Known deviations (--strict fails them)", Deviation, r.verdictNotes(Deviation)},
			{"Known findings", Deviation, r.findingNotes(true)},
		}
	})
}

// Background is how the run went.
func (run Run) Background() []Topic {
	return run.topics(func(r *Report) []Topic {
		return []Topic{
			{"Not run", Skipped, r.verdictNotes(Unsupported, Skipped)},
			{"Refused as the driver loaded, since the device does not model it", "", plainNotes(r.Unmodelled)},
			{"Set by the driver, and neither used nor compared by the device", "", plainNotes(r.Unchecked)},
			{"Faults", "", plainNotes(r.Faults)},
			{"Not injected, because of a known entry", "", plainNotes(r.Spared)},
			{"Load", "", plainNotes(r.Stress)},
			{"Who decided", "", plainNotes(r.Shares())},
		}
	})
}

// topics joins those of all reports, and leaves out those with no notes.
func (run Run) topics(topicsOf func(*Report) []Topic) []Topic {
	joined := topicsOf(&Report{})
	for _, r := range run {
		for i, topic := range topicsOf(r) {
			for _, note := range topic.Notes {
				note.Report, note.Text = r, Printable(note.Text)
				joined[i].Notes = append(joined[i].Notes, note)
			}
		}
	}
	return lists.Keep(joined, func(topic Topic) bool { return len(topic.Notes) > 0 })
}

func plainNotes[T string | Share | Sparing | HitRate | Fault | Stressed](items []T) []Note {
	return lists.Map(items, func(item T) Note { return Note{Text: fmt.Sprint(item)} })
}

func (r *Report) verdictNotes(verdicts ...Verdict) []Note {
	return r.reasonNotes(func(result Result) bool { return slices.Contains(verdicts, result.Verdict) })
}

// failureNotes leaves out those of stress, each of which only repeats a finding.
func (r *Report) failureNotes(known bool) []Note {
	return r.reasonNotes(func(result Result) bool {
		return result.Verdict == Fail && result.Suite != StressSuite && r.failsOnlyByStrict(result) == known
	})
}

// failsOnlyByStrict takes either reason that a stored report may give: the entry's, or the known finding.
func (r *Report) failsOnlyByStrict(result Result) bool {
	gives := func(known bool) bool {
		return slices.ContainsFunc(r.Findings, Finding{Title: FirstLine(result.Reason), Known: known}.Joins)
	}
	return r.Strict && (strings.HasPrefix(result.Reason, KnownButStrict) || (gives(true) && !gives(false)))
}

// reasonNotes has a note for each distinct reason of the chosen results, which names their rules, or a sweep's verbs.
func (r *Report) reasonNotes(chosen func(Result) bool) (notes []Note) {
	places, subjects := map[string]int{}, map[string][]string{}
	for i, result := range r.Results {
		if !chosen(result) {
			continue
		}
		subject := result.Rule
		if len(r.Sweep) > 0 {
			subject = result.Name
		}
		for _, reason := range result.reasons() {
			if subjects[reason] == nil {
				places[reason], notes = len(notes), append(notes, Note{Text: reason})
			}
			note := &notes[places[reason]]
			note.Results, subjects[reason] = append(note.Results, i), lists.Union(subjects[reason], subject)
		}
	}
	for i, note := range notes {
		notes[i].Text = someOf(subjects[note.Text], 4) + ": " + note.Text
	}
	return notes
}

// reasons are a line for each known cause that the result met. Of any other reason, later lines are detail.
func (r Result) reasons() []string {
	switch {
	case r.Verdict == Deviation:
		return strings.Split(r.Reason, "\n")
	case strings.HasPrefix(r.Reason, KnownButStrict):
		return strings.Split(strings.ReplaceAll(r.Reason, "\n", "\n"+KnownButStrict), "\n")
	}
	return []string{FirstLine(r.Reason)}
}

func (r *Report) findingNotes(known bool) (notes []Note) {
	blamed := map[string][]int{}
	for i, result := range r.Results {
		for _, title := range result.Findings {
			blamed[title] = append(blamed[title], i)
		}
	}
	for _, finding := range lists.Keep(r.Findings, func(f Finding) bool { return f.Known == known }) {
		age := map[bool]string{true: "known", false: "new"}[known]
		text := fmt.Sprintf("%s (%s, seen %d times)", finding.Title, age, finding.Count)
		const named = 3
		for _, cause := range finding.Causes[:min(named, len(finding.Causes))] {
			text += "\n  " + finding.describe(cause)
		}
		if more := len(finding.Causes) - named; more > 0 {
			text += fmt.Sprintf("\n  and %d more points", more)
		}
		if len(finding.Causes) > 0 && finding.Causes[0].Repeat != "" && (!known || r.Strict) {
			text += "\n  repeat: " + finding.Causes[0].Repeat
		}
		notes = append(notes, Note{Text: text, Results: blamed[finding.Title],
			Detail: Printable(strings.TrimSpace(finding.Detail)), Replay: finding.Replay})
	}
	return notes
}

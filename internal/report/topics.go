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
	return run.topics([]topicSource{
		{"New failures", Fail, func(r *Report) []Note { return r.failureNotes(false) }},
		{"New findings", Fail, func(r *Report) []Note { return r.findingNotes(false) }},
		{"Hit rates", "", func(r *Report) []Note { return plainNotes(r.HitRates) }},
		{"Errors of the lab", Error, func(r *Report) []Note {
			return append(r.verdictNotes(Error), plainNotes(r.Errors)...)
		}},
		{"Known entries to review", "", func(r *Report) []Note { return plainNotes(r.StaleKnown) }},
	})
}

// Known is what the run met of the known lists.
func (run Run) Known() []Topic {
	return run.topics([]topicSource{
		{"Known, and failed by --strict", Fail, func(r *Report) []Note { return r.failureNotes(true) }},
		{"Known deviations (--strict fails them)", Deviation, func(r *Report) []Note {
			return r.verdictNotes(Deviation)
		}},
		{"Known findings", Deviation, func(r *Report) []Note { return r.findingNotes(true) }},
	})
}

// Background is how the run went.
func (run Run) Background() []Topic {
	return run.topics([]topicSource{
		{"Not run", Skipped, func(r *Report) []Note { return r.verdictNotes(Unsupported, Skipped) }},
		{"Refused as the driver loaded, since the device does not model it", "", func(r *Report) []Note {
			return plainNotes(r.Unmodelled)
		}},
		{"Faults", "", func(r *Report) []Note { return plainNotes(r.Faults) }},
		{"Not injected, because of a known entry", "", func(r *Report) []Note { return plainNotes(r.Spared) }},
		{"Load", "", func(r *Report) []Note { return plainNotes(r.Stress) }},
		{"Who decided", "", func(r *Report) []Note { return plainNotes(r.Shares()) }},
	})
}

type topicSource struct {
	heading string
	verdict Verdict
	notesOf func(*Report) []Note
}

// topics leaves out those with no notes.
func (run Run) topics(sources []topicSource) (topics []Topic) {
	for _, source := range sources {
		topic := Topic{Heading: source.heading, Verdict: source.verdict}
		for _, r := range run {
			for _, note := range source.notesOf(r) {
				note.Report, note.Text = r, Printable(note.Text)
				topic.Notes = append(topic.Notes, note)
			}
		}
		if len(topic.Notes) > 0 {
			topics = append(topics, topic)
		}
	}
	return topics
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

// reasons are a line for each known cause that the result met. Of any other reason, the lines after the first are
// detail.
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
			text += "\n  " + cause.String()
		}
		if more := len(finding.Causes) - named; more > 0 {
			text += fmt.Sprintf("\n  and %d more points", more)
		}
		notes = append(notes, Note{Text: text, Results: blamed[finding.Title],
			Detail: Printable(strings.TrimSpace(finding.Detail)), Replay: finding.Replay})
	}
	return notes
}

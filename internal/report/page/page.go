// Package page writes report.html: one file that needs no network, and opens on the answer.
// The template has all that is short. Results, of which there may be very many, are data for the page's script.
package page

import (
	"bytes"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style template.CSS
	//go:embed page.js
	script template.JS
)

const (
	// A topic shows its first notes, and has more behind a click.
	openNotes, maxNotes = 6, 200
	maxNoteBytes        = 16 << 10
)

type view struct {
	Policy string
	Style  template.CSS
	Script template.JS

	Answer                  report.Answer
	Tally                   string
	Stacks                  []stack
	News, Known, Background []topic
	Verdicts                []report.Verdict
	Results                 *results
	// HasResults is false for a page of measurements alone.
	HasResults   bool
	Sweeps       []sweep
	Stresses     []stress
	Measurements []measurement
}

type stack struct {
	*report.Report
	Answer report.Answer
	Counts []count
	Files  []link
}

type count struct {
	Verdict report.Verdict
	N       int
}

type topic struct {
	report.Topic
	Open, Folded []note
	Dropped      int
}

type note struct {
	report.Note
	// Stack is empty if the page has only one.
	Stack string
	// Places are those of its results among all of the page.
	Places string
	Files  []link
}

func render(at place, run report.Run) ([]byte, error) {
	page, err := template.New(File).Funcs(template.FuncMap{
		"text":     report.Printable,
		"join":     strings.Join,
		"number":   func(n int) string { return humanize.Comma(int64(n)) },
		"plural":   plural,
		"duration": duration,
	}).Parse(layout)
	if err != nil {
		return nil, err
	}
	var html bytes.Buffer
	err = page.Execute(&html, newView(at, driversFirst(run)))
	return html.Bytes(), err
}

// driversFirst leaves the model for the end, since a reader has come for a driver.
func driversFirst(run report.Run) report.Run {
	var drivers, models report.Run
	for _, r := range run {
		if r.Evidence == report.ModelEvidence {
			models = append(models, r)
		} else {
			drivers = append(drivers, r)
		}
	}
	return append(drivers, models...)
}

func newView(at place, run report.Run) view {
	v := view{
		Policy: fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; base-uri 'none'; form-action 'none'",
			digest(string(style)), digest(string(script))),
		Style: style, Script: script,
		Answer: run.AnswerWithin(at.whole), Tally: tally(run), Verdicts: report.Verdicts, Results: newResults(run),
		HasResults: run.CountResults() > 0,
	}
	folders, firstResult := map[*report.Report]folder{}, map[*report.Report]int{}
	for _, r := range run {
		folders[r], firstResult[r] = folderOf(r, at), len(v.Results.Results)
		v.Results.add(r, folders[r])
		v.Stacks = append(v.Stacks,
			stack{r, report.Run{r}.AnswerWithin(at.whole), countsOf(r), folders[r].links("report.json", "junit.xml")})
		if len(r.Sweep) > 0 {
			v.Sweeps = append(v.Sweeps, newSweep(r))
		}
		for machine := range r.Stress {
			v.Stresses = append(v.Stresses, newStress(r, machine))
		}
		for _, m := range r.Measurements {
			v.Measurements = append(v.Measurements, newMeasurement(r, m))
		}
	}
	v.Measurements = figuresFirst(v.Measurements)
	show := func(topics []report.Topic) (shown []topic) {
		for _, t := range topics {
			var notes []note
			for _, n := range t.Notes[:min(len(t.Notes), maxNotes)] {
				notes = append(notes, newNote(n, len(run) > 1, firstResult[n.Report], folders[n.Report]))
			}
			open := min(len(notes), openNotes)
			shown = append(shown, topic{t, notes[:open], notes[open:], len(t.Notes) - len(notes)})
		}
		return shown
	}
	v.News, v.Known, v.Background = show(run.News()), show(run.Known()), show(run.Background())
	return v
}

func newNote(n report.Note, nameStack bool, firstResult int, files folder) note {
	n.Text, n.Detail = report.Clip(n.Text, maxNoteBytes), report.Clip(n.Detail, maxNoteBytes)
	shown := note{Note: n, Files: files.links(n.Replay)}
	if nameStack {
		shown.Stack = n.Report.Name()
	}
	var places []byte
	for _, place := range n.Results {
		places = fmt.Append(places, firstResult+place, " ")
	}
	shown.Places = strings.TrimSpace(string(places))
	return shown
}

// digest lets the browser run exactly this style or script.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func countsOf(r *report.Report) (counts []count) {
	for _, verdict := range report.Verdicts {
		if n := r.Count(verdict); n > 0 {
			counts = append(counts, count{verdict, n})
		}
	}
	return counts
}

// tally says how much stands behind the answer, so that a run of one rule does not pass for a run of all.
func tally(run report.Run) string {
	rules, totals, measurements := map[string]bool{}, map[report.Verdict]int{}, 0
	for _, r := range run {
		measurements += len(r.Measurements)
		for _, result := range r.Results {
			rules[result.Rule] = true
			totals[result.Verdict]++
		}
	}
	var counts, sentences []string
	for _, verdict := range report.Verdicts {
		if totals[verdict] > 0 {
			counts = append(counts, humanize.Comma(int64(totals[verdict]))+" "+string(verdict))
		}
	}
	if len(counts) > 0 {
		sentences = append(sentences, fmt.Sprintf("%s of %s: %s.", plural(run.CountResults(), "result"),
			plural(len(rules), "rule"), strings.Join(counts, ", ")))
	}
	if measurements > 0 {
		sentences = append(sentences, plural(measurements, "measurement")+".")
	}
	return strings.Join(sentences, " ")
}

func plural(n int, noun string) string {
	return humanize.Comma(int64(n)) + " " + english.PluralWord(n, noun, "")
}

func duration(seconds float64) string {
	if seconds < 120 {
		return fmt.Sprintf("%.1f s", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}

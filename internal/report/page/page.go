// Package page writes report.html: one file that needs no network, and opens on the answer.
// The template has all that is short. Results, of which there may be very many, are data for the page's script.
package page

import (
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"fmt"
	"html/template"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

var (
	//go:embed page.html
	layout string
	//go:embed page.css
	style template.CSS
	//go:embed dom.js
	sharedScript template.JS
	//go:embed results.js
	resultsScript template.JS
	//go:embed coverage.js
	coverageScript template.JS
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
	Sweeps                  []sweep
	Stresses                []stress
	Measurements            []measurement
	Coverage                *report.Coverage
	// Sources are the files of that, fit to be shown.
	Sources coverage.Files
}

type stack struct {
	*report.Report
	Answer report.Answer
	Files  []link
}

type count struct {
	Verdict report.Verdict
	N       int
}

func (c count) String() string { return number(c.N) + " " + string(c.Verdict) }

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

var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New(outdir.Page).Funcs(template.FuncMap{
		"text": report.Printable, "number": number, "plural": plural, "duration": duration, "counts": countsOf,
	}).Parse(layout))
})

// first puts some items before the others, and keeps the order among each.
func first[T any](items []T, wanted func(T) bool) []T {
	return append(lists.Keep(items, wanted), lists.Keep(items, func(item T) bool { return !wanted(item) })...)
}

func newView(at place, run report.Run) view {
	// A reader has come for a driver.
	run = first(run, func(r *report.Report) bool { return r.Evidence != report.ModelEvidence })
	v := view{
		Style: style, Coverage: run.Coverage(),
		Answer: run.Answer(at.whole), Tally: tally(run), Verdicts: report.Verdicts, Results: newResults(run),
	}
	folders, firstResult := map[*report.Report]folder{}, map[*report.Report]int{}
	for _, r := range run {
		folders[r], firstResult[r] = folderOf(r, at), len(v.Results.Results)
		v.Results.add(r, folders[r])
		files := folders[r].links(outdir.Report, outdir.JUnit, outdir.Coverage)
		v.Stacks = append(v.Stacks, stack{r, report.Run{r}.Answer(at.whole), files})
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
	// Those that have only a note would leave holes among the charts.
	v.Measurements = first(v.Measurements, func(m measurement) bool { return m.Figures != nil })
	newNote := func(n report.Note) note {
		n.Text, n.Detail = report.Clip(n.Text, maxNoteBytes), report.Clip(n.Detail, maxNoteBytes)
		places := lists.Map(n.Results, func(i int) string { return fmt.Sprint(firstResult[n.Report] + i) })
		shown := note{Note: n, Places: strings.Join(places, " "), Files: folders[n.Report].links(n.Replay)}
		if len(run) > 1 {
			shown.Stack = n.Report.Name()
		}
		return shown
	}
	show := func(t report.Topic) topic {
		notes := lists.Map(t.Notes[:min(len(t.Notes), maxNotes)], newNote)
		open := min(len(notes), openNotes)
		return topic{t, notes[:open], notes[open:], len(t.Notes) - len(notes)}
	}
	v.News, v.Known = lists.Map(run.News(), show), lists.Map(run.Known(), show)
	v.Background = lists.Map(run.Background(), show)
	v.addScript()
	return v
}

// addScript gives the page what draws its data.
func (v *view) addScript() {
	if len(v.Results.Results) > 0 {
		v.Script += resultsScript
	}
	if v.Coverage != nil && len(v.Coverage.Files) > 0 {
		v.Script += coverageScript
		v.Sources = lists.Map(v.Coverage.Files, func(file coverage.File) coverage.File {
			file.Path, file.Source = report.Printable(file.Path), report.Printable(file.Source)
			return file
		})
	}
	if v.Script != "" {
		v.Script = sharedScript + v.Script
	}
	v.Policy = fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; base-uri 'none'; form-action 'none'",
		digest(string(style)), digest(string(v.Script)))
}

// digest lets the browser run exactly this style or script.
func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func countsOf(run ...*report.Report) (counts []count) {
	for _, verdict := range report.Verdicts {
		if n := report.Run(run).Count(verdict); n > 0 {
			counts = append(counts, count{verdict, n})
		}
	}
	return counts
}

// tally says how much stands behind the answer, so that a run of one rule does not pass for a run of all.
func tally(run report.Run) (text string) {
	rules, measurements := map[string]bool{}, 0
	for _, r := range run {
		measurements += len(r.Measurements)
		for _, result := range r.Results {
			rules[result.Rule] = true
		}
	}
	if counts := lists.Map(countsOf(run...), count.String); len(counts) > 0 {
		text = fmt.Sprintf("%s of %s: %s. ", plural(run.Count(report.Verdicts...), "result"),
			plural(len(rules), "rule"), strings.Join(counts, ", "))
	}
	if measurements > 0 {
		text += plural(measurements, "measurement") + "."
	}
	return strings.TrimSpace(text)
}

func number(n int) string { return humanize.Comma(int64(n)) }

func plural(n int, noun string) string { return number(n) + " " + english.PluralWord(n, noun, "") }

func duration(seconds float64) string {
	if seconds < 120 {
		return fmt.Sprintf("%.1f s", seconds)
	}
	return (time.Duration(seconds) * time.Second).String()
}

// A sweep is the coverage of one report.
type sweep struct {
	*report.Report
	All   report.Family
	Kinds string
	// NotRun counts the variants that the stack lacks.
	NotRun   int
	Families []family
}

type family struct {
	report.Family
	// The bar's segments end at these percentages of the widest bar.
	RefusedEnd, AbsorbedEnd, PointsEnd, MissedEnd float64
}

func newSweep(r *report.Report) sweep {
	families, all := r.Families()
	s := sweep{Report: r, All: all, NotRun: r.Count(report.Unsupported, report.Skipped)}
	widest := 1
	for _, f := range families {
		widest = max(widest, f.Points+f.Missed)
	}
	end := func(points int) float64 { return float64(1000*points/widest) / 10 }
	s.Families = lists.Map(families, func(f report.Family) family {
		return family{f, end(f.Refused), end(f.Refused + f.Absorbed), end(f.Points), end(f.Points + f.Missed)}
	})
	count := func(kind string) string { return fmt.Sprint(all.Kinds[kind], " ", kind) }
	s.Kinds = strings.Join(lists.Map(slices.Sorted(maps.Keys(all.Kinds)), count), ", ")
	return s
}

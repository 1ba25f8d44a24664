package page

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// The failures of a page share evidenceBytes. Their files have the rest.
const (
	evidenceBytes                       = 16 << 20
	leastBytesPerText, mostBytesPerText = 1 << 10, 256 << 10
)

// results are what the script reads. Much repeats from one result to the next, so a result has only
// its places in the other lists.
type results struct {
	Results []result      `json:"results"`
	Rules   list[rule]    `json:"rules"`
	Specs   list[spec]    `json:"specs"`
	Stacks  list[header]  `json:"stacks"`
	Columns list[column]  `json:"columns"`
	Details list[encoded] `json:"details"`

	bytesPerText int
	statements   map[string]report.Rule
}

type result struct {
	Spec    int            `json:"spec"`
	Column  int            `json:"column"`
	Details int            `json:"details"`
	Verdict report.Verdict `json:"verdict"`
	Millis  int            `json:"ms"`
	Round   int            `json:"round,omitempty"`
}

type rule struct {
	ID        string `json:"id"`
	Suite     string `json:"suite"`
	Command   string `json:"command"`
	Statement string `json:"statement"`
	Source    string `json:"source"`
}

type spec struct {
	Rule      int    `json:"rule"`
	Name      string `json:"name"`
	DecidedBy string `json:"decidedBy"`
}

// A header has all that keeps the results of two reports from sharing columns.
type header struct {
	Plugin   string `json:"plugin"`
	Name     string `json:"name"`
	Evidence string `json:"evidence"`
	Proves   string `json:"proves"`
	Defect   string `json:"defect"`
	Kernel   string `json:"kernel"`
	Whole    string `json:"whole"`
}

type column struct {
	Stack int    `json:"stack"`
	Fault string `json:"fault"`
}

type details struct {
	Reason    string         `json:"reason,omitempty"`
	Checks    []report.Check `json:"checks,omitempty"`
	Findings  []string       `json:"findings,omitempty"`
	Location  string         `json:"location,omitempty"`
	Ops       string         `json:"ops,omitempty"`
	KernelLog string         `json:"kernelLog,omitempty"`
	Rerun     string         `json:"rerun,omitempty"`
	Files     []link         `json:"files,omitempty"`
}

// encoded is JSON, which can be compared where its value cannot.
type encoded string

func (e encoded) MarshalJSON() ([]byte, error) { return []byte(e), nil }

// A list holds each item once.
type list[T comparable] struct {
	Items  []T `json:"items,omitempty"`
	places map[T]int
}

func (l *list[T]) placeOf(item T) int {
	if l.places == nil {
		l.places = map[T]int{}
	}
	if _, seen := l.places[item]; !seen {
		l.places[item], l.Items = len(l.Items), append(l.Items, item)
	}
	return l.places[item]
}

func newResults(run report.Run) *results {
	all := &results{statements: map[string]report.Rule{}}
	for _, r := range run {
		for _, cited := range r.Rules {
			all.statements[cited.ID] = cited
		}
	}
	// Each failure has two long texts: its ops and its kernel log.
	texts := 1 + 2*run.Count(report.Fail, report.Error)
	all.bytesPerText = min(max(evidenceBytes/texts, leastBytesPerText), mostBytesPerText)
	return all
}

func (all *results) add(r *report.Report, files folder) {
	text := report.Printable
	stack := all.Stacks.placeOf(header{text(r.Plugin), text(r.Name()), text(r.Evidence), r.Proves(), text(r.Defect),
		text(r.Kernel), r.Describe()})
	replays := map[string]string{}
	for _, finding := range r.Findings {
		replays[finding.Title] = finding.Replay
	}
	for _, each := range r.Results {
		cited := all.statements[each.Rule]
		ruled := all.Rules.placeOf(rule{each.Rule, each.Suite, r.Command, cited.Statement, cited.Source})
		all.Results = append(all.Results, result{
			Spec:    all.Specs.placeOf(spec{ruled, text(each.Name), each.DecidedBy}),
			Column:  all.Columns.placeOf(column{stack, text(each.Pass())}),
			Details: all.Details.placeOf(all.detailsOf(each, files, replays)),
			Verdict: each.Verdict, Millis: int(each.Seconds * 1000), Round: each.Round,
		})
	}
}

func (all *results) detailsOf(r report.Result, files folder, replays map[string]string) encoded {
	head := func(text string) string { return report.Printable(report.Clip(text, all.bytesPerText)) }
	d := details{Reason: head(r.Reason), Findings: lists.Map(r.Findings, head)}
	for _, c := range r.Checks {
		c.Name, c.Expected, c.Observed, c.Known = head(c.Name), head(c.Expected), head(c.Observed), head(c.Known)
		d.Checks = append(d.Checks, c)
	}
	if f := r.Failure; f != nil {
		d.Location, d.Ops, d.KernelLog = head(f.Location), all.lastOps(f.Ops), head(f.KernelLog)
		// A rerun command that was cut would run something else.
		d.Rerun, d.Files = report.Printable(f.Rerun), files.links(f.File, f.Pcap)
	}
	for _, title := range r.Findings {
		d.Files = append(d.Files, files.links(replays[title])...)
	}
	text, _ := json.Marshal(d) // It has only strings.
	return encoded(text)
}

// lastOps keeps the end, which is where the spec failed.
func (all *results) lastOps(ops []string) string {
	first := len(ops)
	for left := all.bytesPerText; first > 0 && left > 0; left -= len(ops[first]) + 1 {
		first--
	}
	text := report.Clip(strings.Join(ops[first:], "\n"), 2*all.bytesPerText)
	if first > 0 {
		text = fmt.Sprintf("(%d earlier ones are in the report)\n%s", first, text)
	}
	return report.Printable(text)
}

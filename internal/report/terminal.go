package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/jedib0t/go-pretty/v6/table"
	"github.com/jedib0t/go-pretty/v6/text"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Summary is the closing text of a run: one table, what is worth a look, and the answer.
func (run Run) Summary() string {
	var out strings.Builder
	for _, r := range lists.Keep(run, func(r *Report) bool { return len(r.Results) > 0 }) {
		fmt.Fprintln(&out, r.Describe())
	}
	latencies := run.table(func(r *Report) Table { return LatencyTable(r.Stress...) })
	for _, t := range []Table{run.table((*Report).sweepTable), latencies, run.suiteTable()} {
		if t != nil {
			fmt.Fprintf(&out, "\n%s\n\n", t)
			break
		}
	}
	for _, r := range lists.Keep(run, func(r *Report) bool { return len(r.Measurements) > 0 }) {
		fmt.Fprint(&out, r.Describe(), "\n\n", strings.Join(lists.Map(r.Measurements, Measurement.text), ""))
	}
	out.WriteString(run.Coverage().text())
	for _, topic := range slices.Concat(run.Background(), run.Known(), run.News()) {
		fmt.Fprintf(&out, "%s:\n", topic.Heading)
		for _, note := range topic.Notes {
			fmt.Fprintf(&out, "  %s\n", strings.ReplaceAll(run.line(note, topic), "\n", "\n  "))
		}
		out.WriteString("\n")
	}
	answer := run.Answer(nil)
	if run[0].Interrupted {
		answer.Word += " (interrupted)"
	}
	took := fmt.Sprintf("%.1f s", run[0].Seconds)
	if !run[0].onlyMeasures() {
		took = fmt.Sprintf("%d results in %s", run.Count(Verdicts...), took)
	}
	fmt.Fprintf(&out, "%s: %s, seed %d.\n", answer.Word, took, run[0].Seed)
	for _, limit := range answer.Limits {
		fmt.Fprintln(&out, limit)
	}
	return Printable(out.String())
}

func (m Measurement) text() string {
	if len(m.Series) == 0 {
		return fmt.Sprintf("%s: %s: %s\n\n", m.Feature, m.Title, strings.Join(m.Notes, " "))
	}
	return fmt.Sprintf("%s: %s (%s)\n%s\n%s\n  %s\n\n", m.Feature, m.Title, m.Unit, m.Label(), m.Table(),
		strings.Join(m.Notes, "\n  "))
}

func (run Run) line(note Note, topic Topic) string {
	line := note.Text
	if note.Replay != "" {
		title := FirstLine(line)
		line = title + ": " + note.Replay + line[len(title):]
	}
	if len(run) > 1 {
		line = note.Report.Name() + ": " + line
	}
	// No failure has shown its evidence.
	if note.Detail != "" && len(note.Results) == 0 && (topic.Verdict == Fail || note.Report.Strict) {
		line += "\n  " + strings.ReplaceAll(note.Detail, "\n", "\n  ")
	}
	return line
}

// String lays the table out for a terminal.
func (t Table) String() string {
	writer := table.NewWriter()
	writer.SetStyle(table.Style{Box: table.BoxStyle{PaddingRight: "  "}})
	writer.SuppressTrailingSpaces()
	var columns []table.ColumnConfig
	for i := range t[0] {
		if t.Numeric(i) {
			columns = append(columns, table.ColumnConfig{Number: i + 1, Align: text.AlignRight})
		}
	}
	writer.SetColumnConfigs(columns)
	writer.ImportGrid([][]string(t))
	return writer.Render()
}

// How many ops and lines of kernel log [Result.Explain] shows.
const (
	Brief      = 30
	everything = math.MaxInt
)

// Title names the spec and its fault.
func (r Result) Title() string {
	title := fmt.Sprintf("%s %s [%s]", r.Rule, r.Name, r.Pass())
	if r.Round > 0 {
		title += fmt.Sprint(" round ", r.Round)
	}
	return title
}

// Explain gives the title, and what the kernel log does not have.
func (f Finding) Explain() string {
	text := f.Title
	if len(f.Causes) > 0 {
		text += "\npoint: " + f.Causes[0].String()
		for _, frame := range f.Causes[0].Stack {
			text += "\n  " + frame + f.Sources.Describe(frame)
		}
	}
	if f.Kind != KernelFinding {
		text += "\n" + f.Detail
	}
	return strings.TrimSpace(text)
}

// Explain gives the verdict with its evidence, as plain text.
func (r Result) Explain(lines int) string {
	var text strings.Builder
	section := func(heading, body string) {
		body = strings.TrimRight(body, "\n")
		if body != "" {
			fmt.Fprintf(&text, "  %-11s %s\n", heading, strings.ReplaceAll(body, "\n", "\n"+strings.Repeat(" ", 14)))
		}
	}
	fmt.Fprintf(&text, "%s %s\n", strings.ToUpper(string(r.Verdict)), r.Title())
	if r.Failure != nil {
		section("rule", r.Failure.Statement)
	}
	section("reason", r.Reason)
	for _, check := range r.Checks {
		if check.Verdict != Pass {
			section("check", fmt.Sprintf("%s (%s)", check.Name, check.Kind))
			section("  expected", check.Expected)
			section("  observed", check.Observed)
			section("  known", check.Known)
		}
	}
	if failure := r.Failure; failure != nil {
		section("at", failure.Location)
		ops := failure.Ops
		if cut := len(ops) - lines; cut > 0 {
			ops = append([]string{fmt.Sprintf("(%d earlier ones are in the report)", cut)}, ops[cut:]...)
		}
		section("ops", strings.Join(ops, "\n"))
		log := strings.Split(strings.TrimSpace(failure.KernelLog), "\n")
		if cut := len(log) - lines; cut > 0 {
			log = append(log[:lines], fmt.Sprintf("(%d more lines are in the report)", cut))
		} else if log[0] == "" {
			log[0] = "(nothing)"
		}
		section("kernel log", strings.Join(log, "\n"))
		section("packets", failure.Pcap)
		section("rerun", failure.Rerun)
	}
	return Printable(text.String())
}

package report

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// Describe says in one line what was tested.
func (s Stack) Describe() string {
	return Printable(fmt.Sprintf("%s on %s (%s): Linux %s, rdma-core %s, device %s; evidence: %s",
		s.Plugin, s.Target, s.Accelerator, s.Kernel, s.RDMACore, s.Device, s.Evidence))
}

// Summary is the closing text of a run: a table by suite and fault, what is
// worth a look, and the answer.
func (r *Report) Summary() string {
	var text strings.Builder
	if len(r.Results) > 0 {
		fmt.Fprintf(&text, "%s\n\n", r.Describe())
		r.writeTable(&text)
	}
	list := func(heading string, items []string) {
		if len(items) > 0 {
			fmt.Fprintf(&text, "%s:\n  %s\n\n", heading, strings.ReplaceAll(strings.Join(items, "\n"), "\n", "\n  "))
		}
	}
	var faults, findings []string
	for _, fault := range r.Faults {
		faults = append(faults, fmt.Sprintf("%s fired %d times in %.1f s", fault.Name, fault.Fired, fault.Seconds))
	}
	for _, finding := range r.Findings {
		age := map[bool]string{true: "known", false: "new"}[finding.Known]
		findings = append(findings, fmt.Sprintf("%s (%s, seen %d times)", finding.Title, age, finding.Count))
	}
	list("Faults", faults)
	list("Known deviations (--strict fails them)", r.reasons(Deviation))
	list("Not run", r.reasons(Unsupported, Skipped))
	list("Known entries to review", r.StaleKnown)
	list("Findings", findings)
	list("Failed", r.reasons(Fail))
	list("Errors of the lab", slices.Concat(r.reasons(Error), r.Errors))

	answer := map[int]string{ExitConforms: "Conforms", ExitFailed: "Does not conform", ExitLabBroken: "No answer"}[r.ExitStatus()]
	if r.Interrupted {
		answer += " (interrupted)"
	}
	fmt.Fprintf(&text, "%s: %d results in %.1f s, seed %d.\n", answer, len(r.Results), r.Seconds, r.Seed)
	return Printable(text.String())
}

func (r *Report) writeTable(text *strings.Builder) {
	type row struct{ suite, fault string }
	var rows []row
	counts := map[row]map[Verdict]int{}
	for _, result := range r.Results {
		key := row{result.Suite, result.Fault}
		if counts[key] == nil {
			rows, counts[key] = append(rows, key), map[Verdict]int{}
		}
		counts[key][result.Verdict]++
	}
	slices.SortStableFunc(rows, func(a, b row) int { return strings.Compare(a.suite, b.suite) })

	cells := "suite\tfault"
	for _, verdict := range verdicts {
		cells += "\t" + string(verdict)
	}
	for _, key := range rows {
		cells += "\n" + key.suite + "\t" + key.fault
		for _, verdict := range verdicts {
			cells += fmt.Sprintf("\t%*d", len(verdict), counts[key][verdict])
		}
	}
	// Writing to a strings.Builder cannot fail.
	table := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0)
	_, _ = table.Write([]byte(cells + "\n\n"))
	_ = table.Flush()
}

// reasons lists each rule's distinct reasons for the given verdicts.
func (r *Report) reasons(verdicts ...Verdict) (lines []string) {
	for _, result := range r.Results {
		line := result.Rule + ": " + firstLine(result.Reason)
		if slices.Contains(verdicts, result.Verdict) && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

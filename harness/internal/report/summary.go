package report

import (
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
)

// Name tells the stacks of a run apart.
func (s Stack) Name() string { return s.Plugin + " on " + s.Target }

// Describe says in one line what was tested.
func (s Stack) Describe() string {
	what := fmt.Sprintf(": Linux %s, rdma-core %s, device %s", s.Kernel, s.RDMACore, s.Device)
	if s.Accelerator != "" {
		what = " (" + s.Accelerator + ")" + what
	}
	if s.Evidence == ModelEvidence {
		what = ": the software NIC, and no real driver"
	}
	if len(s.Modules) > 0 {
		what += ", with " + strings.Join(s.Modules, " and ")
	}
	if s.RDMACoreDir != "" {
		what += ", libraries from " + s.RDMACoreDir
	}
	if s.Defect != "" {
		what += ", with the defect " + s.Defect
	}
	return Printable(s.Name() + what + "; monitors: " + strings.Join(s.Monitors, ", ") + "; evidence: " + s.Evidence + s.describeMachines())
}

// Summary is the closing text of a run: one table, what is worth a look, and the answer.
func (run Run) Summary() string {
	var text strings.Builder
	if tested := slices.DeleteFunc(slices.Clone(run), func(r *Report) bool { return len(r.Results) == 0 }); len(tested) > 0 {
		for _, r := range tested {
			fmt.Fprintln(&text, r.Describe())
		}
		cells := run.suiteCells()
		if slices.ContainsFunc(run, func(r *Report) bool { return len(r.Sweep) > 0 }) {
			cells = run.sweepCells()
		} else if slices.ContainsFunc(run, func(r *Report) bool { return len(r.Stress) > 0 }) {
			cells = run.stressCells()
		}
		// Writing to a strings.Builder cannot fail.
		table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
		_, _ = table.Write([]byte(cells + "\n\n"))
		_ = table.Flush()
	}
	list := func(heading string, itemsOf func(*Report) []string) {
		var lines []string
		for _, r := range run {
			for _, item := range itemsOf(r) {
				if len(run) > 1 {
					item = r.Name() + ": " + item
				}
				lines = append(lines, item)
			}
		}
		if len(lines) > 0 {
			fmt.Fprintf(&text, "%s:\n  %s\n\n", heading, strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n  "))
		}
	}
	list("Load", (*Report).loadLines)
	list("Who decided", (*Report).deciderLines)
	list("Refused as the driver loaded, since the device does not model it", func(r *Report) []string { return r.Unmodelled })
	list("Faults", (*Report).faultLines)
	list("Known deviations (--strict fails them)", func(r *Report) []string { return r.reasons(Deviation) })
	list("Not run", func(r *Report) []string { return r.reasons(Unsupported, Skipped) })
	list("Known entries to review", func(r *Report) []string { return r.StaleKnown })
	list("Findings", (*Report).findingLines)
	list("Failed", func(r *Report) []string { return r.reasons(Fail) })
	list("Hit rates", (*Report).hitRateLines)
	list("Errors of the lab", func(r *Report) []string { return append(r.reasons(Error), r.Errors...) })
	text.WriteString(run.answer())
	return Printable(text.String())
}

func (run Run) answer() string {
	answer := map[int]string{ExitConforms: "Conforms", ExitFailed: "Does not conform", ExitLabBroken: "No answer"}[run.ExitStatus()]
	if run[0].Interrupted {
		answer += " (interrupted)"
	}
	var results, modelled int
	for _, r := range run {
		if results += len(r.Results); r.Evidence == ModelEvidence {
			modelled += len(r.Results)
		}
	}
	answer += fmt.Sprintf(": %d results in %.1f s, seed %d.\n", results, run[0].Seconds, run[0].Seed)
	switch modelled {
	case 0:
		return answer
	case results:
		return answer + "All are the model's, and say nothing of any driver.\n"
	}
	return answer + fmt.Sprintf("%d are the model's, and say nothing of any driver.\n", modelled)
}

// suiteCells has a row for each suite of each stack. A lone stack has room for its faults too.
func (run Run) suiteCells() string {
	cells := "\nplugin\ttarget\tevidence\tsuite"
	if len(run) == 1 {
		cells += "\tfault"
	}
	for _, verdict := range verdicts {
		cells += "\t" + string(verdict)
	}
	for _, r := range run {
		rows, counts := r.tally(len(run) == 1)
		for _, row := range rows {
			cells += "\n" + strings.Join([]string{r.Plugin, r.Target, r.Evidence, row}, "\t")
			for _, verdict := range verdicts {
				cells += fmt.Sprintf("\t%*d", len(verdict), counts[row][verdict])
			}
		}
	}
	return cells
}

func (r *Report) tally(byFault bool) (rows []string, counts map[string]map[Verdict]int) {
	var suites []string
	rowsOf := map[string][]string{}
	counts = map[string]map[Verdict]int{}
	for _, result := range r.Results {
		row := result.Suite
		if byFault {
			row += "\t" + result.Fault
		}
		if rowsOf[result.Suite] == nil {
			suites = append(suites, result.Suite)
		}
		if counts[row] == nil {
			rowsOf[result.Suite], counts[row] = append(rowsOf[result.Suite], row), map[Verdict]int{}
		}
		counts[row][result.Verdict]++
	}
	for _, suite := range suites {
		rows = append(rows, rowsOf[suite]...)
	}
	return rows, counts
}

// deciderLines keeps what our own device did from passing for the vendor's work.
func (r *Report) deciderLines() (lines []string) {
	for _, decider := range [][2]string{{"driver", "the real driver and library"}, {"device", "our emulated device, which says nothing of firmware or silicon"}} {
		counts := map[Verdict]int{}
		for _, result := range r.Results {
			if result.DecidedBy == decider[0] && result.Verdict.Judged() {
				counts[result.Verdict]++
			}
		}
		if r.Evidence == EmulatedEvidence && len(counts) > 0 && len(r.Stress) == 0 {
			lines = append(lines, fmt.Sprintf("%d pass, %d deviation, %d fail: %s", counts[Pass], counts[Deviation], counts[Fail], decider[1]))
		}
	}
	return lines
}

func (r *Report) faultLines() (lines []string) {
	for _, fault := range r.Faults {
		lines = append(lines, fmt.Sprintf("%s fired %d times in %.1f s", fault.Name, fault.Fired, fault.Seconds))
	}
	return lines
}

func (r *Report) findingLines() (lines []string) {
	for _, finding := range r.Findings {
		age := map[bool]string{true: "known", false: "new"}[finding.Known]
		line := fmt.Sprintf("%s (%s, seen %d times)", finding.Title, age, finding.Count)
		if finding.Replay != "" {
			line += ": " + finding.Replay
		}
		const named = 3
		for _, cause := range finding.Causes[:min(named, len(finding.Causes))] {
			line += "\n  " + cause.String()
		}
		if more := len(finding.Causes) - named; more > 0 {
			line += fmt.Sprintf("\n  and %d more points", more)
		}
		// No failure has shown its evidence.
		if r.failsOn(finding) && !r.blames(finding) {
			line += "\n  " + strings.ReplaceAll(strings.TrimSpace(finding.Detail), "\n", "\n  ")
		}
		lines = append(lines, line)
	}
	return lines
}

// reasons lists the distinct reasons for the given verdicts, each with its rules.
func (r *Report) reasons(verdicts ...Verdict) (lines []string) {
	rules := map[string][]string{}
	for _, result := range r.Results {
		reason := firstLine(result.Reason)
		if len(r.Sweep) > 0 {
			result.Rule = result.Name
		}
		if !slices.Contains(verdicts, result.Verdict) || slices.Contains(rules[reason], result.Rule) {
			continue
		}
		if rules[reason] == nil {
			lines = append(lines, reason)
		}
		rules[reason] = append(rules[reason], result.Rule)
	}
	for i, reason := range lines {
		const named = 4
		which := rules[reason]
		if len(which) > named+1 {
			which = append(which[:named], fmt.Sprintf("%d more", len(which)-named))
		}
		lines[i] = strings.Join(which, ", ") + ": " + reason
	}
	return lines
}

package report

import (
	"fmt"
	"math"
	"strings"
)

// How many ops and lines of kernel log [Result.Explain] shows.
const (
	Brief      = 30
	everything = math.MaxInt
)

// Title names the spec and its fault.
func (r Result) Title() string {
	title := fmt.Sprintf("%s %s [%s]", r.Rule, r.Name, r.Fault)
	if r.Round > 0 {
		title += fmt.Sprint(" round ", r.Round)
	}
	return title
}

// Explain gives the title, and what the kernel log does not have.
func (f Finding) Explain() string {
	text := f.Title
	if len(f.Causes) > 0 {
		text += "\npoint: " + strings.Join(append([]string{f.Causes[0].String()}, f.Causes[0].Stack...), "\n  ")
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

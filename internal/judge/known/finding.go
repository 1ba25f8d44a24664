package known

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Finding excuses those that have one of its titles, and fit each other key that it has.
type Finding struct {
	Title Choice `yaml:"title"`
	// Caller is a function among the finding's frames.
	Caller Choice `yaml:"caller"`
	Rule   Choice `yaml:"rule"`
	// Disruption is a kind that was started during the spec, the trial or the episode.
	Disruption Choice `yaml:"disruption"`
	// Verb and Failure are those of a sweep's trial.
	Verb    Choice `yaml:"verb"`
	Failure Choice `yaml:"failure"`
	// Intermittent says that a race decides it, so a run that does not meet it shows nothing.
	Intermittent bool `yaml:"intermittent"`
	// After is what version 1 has for a failure and a verb. Parse moves it there.
	After string `yaml:"after"`
	Cause `yaml:",inline"`
}

// A Choice is one value, or a list of which any will do.
type Choice []string

// UnmarshalYAML takes both forms.
func (c *Choice) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind == yaml.SequenceNode {
		return node.Decode((*[]string)(c))
	}
	*c = Choice{""}
	return node.Decode(&(*c)[0])
}

// admits is true of a key that was left out.
func (c Choice) admits(fits func(string) bool) bool {
	return len(c) == 0 || slices.ContainsFunc(c, fits)
}

var circumstance = regexp.MustCompile(
	`, (?:after a failure in (.+) during|after (bad arguments) to) (\S+)$|, in (\S+) with no failure$`)

// migrate gives the keys that version 1 has in After, or in the end of a title that was copied from a sweep.
func (f *Finding) migrate() {
	if f.After != "" {
		failure, verb, _ := strings.Cut(f.After, " during ")
		f.Failure, f.Verb, f.After = Choice{failure}, Choice{verb}, ""
	}
	if len(f.Title) != 1 || f.InSweep() {
		return
	}
	if match := circumstance.FindStringSubmatch(f.Title[0]); match != nil && match[4] != "" {
		f.Failure, f.Verb = Choice{report.NoFailure}, Choice{match[4]}
	} else if match != nil {
		f.Failure, f.Verb = Choice{match[1] + match[2]}, Choice{match[3]}
	}
}

// InSweep reports whether the entry is kept to some trials of a sweep.
func (f Finding) InSweep() bool { return len(f.Verb)+len(f.Failure) > 0 }

// HasTrigger reports whether the entry says when it is due.
func (f Finding) HasTrigger() bool { return f.InSweep() || len(f.Rule) > 0 }

// A key narrows an entry. In a sentence, its values follow the word.
type key struct {
	name, word string
	values     Choice
}

func (f Finding) keys() []key {
	return []key{{"caller", "below", f.Caller}, {"rule", "under", f.Rule}, {"verb", "in", f.Verb},
		{"disruption", "after", f.Disruption},
		{"failure", "with the failure", f.Failure}}
}

// Absence is what to say if the entry is stale.
func (f Finding) Absence() string {
	text := fmt.Sprintf("%q did not occur", f.Title[0])
	for _, key := range f.keys() {
		if len(key.values) > 0 {
			text += " " + key.word + " " + strings.Join(key.values, " or ")
		}
	}
	if !f.HasTrigger() {
		text += "; give the rule or verb that it needs, or mark it intermittent"
	}
	return text
}

// HasVerb reports whether the entry holds for a verb of the sweep.
func (f Finding) HasVerb(verb string) bool {
	return f.Verb.admits(func(name string) bool { return report.Covers(name, verb) })
}

// fitsVerb takes any variant for a program's, of which only the family can be told.
func (f Finding) fitsVerb(c report.Cause) bool {
	return f.HasVerb(c.Verb) ||
		c.Case != "" && f.Verb.admits(func(name string) bool { return report.FamilyOf(name) == c.Verb })
}

// HasFailure reports whether the entry holds after a failure of this origin.
func (f Finding) HasFailure(failure string) bool {
	return f.Failure.admits(func(name string) bool { return name == failure })
}

// titlesOf gives each title by which the entry may name a finding.
func (f Finding) titlesOf(finding report.Finding) []string {
	titles := []string{finding.Title}
	for _, cause := range finding.Causes {
		for _, alias := range cause.Aliases {
			titles = append(titles, finding.During(report.NewCause(cause.Verb, alias, cause.Point)).Title)
		}
	}
	// Without a verb or a failure, a title that locates nothing would excuse every error path of a sweep.
	if f.InSweep() || len(f.Disruption) > 0 {
		titles = append(titles, finding.Headline())
	}
	// A caller can stand in for the title's function, which may be a helper that another release lacks.
	if len(f.Caller) > 0 && (f.InSweep() || finding.Title == finding.Headline()) {
		titles = append(titles, finding.Problem)
	}
	return lists.Map(titles, report.OneLine)
}

func (f Finding) excuses(finding report.Finding) bool {
	titles := f.titlesOf(finding)
	return slices.ContainsFunc(f.Title, func(title string) bool { return slices.Contains(titles, title) }) &&
		f.Caller.admits(func(function string) bool { return slices.Contains(finding.Frames, function) }) &&
		f.Rule.admits(func(rule string) bool { return rule == finding.Rule }) &&
		f.Disruption.admits(func(kind string) bool { return slices.Contains(finding.Disruptions, kind) }) &&
		(!f.InSweep() || slices.ContainsFunc(finding.Causes, func(c report.Cause) bool {
			return f.fitsVerb(c) && slices.ContainsFunc(c.Failures(), f.HasFailure)
		}))
}

// Excusing returns the entries for one occurrence.
func (l List) Excusing(finding report.Finding) []Finding {
	return lists.Keep(l.Findings, func(entry Finding) bool { return entry.excuses(finding) })
}

// Spares reports whether an entry keeps a failure from being injected into an op, and says so for the report. Only
// a sweep knows at which point it has injected one, so anywhere else a known error path would pass for a new fault.
func (l List) Spares(op *wire.Op, shortage *wire.Shortage) (report.Sparing, bool) {
	layer, verb := layerFailedBy(shortage), strings.ReplaceAll(op.Name(), "_", "-")
	fitsVerb := func(name string) bool { return report.FamilyOf(name) == verb && !ofOtherTransport(name, op) }
	fitsFailure := func(origin string) bool { return layerOf(origin) == layer }
	for _, entry := range l.Findings {
		if layer != "" && entry.InSweep() && entry.Verb.admits(fitsVerb) && entry.Failure.admits(fitsFailure) {
			return report.Sparing{Entry: entry.Origin, Verb: verb, Layer: layer, Count: 1}, true
		}
	}
	return report.Sparing{}, false
}

// The parts of the stack that a failure may be in.
const library, kernel, device = "library", "kernel", "device"

// layerFailedBy is empty for a limit, which makes no point fail.
func layerFailedBy(shortage *wire.Shortage) string {
	switch shortage.GetOf().(type) {
	case *wire.Shortage_Mallocs:
		return library
	case *wire.Shortage_KernelOperations:
		return kernel
	case *wire.Shortage_Command:
		return device
	}
	return ""
}

// layerOf is empty for a trial that injects nothing.
func layerOf(origin string) string {
	switch origin {
	case report.NoFailure, report.BadArguments:
		return ""
	case "malloc":
		return library
	case strings.ToUpper(origin): // Commands are named in capitals.
		return device
	}
	return kernel
}

// ofOtherTransport is true of "create-qp/xrc-recv" for the create of an RC QP.
func ofOtherTransport(verb string, op *wire.Op) bool {
	_, variant, _ := strings.Cut(strings.TrimSuffix(verb, "-srq"), "/")
	transport, named := wire.QpType_value[strings.ToUpper(strings.ReplaceAll(variant, "-", "_"))]
	return named && wire.QpType(transport) != op.GetCreateQp().GetType()
}

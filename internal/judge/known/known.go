// Package known reads lists of the deviations and findings that a driver is known to have.
package known

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
	"go.yaml.in/yaml/v3"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/yamlfile"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Format reads the file for [Parse].
var Format = yamlfile.Format{
	Name: "known list", Oldest: 1, Newest: 2, MaxBytes: 1 << 20,
	Keys: `the keys are version, deviations and findings;
a deviation has rule, check and observed and may have api and poll_singly;
a finding has title and may have caller, rule, verb and failure;
both have function and reason, and may have intermittent, kernel, rdma_core, stack and variant`,
}

// A List is one or more known lists.
type List struct {
	Deviations []Deviation `yaml:"deviations"`
	Findings   []Finding   `yaml:"findings"`
}

// A Deviation excuses one value of one named check.
type Deviation struct {
	Rule     string `yaml:"rule"`
	Check    string `yaml:"check"`
	Observed string `yaml:"observed"`
	// API, unless empty, is the only one through which it is excused.
	API string `yaml:"api"`
	// Intermittent says that a race decides it, so a run that does not meet it shows nothing.
	Intermittent bool `yaml:"intermittent"`
	// PollSingly says that the fault is in ibv_next_poll, where it would spoil any spec by chance.
	PollSingly bool `yaml:"poll_singly"`
	Cause      `yaml:",inline"`
}

// Through reports whether the entry is for an API, as a result has it.
func (d Deviation) Through(api string) bool {
	return d.API == "" || d.API == cmp.Or(api, report.ClassicAPI)
}

// Cause says what is at fault, and in which versions.
type Cause struct {
	Function string `yaml:"function"`
	Reason   string `yaml:"reason"`
	// Kernel and RDMACore are constraints such as ">= 6.1, < 6.5". Empty means any.
	Kernel   string `yaml:"kernel"`
	RDMACore string `yaml:"rdma_core"`
	// Variant, unless empty, is that of the emulated device on which alone it shows, or after "!" on which it does not.
	Variant string `yaml:"variant"`
	// Stack is [UserStack], for which empty stands, or [KernelStack], or "both".
	Stack string `yaml:"stack"`
	// Origin is the entry's file and line.
	Origin string `yaml:"-"`
}

// The stacks are those of --stack.
const (
	UserStack   = "user"
	KernelStack = "kernel"
	bothStacks  = "both"
)

// Explain gives the function and the reason in one line.
func (c Cause) Explain() string {
	return report.OneLine(c.Function + ": " + c.Reason)
}

// Parse reads a list, and names it source in errors. A file with no content is an empty list.
func Parse(source string, data []byte) (List, error) {
	file, fileVersion, err := yamlfile.Decode[List](Format, source, data)
	if err != nil {
		return List{}, err
	}
	// The nodes have the entries' lines.
	var outline struct{ Deviations, Findings []yaml.Node }
	if yaml.Unmarshal(data, &outline) != nil || len(file.Deviations) != len(outline.Deviations) ||
		len(file.Findings) != len(outline.Findings) {
		return List{}, Format.Malformed(source, errors.New("an entry is empty"))
	}

	var errs []error
	for i := range file.Deviations {
		d := &file.Deviations[i]
		d.Origin = fmt.Sprintf("%s:%d", source, outline.Deviations[i].Line)
		errs = append(errs, d.validate([]field{{"rule", &d.Rule}, {"check", &d.Check}, {"observed", &d.Observed}}))
		if d.API != "" && !slices.Contains(report.APIs, d.API) {
			errs = append(errs, fmt.Errorf("known list %s: api is %q; write classic or extended", d.Origin, d.API))
		}
	}
	for i := range file.Findings {
		f := &file.Findings[i]
		f.Origin = fmt.Sprintf("%s:%d", source, outline.Findings[i].Line)
		errs = append(errs, f.check(fileVersion, &outline.Findings[i]))
		f.migrate()
	}
	if err := yamlfile.JoinFirst(errs); err != nil {
		return List{}, err
	}
	return file, nil
}

func (f *Finding) check(fileVersion int, node *yaml.Node) error {
	f.After = report.OneLine(f.After)
	switch {
	case fileVersion == 1 && (len(f.Title) > 1 || f.Caller != nil || f.Rule != nil || f.InSweep() || f.Intermittent):
		return fmt.Errorf("known list %s: a finding's caller, rule, verb, failure, intermittent or second title "+
			"needs the line \"version: 2\"", f.Origin)
	case fileVersion > 1 && f.After != "":
		return fmt.Errorf("known list %s: version 2 has no after; for \"malloc during open\", write \"failure: "+
			"malloc\" and \"verb: open\"", f.Origin)
	}
	for _, name := range f.Disruption {
		if _, exists := wire.Disruption_Kind_value[strings.ToUpper(strings.ReplaceAll(name, "-", "_"))]; !exists {
			return fmt.Errorf("known list %s: there is no disruption %q", f.Origin, name)
		}
	}
	var written map[string]yaml.Node
	_ = node.Decode(&written) // It has been decoded once.
	var matched []field
	for _, key := range append([]key{{name: "title", values: f.Title}}, f.keys()...) {
		// A key that is left empty would otherwise stand for any value.
		if _, isWritten := written[key.name]; len(key.values) == 0 && (isWritten || key.name == "title") {
			key.values = Choice{""}
		}
		for i := range key.values {
			matched = append(matched, field{key.name, &key.values[i]})
		}
	}
	return f.validate(matched)
}

type field struct {
	key   string
	value *string
}

// validate also puts each value on one line, however the file has folded it.
func (c *Cause) validate(matched []field) error {
	for _, f := range matched {
		if strings.Contains(*f.value, "*") {
			return fmt.Errorf("known list %s: %s has a wildcard; an entry matches exact values", c.Origin, f.key)
		}
	}
	for _, f := range append(matched, field{"function", &c.Function}, field{"reason", &c.Reason}) {
		*f.value = report.OneLine(*f.value)
		if *f.value == "" {
			return fmt.Errorf("known list %s: the entry has no %s", c.Origin, f.key)
		}
	}
	if !slices.Contains([]string{"", UserStack, KernelStack, bothStacks}, c.Stack) {
		return fmt.Errorf("known list %s: stack is %q; write user, kernel or both", c.Origin, c.Stack)
	}
	for _, f := range []field{{"kernel", &c.Kernel}, {"rdma_core", &c.RDMACore}} {
		*f.value = report.OneLine(*f.value)
		if _, err := parseVersions(*f.value); err != nil {
			return fmt.Errorf(
				"known list %s: %s is %q; write a series such as \"6.1\", or a range such as \">= 6.1, < 6.5\"",
				c.Origin, f.key, *f.value)
		}
	}
	return nil
}

// parseVersions takes a bare "6.1" for the whole series, as a user would mean it.
func parseVersions(text string) (version.Constraints, error) {
	if text == "" {
		return nil, nil
	}
	if regexp.MustCompile(`^\d+(\.\d+)?$`).MatchString(text) {
		text = "~> " + text + ".0"
	}
	return version.NewConstraint(text)
}

// Join returns the entries of both lists.
func (l List) Join(other List) List {
	return List{slices.Concat(l.Deviations, other.Deviations), slices.Concat(l.Findings, other.Findings)}
}

// For keeps the entries that hold for these versions, or for those of one of the machines.
func (l List) For(kernel, rdmaCore string, machines ...report.Machine) List {
	machines = append(slices.Clip(machines), report.Machine{Kernel: kernel, RDMACore: rdmaCore})
	holds := func(c Cause) bool {
		return slices.ContainsFunc(machines, func(m report.Machine) bool {
			return admits(c.Kernel, m.Kernel) && admits(c.RDMACore, m.RDMACore)
		})
	}
	return l.keep(holds)
}

// On keeps the entries that hold for a device of these variants.
func (l List) On(variants []string) List {
	return l.keep(func(c Cause) bool {
		name, negated := strings.CutPrefix(c.Variant, "!")
		return name == "" || slices.Contains(variants, name) != negated
	})
}

// Of keeps the entries that hold for the kernel's own verbs, or else for libibverbs.
func (l List) Of(inKernel bool) List {
	return l.keep(func(c Cause) bool { return c.Stack == bothStacks || (c.Stack == KernelStack) == inKernel })
}

func (l List) keep(holds func(Cause) bool) List {
	return List{
		lists.Keep(l.Deviations, func(d Deviation) bool { return holds(d.Cause) }),
		lists.Keep(l.Findings, func(f Finding) bool { return holds(f.Cause) }),
	}
}

// admits looks at a release's leading numbers only: "6.1.0-59-amd64" is 6.1.0, and not a pre-release of it.
func admits(versions, release string) bool {
	constraints, _ := parseVersions(versions) // Parse has checked it.
	if constraints == nil {
		return true
	}
	numbers, err := version.NewVersion(regexp.MustCompile(`^\d+(\.\d+)*`).FindString(release))
	return err == nil && constraints.Check(numbers)
}

// PollsSingly reports whether a rule has to do without ibv_next_poll. That which shows the fault does not.
func (l List) PollsSingly(rule string) bool {
	faults := lists.Keep(l.Deviations, func(d Deviation) bool { return d.PollSingly })
	return len(faults) > 0 && !slices.ContainsFunc(faults, func(d Deviation) bool { return d.Rule == rule })
}

// Deviation finds the entry for this very value of a check.
func (l List) Deviation(rule, api, check, observed string) (Cause, bool) {
	for _, d := range l.Deviations {
		if d.Rule == rule && d.Through(api) && d.Check == report.OneLine(check) &&
			d.Observed == report.OneLine(observed) {
			return d.Cause, true
		}
	}
	return Cause{}, false
}

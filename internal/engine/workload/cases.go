package workload

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Case is one program to run.
type Case struct {
	// Name starts with its workload's.
	Name     string
	Workload *Workload
	argv     []string
	// timeout is 0 for none.
	timeout time.Duration
}

// Words gives what selects the case again: flags, and what follows all flags.
func (c Case) Words() (flags, last []string) {
	if c.Workload.Command != nil {
		return nil, append([]string{"--"}, c.Workload.Command...)
	}
	return []string{"--workload", c.Workload.Flag, "--case", c.Name}, nil
}

// Settings is nil for a case that takes the device as it comes.
func (c Case) Settings() *wire.DeviceSettings {
	var without []string
	for group, capability := range c.Workload.Without {
		if report.Covers(c.Workload.String()+"/"+group.text, c.Name) {
			without = append(without, capability)
		}
	}
	if without == nil {
		return nil
	}
	return &wire.DeviceSettings{Without: slices.Sorted(slices.Values(without))}
}

// LackIn says why a lab cannot have those settings, if it cannot.
func (c Case) LackIn(info lab.Info) string {
	for _, capability := range c.Settings().GetWithout() {
		if !slices.Contains(info.Capabilities, capability) {
			return "it takes an emulated device that can switch " + capability + " off"
		}
	}
	return ""
}

// A Selection is what the user has asked for.
type Selection struct {
	Workloads []*Workload
	// Names are those of cases or their groups, with or without the workload's. It is empty for all.
	Names []string
	// Timeout is nil unless it is given.
	Timeout *time.Duration
}

// mostCases bounds a report, and Ginkgo's tree.
const mostCases = 10_000

// Cases gives those that are selected. If a workload lists its own, a guest is booted for that.
func (s Selection) Cases(ctx context.Context, vm *target.VM) (all []Case, err error) {
	guest := &lister{ctx: ctx, vm: vm}
	defer guest.close()
	for _, w := range s.Workloads {
		own, err := s.casesOf(w, guest)
		if err != nil {
			return nil, fmt.Errorf("list the cases of %s: %w", w, err)
		}
		all = append(all, own...)
	}
	for _, name := range s.Names {
		if !slices.ContainsFunc(all, func(c Case) bool { return c.matches(name) }) {
			const shown = 40
			return nil, usage.Unknown("case", name, slices.Compact(lists.Map(all, func(c Case) string {
				if _, own, _ := strings.Cut(c.Name, "/"); len(all) > shown {
					return report.FamilyOf(own)
				}
				return c.Name
			})))
		}
	}
	isChosen := func(c Case) bool { return len(s.Names) == 0 || slices.ContainsFunc(s.Names, c.matches) }
	return lists.Keep(all, isChosen), nil
}

func (c Case) matches(name string) bool {
	return report.Covers(name, c.Name) || report.Covers(c.Workload.String()+"/"+name, c.Name)
}

func (s Selection) casesOf(w *Workload, guest *lister) ([]Case, error) {
	timeout := *cmp.Or(s.Timeout, new(cmp.Or(w.Timeout.Duration, DefaultTimeout)))
	newCase := func(name string, body script) Case {
		return Case{w.String() + "/" + name, w, w.shell(body, name), timeout}
	}
	switch {
	case w.Command != nil:
		return []Case{{w.String(), w, w.Command, timeout}}, nil
	case len(w.Cases) > 0:
		return lists.Map(w.Cases, func(c writtenCase) Case { return newCase(c.name.text, c.script) }), nil
	}
	names, err := guest.list(newCase("list", w.List))
	return lists.Map(names, func(name string) Case { return newCase(name, w.Run) }), err
}

// shell has a script end at its first command that fails.
func (w *Workload) shell(body script, arguments ...string) []string {
	return append([]string{"/bin/sh", "-ec", w.Prelude.text + "\n" + body.text, w.String()}, arguments...)
}

// A lister has a guest from when it is first needed. A workload's scripts never run on this machine.
type lister struct {
	ctx context.Context
	vm  *target.VM
	lab lab.Lab
}

func (l *lister) close() {
	if l.lab != nil {
		l.lab.Close()
	}
}

func (l *lister) list(c Case) (names []string, err error) {
	if l.lab == nil {
		if l.lab, _, err = lab.Boot(l.ctx, l.vm.Another()); err != nil {
			return nil, err
		}
	}
	var listed strings.Builder
	if err := c.serve(l.lab); err != nil {
		return nil, err
	}
	if outcome, err := c.run(l.lab, Attempt{Stdout: &listed}); err != nil {
		return nil, err
	} else if outcome.Ending != "" {
		return nil, fmt.Errorf("%s\n%s", outcome.Ending, outcome.Output)
	}
	seen := map[string]bool{}
	for line := range strings.Lines(listed.String()) {
		switch name := strings.TrimSpace(line); {
		case name == "" || seen[name]:
		case !validName.MatchString(name):
			return nil, fmt.Errorf("it has printed %q, and %s", report.Clip(name, 80), aboutNames)
		case len(names) == mostCases:
			return nil, fmt.Errorf("there are more than %d", mostCases)
		default:
			names, seen[name] = append(names, name), true
		}
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("it has printed none")
	}
	return names, nil
}

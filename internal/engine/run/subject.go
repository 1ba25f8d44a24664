package run

import (
	"fmt"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A Plugin is a binary that has described itself.
type Plugin struct {
	// Flag is what --plugin calls it.
	Flag, Path string
	Manifest   *wire.Manifest
}

// Targets lists those that may have a device for the plugin. A guest has what a
// software driver makes, or what the plugin emulates.
func (p Plugin) Targets() []string {
	if p.Manifest.GetLinkType() == "" && !p.Manifest.GetEmulates() {
		return []string{ModelTarget, target.Host, target.SSH}
	}
	return []string{ModelTarget, VMTarget, target.Host, target.SSH}
}

// RunsOn reports whether a target is among them.
func (p Plugin) RunsOn(target string) bool {
	return isMachine(target) || slices.Contains(p.Targets(), target)
}

// NoDevice is the [UsageError] for a plugin that does not run on a target.
func (p Plugin) NoDevice(target string) error {
	return Usagef("%s has no device on the target %s; it runs on the model, and on real machines",
		p.Manifest.GetName(), target)
}

func (p Plugin) defects() []string { return names(p.Manifest.GetDefects(), (*wire.Defect).GetName) }

// A subject is one plugin on one target. It gets a report of its own.
type subject struct {
	Plugin
	// target is the kind, and the stack has a machine's address.
	target string
	known  known.List

	// The rest belongs to the process that runs its specs.
	// vm is prepared before the run, and belongs to the lab once there is one.
	vm         *target.VM
	unprepared error
	lab        lab.Lab
	stack      report.Stack
	broken     bool
	// inspected has the spec that each of the lab's inspections ended.
	inspected map[int]report.Result
	// met has the origins of the entries that have excused a finding.
	met map[string]bool
	// soFar is what has been judged of a run that has not ended.
	soFar   *report.Report
	unsaved bool
}

// pair gives each target the plugins that can run on it with the plan's defect. It
// leaves out no plugin that was asked for by name, and no target.
func (r *Runner) pair(plugins []Plugin) (subjects []*subject, err error) {
	if plugins, err = r.withDefect(plugins); err != nil {
		return nil, err
	}
	for _, target := range r.Targets {
		before, present, unreached := len(subjects), plugins, error(nil)
		if isMachine(target) && len(r.Plugins) == 0 && len(plugins) > 1 {
			// One report carries the error.
			if present, unreached = r.Present(r.ctx, r.Agent, plugins); unreached != nil {
				present = plugins[:1]
			}
		}
		for _, plugin := range plugins {
			switch {
			case slices.ContainsFunc(subjects[before:], func(s *subject) bool {
				return s.stack.Plugin == plugin.Manifest.GetName()
			}):
				return nil, Usagef("two plugins are called %s, and the report could not tell them apart",
					plugin.Manifest.GetName())
			case plugin.RunsOn(target) && slices.Contains(present, plugin):
				s, err := r.newSubject(plugin, target)
				if err != nil {
					return nil, err
				}
				s.unprepared, subjects = unreached, append(subjects, s)
			case len(r.Plugins) > 0:
				return nil, plugin.NoDevice(target)
			case unreached == nil:
				_, _ = fmt.Fprintf(r.Progress, "Leaving out %s on %s, where it has no device.\n",
					plugin.Manifest.GetName(), target)
			}
		}
		if len(subjects) == before {
			return nil, Usagef("no plugin has a device on the target %s", target)
		}
	}
	return subjects, nil
}

func (p *Plan) withDefect(plugins []Plugin) ([]Plugin, error) {
	if p.Defect == "" {
		return plugins, nil
	}
	lacks := func(plugin Plugin) bool { return !slices.Contains(plugin.defects(), p.Defect) }
	having := slices.DeleteFunc(slices.Clone(plugins), lacks)
	if len(having) == 0 || (len(p.Plugins) > 0 && len(having) < len(plugins)) {
		lacking := slices.DeleteFunc(slices.Clone(plugins), func(plugin Plugin) bool { return !lacks(plugin) })
		return nil, Usagef("unknown defect %q for %s; `rdmacheck list defects` has the choices",
			p.Defect, strings.Join(names(lacking, func(plugin Plugin) string {
				return plugin.Manifest.GetName()
			}), ", "))
	}
	return having, nil
}

func (p *Plan) newSubject(plugin Plugin, target string) (*subject, error) {
	name := plugin.Manifest.GetName()
	s := &subject{Plugin: plugin, known: p.userKnown, inspected: map[int]report.Result{}, met: map[string]bool{},
		stack: report.Stack{Plugin: name, Target: target, Monitors: []string{}}}
	s.target = s.stack.Kind()
	shipped, err := known.Parse(name+"/known.yaml", []byte(plugin.Manifest.GetKnown()))
	if err != nil {
		return nil, UsageError{err}
	}
	// A plugin's own list is about its real driver.
	if target != ModelTarget {
		s.known = shipped.Join(s.known)
	}
	return s, nil
}

// knownFor keeps the entries that hold for the versions that were tested.
func (s *subject) knownFor(stack report.Stack) known.List {
	return s.known.For(stack.Kernel, stack.RDMACore, stack.Machines...)
}

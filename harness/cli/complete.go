package cli

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// choices are the values that the shell offers for a flag.
type choices struct {
	list func() []string
	// joiner is what stands between several values, if the flag takes several.
	joiner string
	// orPath says that a path will do too.
	orPath bool
}

// addCompletion adds the command that writes a shell's script, and the values for the commands that root has so far.
func addCompletion(ctx context.Context, root *cobra.Command, program Program) {
	root.InitDefaultCompletionCmd()
	if command, _, err := root.Find([]string{"completion"}); err == nil {
		// Left to itself, cobra would answer an unknown shell with its help and exit 0.
		command.RunE = func(*cobra.Command, []string) error {
			return usage.Errorf("completion needs a shell: bash, zsh, fish or powershell")
		}
	}
	for name, offered := range flagChoices(ctx, program) {
		for _, command := range root.Commands() {
			_ = command.RegisterFlagCompletionFunc(name, offered.complete) // It fails where there is no such flag.
		}
	}
}

func flagChoices(ctx context.Context, program Program) map[string]choices {
	options := program.options()
	plugins := func() []string { return slices.Sorted(maps.Keys(installed(pluginPrefix))) }
	targets := func() []string { return []string{settings.Model, settings.VM, "host", "ssh://"} }
	defects := func() []string {
		listed, _ := listDefects(ctx) // The command itself will say what is wrong.
		return lists.Map(listed, func(d listedDefect) string { return d.Name })
	}
	variants := func() (names []string) {
		asked, _ := askPlugins(ctx, nil, installed(pluginPrefix))
		for _, plugin := range asked {
			names = lists.Union(names, adapter.Variants(plugin.Manifest)...)
		}
		return names
	}
	return map[string]choices{
		"plugin": {list: plugins, joiner: ",", orPath: true},
		"target": {list: targets, joiner: ","},
		"kernel": {list: image.KernelNames, orPath: true},
		"suite":  {list: options.SuiteNames, joiner: ","},
		"rule":   {list: options.RuleIDs, joiner: ","},
		"fault":  {list: options.FaultNames, joiner: "+"},
		"api":    {list: func() []string { return report.APIs }, joiner: ","},
		"phase":  {list: stress.Phases, joiner: ","},
		"defect": {list: defects},

		"workload":  {list: workload.Shipped, joiner: ",", orPath: true},
		"sanitizer": {list: settings.Sanitizers},
		"accel":     {list: settings.Accelerators},
		"transport": {list: settings.Transports},
		"rdma-core": {list: func() []string { return []string{"debian:latest"} }, orPath: true},

		"device-variant": {list: variants, joiner: ","},
	}
}

func (c choices) complete(_ *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var matches []string
	earlier := ""
	if c.joiner != "" {
		earlier = typed[:strings.LastIndex(typed, c.joiner)+1]
	}
	for _, value := range c.list() {
		if strings.HasPrefix(earlier+value, typed) {
			matches = append(matches, earlier+value)
		}
	}
	switch {
	case len(matches) == 0 && c.orPath:
		return nil, cobra.ShellCompDirectiveDefault
	case len(matches) == 1 && strings.HasSuffix(matches[0], "://"):
		return matches, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveNoSpace
	}
	return matches, cobra.ShellCompDirectiveNoFileComp
}

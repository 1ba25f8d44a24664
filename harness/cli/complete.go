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
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

// choices are the values that the shell offers for a flag.
type choices struct {
	list func(context.Context) []string
	// joiner is what stands between several values, if the flag takes several.
	joiner string
	// orPath says that a path will do too.
	orPath bool
}

// addCompletion adds the command that writes a shell's script, and the values for the commands that root has so far.
func addCompletion(root *cobra.Command, program Program) {
	root.InitDefaultCompletionCmd()
	if command, _, err := root.Find([]string{"completion"}); err == nil {
		// Left to itself, cobra would answer an unknown shell with its help and exit 0.
		command.RunE = func(*cobra.Command, []string) error {
			return usage.Errorf("completion needs a shell: bash, zsh, fish or powershell")
		}
	}
	for name, offered := range flagChoices(program) {
		for _, command := range root.Commands() {
			_ = command.RegisterFlagCompletionFunc(name, offered.complete) // It fails where there is no such flag.
		}
	}
}

func flagChoices(program Program) map[string]choices {
	options := program.options()
	among := func(values ...string) func(context.Context) []string {
		return func(context.Context) []string { return values }
	}
	return map[string]choices{
		"plugin": {list: pluginNames, joiner: ",", orPath: true},
		"target": {list: among(settings.Model, settings.VM, "host", "ssh://"), joiner: ","},
		"kernel": {list: among(image.KernelNames()...), orPath: true},
		"suite":  {list: among(options.SuiteNames()...), joiner: ","},
		"rule":   {list: among(options.RuleIDs()...), joiner: ","},
		"fault":  {list: among(options.FaultNames()...), joiner: "+"},
		"phase":  {list: among(stress.Phases()...), joiner: ","},
		"defect": {list: defectNames},
	}
}

func pluginNames(context.Context) []string { return slices.Sorted(maps.Keys(installed(pluginPrefix))) }

func defectNames(ctx context.Context) []string {
	defects, _ := listDefects(ctx) // The command itself will say what is wrong.
	return lists.Map(defects, func(d listedDefect) string { return d.Name })
}

func (c choices) complete(command *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
	var matches []string
	earlier := ""
	if c.joiner != "" {
		earlier = typed[:strings.LastIndex(typed, c.joiner)+1]
	}
	for _, value := range c.list(command.Context()) {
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

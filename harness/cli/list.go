package cli

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"text/template"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func listCommand(program Program) *cobra.Command {
	var asJSON, asMarkdown bool
	topics := []string{"rules", "faults", "defects", "plugins"}
	command := &cobra.Command{
		Use:   "list " + strings.Join(topics, "|"),
		Short: "List the rules, faults, defects or plugins",
		Args:  cobra.ExactArgs(1), ValidArgs: topics,
		RunE: func(command *cobra.Command, arguments []string) error {
			switch topic := arguments[0]; {
			case !slices.Contains(topics, topic):
				return usage.Unknown("list", topic, topics)
			case asMarkdown && (asJSON || topic != "rules"):
				return usage.Errorf("--markdown goes with `list rules` alone")
			case asMarkdown:
				return writeReference(program)
			case topic == "rules":
				return show(listRules(program), asJSON)
			case topic == "faults":
				return show(listFaults(program), asJSON)
			case topic == "defects":
				defects, err := listDefects(command.Context())
				if err != nil {
					return err
				}
				return show(defects, asJSON)
			}
			asked, _ := askPlugins(command.Context(), nil, installed(pluginPrefix)) // To have none is no error here.
			return show(lists.Map(asked, describePlugin), asJSON)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVar(&asMarkdown, "markdown", false, "print the rule reference")
	return command
}

// show prints items as JSON, or each one's tab-separated cells as a table.
func show[T interface{ cells() string }](items []T, asJSON bool) error {
	if asJSON {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(append([]T{}, items...))
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, item := range items {
		_, _ = fmt.Fprintln(table, report.Printable(item.cells())) // Flush reports the error.
	}
	return table.Flush()
}

type listedRule struct {
	ID        string     `json:"id"`
	Suite     string     `json:"suite"`
	Statement string     `json:"statement"`
	Source    string     `json:"source"`
	Specs     []run.Spec `json:"specs"`
}

func (r listedRule) cells() string {
	return fmt.Sprintf("%s\t%s\t%d specs\t%s", r.ID, r.Suite, len(r.Specs), r.Statement)
}

func listRules(program Program) (rules []listedRule) {
	specs := run.ListSpecs(program.Suites)
	for _, suite := range program.Suites {
		for _, rule := range suite.Rules {
			own := lists.Keep(specs, func(spec run.Spec) bool { return spec.Rule == rule.ID })
			rules = append(rules, listedRule{rule.ID, suite.Name, rule.Statement, rule.Source, own})
		}
	}
	return rules
}

type listedFault struct {
	Name    string         `json:"name"`
	Summary string         `json:"summary"`
	Options []listedOption `json:"options"`
}

type listedOption struct {
	Name    string `json:"name"`
	Default string `json:"default"`
	Summary string `json:"summary"`
}

func (f listedFault) cells() string {
	text := f.Name + "\t" + f.Summary
	for _, option := range f.Options {
		text += fmt.Sprintf("\n  %s=%s\t%s", option.Name, option.Default, option.Summary)
	}
	return text
}

func listFaults(program Program) []listedFault {
	faults := []listedFault{{run.NoFault, "the clean pass", []listedOption{}}}
	for _, fault := range slices.Concat(program.Faults, run.ProgramFaults()) {
		listed := listedFault{fault.Name(), fault.Summary(), []listedOption{}}
		options := flag.NewFlagSet(fault.Name(), flag.ContinueOnError)
		fault.Configure(options)
		options.VisitAll(func(f *flag.Flag) {
			listed.Options = append(listed.Options, listedOption{f.Name, f.DefValue, f.Usage})
		})
		faults = append(faults, listed)
	}
	return faults
}

type listedDefect struct {
	Name    string `json:"name"`
	Plugin  string `json:"plugin"`
	Rule    string `json:"rule"`
	Summary string `json:"summary"`
}

func (d listedDefect) cells() string {
	return strings.Join([]string{d.Name, d.Plugin, d.Rule, d.Summary}, "\t")
}

func listDefects(ctx context.Context) (defects []listedDefect, err error) {
	plugins, err := loadPlugins(ctx, nil, installed(pluginPrefix))
	for _, plugin := range plugins {
		for _, d := range plugin.Manifest.GetDefects() {
			defects = append(defects, listedDefect{d.GetName(), plugin.Flag, d.GetRule(), d.GetSummary()})
		}
	}
	return defects, err
}

type listedPlugin struct {
	Name     string `json:"name"`
	Path     string `json:"path"`
	Provider string `json:"provider"`
	// Targets are those on which it may have a device.
	Targets []string `json:"targets"`
	// Variants are those of its emulated device.
	Variants []listedVariant `json:"variants,omitempty"`
	// Error says why the plugin cannot be used.
	Error string `json:"error,omitempty"`
}

type listedVariant struct {
	Name    string `json:"name"`
	Summary string `json:"summary"`
}

func (p listedPlugin) cells() string {
	text := strings.TrimSpace(p.Name + "\t" + p.Path + "\t" + strings.Join(p.Targets, ", ") + p.Error)
	for _, variant := range p.Variants {
		text += "\n  --device-variant " + variant.Name + "\t" + variant.Summary + "\t"
	}
	return text
}

func describePlugin(c candidate) listedPlugin {
	if c.err != nil {
		return listedPlugin{Name: c.Flag, Path: c.Path, Targets: []string{}, Error: report.FirstLine(c.err.Error())}
	}
	variant := func(v *wire.Variant) listedVariant { return listedVariant{v.GetName(), v.GetSummary()} }
	return listedPlugin{Name: c.Flag, Path: c.Path, Provider: c.Manifest.GetProvider(),
		Variants: lists.Map(c.Manifest.GetVariants(), variant),
		Targets:  lists.Keep([]string{settings.Model, settings.VM, target.Host, target.SSH}, c.RunsOn)}
}

const referenceText = `# Rule reference

<!-- Generated from the specs by "make generate". Edit the specs, not this page. -->

Each spec says who decides its outcome: the driver with its library, the device, or the reference, ` +
	`which is Go code in the plugin
and says nothing of the driver. ` +
	`A spec that needs a value of the plugin's [profile](plugins.md#the-profile) is skipped without it.
{{range $suite := .Suites}}
## Suite {{.Name}}

{{.Summary}}
{{range $.Rules}}{{if eq .Suite $suite.Name}}
### {{.ID}}

{{.Statement}}

Source: {{.Source}}.

| Spec | Decided by | Needs |
|---|---|---|
{{range .Specs}}| {{.Name}} | {{.DecidedBy}} | {{join .Needs ", "}} |
{{end}}{{end}}{{end}}{{end}}`

func writeReference(program Program) error {
	page := template.Must(template.New("").Funcs(template.FuncMap{"join": strings.Join}).Parse(referenceText))
	return page.Execute(os.Stdout, struct {
		Program
		Rules []listedRule
	}{program, listRules(program)})
}

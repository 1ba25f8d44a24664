package cli

import (
	"os"
	"strings"
	"text/template"
)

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

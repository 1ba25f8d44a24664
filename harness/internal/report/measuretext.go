package report

import (
	"fmt"
	"strings"
	"text/tabwriter"
)

// Text is the measurement as a terminal shows it.
func (m Measurement) Text() string {
	if len(m.Series) == 0 {
		return fmt.Sprintf("%s: %s: %s\n", m.Feature, m.Title, strings.Join(m.Notes, " "))
	}
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s (%s)\n  %s\n", m.Feature, m.Title, m.Unit, m.Label())
	// Writing to a strings.Builder cannot fail.
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', tabwriter.AlignRight)
	for _, row := range m.Table() {
		_, _ = fmt.Fprintln(table, strings.Join(row, "\t")+"\t")
	}
	_ = table.Flush()
	for _, note := range m.Notes {
		fmt.Fprintln(&text, " ", note)
	}
	return text.String()
}

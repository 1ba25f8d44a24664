package report

import (
	"fmt"
	"strings"
)

// measuredText shows a report's measurements on a terminal.
func (r *Report) measuredText() string {
	if len(r.Measurements) == 0 {
		return ""
	}
	text := r.Describe() + "\n\n"
	for _, m := range r.Measurements {
		if len(m.Series) == 0 {
			text += fmt.Sprintf("%s: %s: %s\n\n", m.Feature, m.Title, strings.Join(m.Notes, " "))
			continue
		}
		text += fmt.Sprintf("%s: %s (%s)\n%s\n%s\n  %s\n\n", m.Feature, m.Title, m.Unit, m.Label(), Table(m.Table()),
			strings.Join(m.Notes, "\n  "))
	}
	return text
}

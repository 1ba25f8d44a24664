package emitc

import (
	_ "embed"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"
)

// runtimeText is a row of parts. Each follows a line "//@ REGEXP", and is kept if the
// code that is kept below it has a match. A part with no regexp is always kept.
//
//go:embed runtime.c.tmpl
var runtimeText string

var (
	runtimeTemplate = template.Must(template.New("runtime").Parse(runtimeText))
	lineComment     = regexp.MustCompile(`//.*`)
)

// link surrounds the program with the helpers that it uses.
func (p *program) link() (string, error) {
	// grace is for the calls themselves, on a slow kernel.
	const grace = time.Minute
	var text strings.Builder
	err := runtimeTemplate.Execute(&text, struct {
		Source                                             string
		Rounds, Neighbours, Seconds, GIDIndex              int
		Port                                               uint8
		Injects, Killed, HasAddresses, HasEvents, HasTasks bool
	}{
		Source: p.source(), Rounds: p.rounds(), Neighbours: p.neighbours(), Seconds: int((grace + p.waits).Seconds()),
		GIDIndex: gidIndex(p.opened), Port: port(p.opened),
		Injects: p.lastNth > 0, Killed: p.killed, HasAddresses: p.hasAddresses, HasEvents: p.hasEvents,
		HasTasks: len(p.tasks) > 0,
	})
	if err != nil {
		return "", err
	}
	var kept, code string
	for _, part := range slices.Backward(strings.Split(text.String(), "//@")[1:]) {
		pattern, body, _ := strings.Cut(part, "\n")
		used, err := regexp.MatchString(`\b(?:`+strings.TrimSpace(pattern)+`)`, code)
		if err != nil {
			return "", err
		}
		if used || pattern == "" {
			kept, code = body+kept, lineComment.ReplaceAllString(body, "")+code
		}
	}
	return kept, nil
}

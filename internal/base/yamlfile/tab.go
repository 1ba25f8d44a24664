package yamlfile

import (
	"bytes"
	"regexp"
	"strconv"
)

var (
	// The parser says the first at the tab's line, and the second where the value before the tab starts.
	tabSymptom = regexp.MustCompile(
		`^yaml: (?:line (\d+): )?found (?:(character that cannot start any token)|a tab character)`)
	tabIndented = regexp.MustCompile(`^[ -]*\t`)
)

// tabBehind gives the line whose tab caused a syntax error, or 0. A tab inside a block of text is no mistake.
func tabBehind(err error, text []byte) int {
	symptom := tabSymptom.FindStringSubmatch(err.Error())
	if symptom == nil {
		return 0
	}
	// The parser does not number the first line.
	from, _ := strconv.Atoi(symptom[1])
	number := 0
	for line := range bytes.Lines(text) {
		number++
		switch {
		case number < from:
		case tabIndented.Match(line):
			return number
		case symptom[2] != "":
			return 0
		}
	}
	return 0
}

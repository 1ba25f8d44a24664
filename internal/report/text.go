package report

import (
	"fmt"
	"regexp"
	"strings"
	"unicode"
)

// terminalEscape matches the ANSI sequences that colour text or move the cursor.
var terminalEscape = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)

// logCommand matches what a CI runner would obey, if it stood in the log. They skip any indent.
var logCommand = regexp.MustCompile(`(?m)^(\s*:)(:[\w-]+( .*)?::)|(##)((vso)?\[)`)

// Printable keeps text from a kernel or a plugin from driving a terminal or a CI runner, or reordering what is around
// it. The result is valid UTF-8.
func Printable(text string) string {
	if strings.ContainsAny(text, "\x1b\r") {
		text = strings.ReplaceAll(terminalEscape.ReplaceAllString(text, ""), "\r\n", "\n")
	}
	if strings.Contains(text, "::") || strings.Contains(text, "##") {
		text = logCommand.ReplaceAllString(text, "$1$4 $2$5")
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' ||
			r > unicode.MaxASCII && unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// OneLine puts one space for each run of blanks and line breaks, and none at the ends.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// Clip keeps the first bytes of a text, and marks the cut.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "… (cut)"
}

// someOf lists the first items, and counts the rest.
func someOf(items []string, named int) string {
	if len(items) > named+1 {
		return fmt.Sprintf("%s, %d more", strings.Join(items[:named], ", "), len(items)-named)
	}
	return strings.Join(items, ", ")
}

// FirstLine has no line break.
func FirstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

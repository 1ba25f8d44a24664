package report

import (
	"regexp"
	"strings"
	"unicode"
)

// terminalEscape matches the ANSI sequences that colour text or move the cursor.
var terminalEscape = regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`)

// Printable keeps text from a kernel or a plugin from driving a terminal, or reordering what is around it.
// The result is valid UTF-8.
func Printable(text string) string {
	if strings.ContainsAny(text, "\x1b\r") {
		text = strings.ReplaceAll(terminalEscape.ReplaceAllString(text, ""), "\r\n", "\n")
	}
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' || r > unicode.MaxASCII && unicode.Is(unicode.Bidi_Control, r) {
			return unicode.ReplacementChar
		}
		return r
	}, text)
}

// Clip keeps the first bytes of a text, and marks the cut.
func Clip(text string, bytes int) string {
	if len(text) <= bytes {
		return text
	}
	return strings.ToValidUTF8(text[:bytes], "") + "… (cut)"
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

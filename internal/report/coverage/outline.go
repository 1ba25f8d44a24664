package coverage

import (
	"regexp"
	"strings"
)

// A statement is a line of a function's body, with those that continue it. The kernel and rdma-core
// indent with tabs and open a function in the first column, which shows their structure with no parser.
type statement struct {
	first, last int
	// depth counts its tabs.
	depth int
	// text is on one line, and has no comments or strings.
	text string
	// conditional says that it stands under an #if.
	conditional bool
}

var (
	noCode = regexp.MustCompile(`(?s)/\*.*?\*/|//[^\n]*|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'`)
	// A guard has the statements below it that are indented further.
	guard = regexp.MustCompile(`^(?:\} ?)?(?:if|else|case|default|switch|while|do|for|\w*for_?each\w*)\b`)
	label = regexp.MustCompile(`^(\w+):$`)
)

// An Outline has the statements of each function of a file.
type Outline [][]statement

// NewOutline takes the text of a file in C.
func NewOutline(source string) (functions Outline) {
	code := noCode.ReplaceAllStringFunc(source, func(text string) string {
		return strings.Repeat("\n", strings.Count(text, "\n"))
	})
	var body []statement
	var open statement
	within, inDirective, conditions := false, false, 0
	for i, line := range strings.Split(code, "\n") {
		text := strings.TrimSpace(line)
		switch {
		case inDirective || strings.HasPrefix(text, "#"):
			inDirective = strings.HasSuffix(text, `\`)
			if strings.HasPrefix(text, "#if") {
				conditions++
			} else if strings.HasPrefix(text, "#endif") {
				conditions--
			}
		case !within:
			within, body, open, conditions = strings.HasPrefix(line, "{"), nil, statement{}, 0
		case strings.HasPrefix(line, "}"):
			within, functions = false, append(functions, body)
		case text != "":
			if open.text == "" {
				depth := len(line) - len(strings.TrimLeft(line, "\t"))
				open = statement{first: i + 1, depth: depth, conditional: conditions > 0}
			}
			open.last, open.text = i+1, strings.TrimSpace(open.text+" "+text)
			if open.isWhole() {
				body, open = append(body, open), statement{}
			}
		}
	}
	return functions
}

func (s statement) isWhole() bool {
	return strings.Count(s.text, "(") <= strings.Count(s.text, ")") &&
		(strings.ContainsAny(s.text[len(s.text)-1:], ";{}") || guard.MatchString(s.text) || label.MatchString(s.text))
}

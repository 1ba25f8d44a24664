package workload

import (
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Each value of the format checks itself as it is read, and so can give its line.

func mistakeAt(node *yaml.Node, format string, arguments ...any) error {
	return &yaml.TypeError{Errors: []string{fmt.Sprintf("line %d: ", node.Line) + fmt.Sprintf(format, arguments...)}}
}

// A name is a workload's or a case's.
type name struct {
	text string
	line int
}

var validName = regexp.MustCompile(`^\w[\w./:+@=\[\]-]{0,199}$`)

const aboutNames = "a name has up to 200 letters, digits and any of _ . / : + @ = [ ] -, but none of those first"

func (n *name) UnmarshalYAML(node *yaml.Node) error {
	if err := node.Decode(&n.text); err != nil {
		return err
	}
	if n.line = node.Line; !validName.MatchString(n.text) {
		return mistakeAt(node, "%q will not do: %s", report.Clip(n.text, 80), aboutNames)
	}
	return nil
}

// A script is for /bin/sh.
type script struct {
	text string
	line int
}

// mostScriptBytes keeps a script and the prelude within one argument of a program.
const mostScriptBytes = 60 << 10

func (s *script) UnmarshalYAML(node *yaml.Node) error {
	if err := node.Decode(&s.text); err != nil {
		return err
	}
	if s.line = node.Line; len(s.text) > mostScriptBytes || strings.ContainsRune(s.text, 0) {
		return mistakeAt(node, "a script has up to %d KiB, and no null byte", mostScriptBytes>>10)
	}
	// With -n the shell only reads it.
	if complaint, err := exec.Command("/bin/sh", "-nc", s.text, "its line").CombinedOutput(); err != nil {
		return mistakeAt(node, "/bin/sh cannot read this script: %s", report.FirstLine(string(complaint)))
	}
	return nil
}

// cases keep the file's order.
type cases []writtenCase

type writtenCase struct {
	name   name
	script script
}

func (c *cases) UnmarshalYAML(node *yaml.Node) error {
	if node.Kind != yaml.MappingNode {
		return mistakeAt(node, "cases has a line NAME: SCRIPT for each")
	}
	for pair := range slices.Chunk(node.Content, 2) {
		var written writtenCase
		if err := pair[0].Decode(&written.name); err != nil {
			return err
		}
		if err := pair[1].Decode(&written.script); err != nil {
			return err
		}
		if written.name.text == "" || strings.TrimSpace(written.script.text) == "" {
			return mistakeAt(pair[0], "a case has a name and a script")
		}
		*c = append(*c, written)
	}
	return nil
}

// A pattern is nil if it is not given. Its ^ and $ match at each line.
type pattern struct{ *regexp.Regexp }

func (p *pattern) UnmarshalYAML(node *yaml.Node) (err error) {
	var text string
	if err := node.Decode(&text); err != nil {
		return err
	}
	if p.Regexp, err = regexp.Compile("(?m)" + text); err != nil {
		return mistakeAt(node, "%s", strings.Replace(err.Error(), "(?m)", "", 1))
	}
	if p.MatchString("") {
		return mistakeAt(node, "this pattern matches nothing at all, and so any output")
	}
	return nil
}

// find gives the first match, or "".
func (p pattern) find(output string) string {
	if p.Regexp == nil {
		return ""
	}
	return p.FindString(output)
}

type duration struct{ time.Duration }

func (d *duration) UnmarshalYAML(node *yaml.Node) (err error) {
	if d.Duration, err = time.ParseDuration(node.Value); err != nil || d.Duration <= 0 {
		return mistakeAt(node, "give a time such as 30s or 5m")
	}
	return nil
}

package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"

	"go.yaml.in/yaml/v3"
)

// parse gives the file's one document, if that is cheap to decode.
func (f Format) parse(source string, text []byte) (*yaml.Node, error) {
	var root yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&root)
	for err == nil {
		var rest yaml.Node
		err = decoder.Decode(&rest)
		if err == nil && rest.Content[0].ShortTag() != "!!null" {
			return nil, fmt.Errorf("%[1]s %[2]s goes on after a \"---\"; a file holds one %[1]s", f.Name, source)
		}
	}
	if line := tabBehind(err, text); line > 0 {
		return nil, fmt.Errorf("%s %s: line %d is indented with a tab, and YAML takes only spaces there",
			f.Name, source, line)
	}
	if errors.Is(err, io.EOF) {
		err = new(budget(8*f.MaxBytes)).spend(&root, 0)
	}
	if err != nil {
		return nil, f.Malformed(source, err)
	}
	return &root, nil
}

// The decoder compares each pair of a mapping's keys, has a message for each equal pair, and decodes
// what an alias names each time anew. These bounds are far beyond any of our formats.
const (
	maxKeys, maxItems, maxDepth = 64, 50_000, 32
	nodeBytes                   = 16
)

// A budget is the bytes that a file may yet grow to in memory.
type budget int

func (b *budget) spend(node *yaml.Node, depth int) error {
	*b -= budget(nodeBytes + len(node.Value))
	switch {
	case *b < 0:
		return fmt.Errorf("line %d: the file has too many values, with its aliases written out", node.Line)
	case depth > maxDepth:
		return fmt.Errorf("line %d: it nests more than %d deep", node.Line, maxDepth)
	case node.Kind == yaml.SequenceNode && len(node.Content) > maxItems:
		return fmt.Errorf("line %d: a list has more than %d items", node.Line, maxItems)
	case node.Kind == yaml.AliasNode:
		return b.spend(node.Alias, depth+1)
	case node.Kind == yaml.MappingNode:
		if err := checkKeys(node); err != nil {
			return err
		}
	}
	for _, child := range node.Content {
		if err := b.spend(child, depth+1); err != nil {
			return err
		}
	}
	return nil
}

func checkKeys(mapping *yaml.Node) error {
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		if first, repeated := lines[key.Value]; repeated {
			return fmt.Errorf("line %d: mapping key %.80q already defined at line %d", key.Line, key.Value, first)
		}
		lines[key.Value] = key.Line
		if len(lines) > maxKeys {
			return fmt.Errorf("line %d: a mapping has more than %d keys", key.Line, maxKeys)
		}
	}
	return nil
}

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

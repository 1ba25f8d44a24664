package yamlfile

import (
	"fmt"

	"go.yaml.in/yaml/v3"
)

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

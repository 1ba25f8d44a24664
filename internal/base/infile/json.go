package infile

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A decoder makes a struct of hundreds of bytes from an item of two, so a file's size does not bound its cost.
// The largest real lists are 320,000 results and 200,000 steps, and such files have over 30 bytes for an item.
const (
	maxDepth, maxKeys, maxListItems = 32, 128, 500_000
	freeItems, bytesPerItem         = 250_000, 24
)

// A shape follows JSON as it is read, and stops at what no file of ours has. Syntax is left to the decoder.
type shape struct {
	// open has the containers around this place, from 1 to depth.
	open  [maxDepth + 1]container
	depth int
	// excess is a leaky bucket: each object and each value in a list fills it, and each byte that is not space
	// drains it. It never goes below empty, so padding lets nothing in after it.
	excess, line int

	inString, escaped bool
	// digest is that of the last string, by FNV-1a.
	digest uint64
}

type container struct {
	isList bool
	// awaits is set where a list's next item may start.
	awaits bool
	items  int
	keys   []uint64
}

// WithLine adds the line to an error of syntax in the text, and gives any other as it is.
func WithLine(text []byte, err error) error {
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%w, at line %d", err, 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")))
	}
	return err
}

// A shapeError reads on from the file's name.
type shapeError struct{ error }

func (s *shape) Write(text []byte) (int, error) {
	const prime = 1099511628211
	for i, c := range text {
		switch {
		case s.inString:
			s.excess--
			s.digest = (s.digest ^ uint64(c)) * prime
			s.inString, s.escaped = s.escaped || c != '"', !s.escaped && c == '\\'
		case c == '\n':
			s.line++
		case c > ' ':
			s.excess--
			if cause := s.follow(c); cause != "" {
				return i, shapeError{fmt.Errorf("has, at line %d, %s", s.line+1, cause)}
			}
		}
	}
	return len(text), nil
}

// follow takes a byte outside of strings, and says what is wrong with it, if anything.
func (s *shape) follow(c byte) (cause string) {
	const basis = 14695981039346656037
	inner := &s.open[s.depth]
	if inner.awaits && c != ']' || c == '{' {
		inner.awaits = false
		inner.items++
		s.excess = max(s.excess, 0) + bytesPerItem
		if inner.items > maxListItems {
			return fmt.Sprintf("a list of more than %d items", maxListItems)
		}
		if s.excess > freeItems*bytesPerItem {
			return fmt.Sprintf("more than %d items that are all but empty", freeItems)
		}
	}
	switch c {
	case '"':
		s.inString, s.digest = true, basis
	case ',':
		inner.awaits = inner.isList
	case ':':
		if s.depth == 0 {
			break
		}
		if slices.Contains(inner.keys, s.digest) {
			return "a key that its object has already"
		}
		inner.keys = append(inner.keys, s.digest)
		if len(inner.keys) > maxKeys {
			return fmt.Sprintf("an object with more than %d keys", maxKeys)
		}
	case '{', '[':
		if s.depth == maxDepth {
			return fmt.Sprintf("values nested more than %d deep", maxDepth)
		}
		s.depth++
		next := &s.open[s.depth]
		*next = container{isList: c == '[', awaits: c == '[', keys: next.keys[:0]}
	case '}', ']':
		s.depth = max(s.depth-1, 0)
	}
	return ""
}

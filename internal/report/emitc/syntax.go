package emitc

import (
	"fmt"
	"strings"
)

// lineWidth leaves room for indentation.
const lineWidth = 76

// fields are the members of a designated initializer.
type fields []string

// set leaves out an empty value.
func (f *fields) set(name, value string) {
	if value != "" {
		*f = append(*f, "."+name+" = "+value)
	}
}

// number leaves out 0.
func (f *fields) number(name string, value uint64) {
	if value != 0 {
		f.set(name, literal(value))
	}
}

func (f *fields) nest(name string, inner fields) {
	if len(inner) > 0 {
		f.set(name, "{ "+strings.Join(inner, ", ")+" }")
	}
}

func (f fields) wrapped() string {
	if len(f) == 0 {
		return "{ 0 }"
	}
	if line := strings.Join(f, ", "); len(line) <= lineWidth*2/3 {
		return "{ " + line + " }"
	}
	return "{\n" + strings.Join(indent(flow(f, ",", lineWidth)), "\n") + ",\n}"
}

// flow joins items into lines, and breaks only after a separator.
func flow(items []string, separator string, width int) (lines []string) {
	for _, item := range items {
		switch last := len(lines) - 1; {
		case last < 0:
			lines = append(lines, item)
		case len(lines[last])+len(separator)+1+len(item) > width:
			lines[last] += separator
			lines = append(lines, item)
		default:
			lines[last] += separator + " " + item
		}
	}
	return lines
}

// literal is hexadecimal for large numbers, which in decimal might fit no signed type.
func literal(value uint64) string {
	if value >= 1<<24 {
		return fmt.Sprintf("%#x", value)
	}
	return fmt.Sprint(value)
}

// constant gives the number of a value that has no name, since the wire's enums are open.
func constant[E ~int32](names map[E]string, value E) string {
	if name, ok := names[value]; ok {
		return name
	}
	return fmt.Sprint(int32(value))
}

// prefixed names values whose names in libibverbs are the wire's with a prefix.
func prefixed[E ~int32](prefix string, values ...E) map[E]string {
	names := map[E]string{}
	for _, value := range values {
		names[value] = fmt.Sprintf("%s%v", prefix, value)
	}
	return names
}

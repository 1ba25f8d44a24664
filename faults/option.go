package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// bounded is an option that takes a whole number.
type bounded struct{ value, least, most int }

func (b *bounded) String() string { return strconv.Itoa(b.value) }

func (b *bounded) Set(text string) (err error) {
	if b.value, err = strconv.Atoi(text); err != nil || b.value < b.least || b.value > b.most {
		return fmt.Errorf("give a whole number from %d to %d", b.least, b.most)
	}
	return nil
}

// A choice is an option that takes one of a few words.
type choice struct {
	value string
	words []string
}

// oneOf starts with the first word.
func oneOf(words ...string) *choice { return &choice{words[0], words} }

func (c *choice) String() string { return c.value }

func (c *choice) Set(text string) error {
	if c.value = text; !slices.Contains(c.words, text) {
		return fmt.Errorf("choose from %s", strings.Join(c.words, ", "))
	}
	return nil
}

// Package faults holds the faults under which specs and programs are run. Each has one file, and a line in [All].
package faults

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// All returns the faults, in the order of their passes.
func All() []harness.Fault {
	return []harness.Fault{memoryPressure{}, qpChurn{}, deviceReset{}, firmware{}, events{}, link{}, packets{}, rings{}}
}

// bounded is an option that takes a whole number.
type bounded struct{ value, least, most int }

func (b *bounded) String() string { return strconv.Itoa(b.value) }

func (b *bounded) Set(text string) error {
	value, err := strconv.Atoi(text)
	if err != nil || value < b.least || value > b.most {
		return fmt.Errorf("give a whole number from %d to %d", b.least, b.most)
	}
	b.value = value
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
	if !slices.Contains(c.words, text) {
		return fmt.Errorf("choose from %s", strings.Join(c.words, ", "))
	}
	c.value = text
	return nil
}

// A runner runs a batch in the spec's process.
type runner = func([]*wire.Op) []*wire.Result

const cqEntries = 16

package coverage

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A State is what has become of a changed line.
type State string

// The states. Of those that several runs give a line, the last here counts.
const (
	// Uncounted is of code that no covered module has: of another driver, or of an option that is off.
	Uncounted State = "not compiled"
	NoCode    State = "no code"
	Unreached State = "not reached"
	Reached   State = "reached"
)

var states = []State{Uncounted, NoCode, Unreached, Reached}

// A Patch is what has changed in a tree since a revision.
type Patch struct {
	Since string `json:"since"`
	// Required says that a run fails unless all of its code is reached.
	Required bool     `json:"required"`
	Changes  []Change `json:"changes"`
}

// A Change is one line.
type Change struct {
	Path string `json:"path"`
	Line int    `json:"line"`
	Text string `json:"text"`
	// BesideRemoval says that the line itself is as it was, and stands for its neighbours that have gone.
	BesideRemoval bool  `json:"beside_removal,omitempty"`
	State         State `json:"state"`
	// By names the first of the tests that have reached it, and More says that there are others.
	By   []string `json:"by,omitempty"`
	More bool     `json:"more,omitempty"`
}

// Code is its text, for a list of changes.
func (c Change) Code() string {
	if c.BesideRemoval {
		return "(lines were removed beside) " + c.Text
	}
	return c.Text
}

// Missed are the changes that have code which was not seen to run.
func (p *Patch) Missed() []Change {
	return lists.Keep(p.Changes, func(c Change) bool { return c.State == Unreached || c.State == Uncounted })
}

const mostNames = 50

// Credit adds a test that has not been credited before.
func (c *Change) Credit(test string) {
	if len(c.By) < mostNames {
		c.By = append(slices.Clip(c.By), test)
	} else {
		c.More = true
	}
}

// Add returns the sum of two runs on one patch, and changes neither. Either may be nil.
func (p *Patch) Add(more *Patch) *Patch {
	if p == nil || more == nil {
		return cmp.Or(p, more)
	}
	sum := &Patch{Since: p.Since, Required: p.Required || more.Required, Changes: slices.Clone(p.Changes)}
	places := map[string]int{}
	key := func(c Change) string { return fmt.Sprint(c.Path, ":", c.Line, ":", c.Text) }
	for i, change := range p.Changes {
		places[key(change)] = i
	}
	for _, change := range more.Changes {
		place, found := places[key(change)]
		if !found {
			sum.Changes = append(sum.Changes, change)
			continue
		}
		total := &sum.Changes[place]
		total.More = total.More || change.More
		if slices.Index(states, change.State) > slices.Index(states, total.State) {
			total.State = change.State
		}
		for _, test := range change.By {
			if !slices.Contains(total.By, test) {
				total.Credit(test)
			}
		}
	}
	return sum
}

// acts matches a statement that has code wherever it is compiled.
var acts = regexp.MustCompile(`^(?:return|goto)\b|^[^(=]*[(=]`)

// State is that of a line, by the counts of its file. Those are nil for a file that was not compiled.
// A compiler counts only some lines of a statement, and nothing of one that does nothing.
func (o Outline) State(line int, counts map[int]int64) State {
	// stateOf is that of the last line in a range that has code, or empty.
	stateOf := func(first, last int) State {
		for line := last; line >= first; line-- {
			if count, hasCode := counts[line]; count > 0 {
				return Reached
			} else if hasCode {
				return Unreached
			}
		}
		return ""
	}
	for _, body := range o {
		i := slices.IndexFunc(body, func(s statement) bool { return s.first <= line && line <= s.last })
		if i < 0 {
			continue
		}
		s := body[i]
		state := cmp.Or(stateOf(s.first, line), stateOf(line, s.last))
		if state != "" || !acts.MatchString(s.text) || strings.HasPrefix(s.text, "static ") {
			return cmp.Or(state, NoCode)
		}
		// An assertion, say, is passed with the statement before it.
		for ; !s.conditional && state == "" && i > 0 && body[i-1].depth == s.depth; i-- {
			state = stateOf(body[i-1].first, body[i-1].last)
		}
		if !s.conditional && state == "" && i == 0 && stateOf(s.first, body[len(body)-1].last) != "" {
			return NoCode
		}
		return cmp.Or(state, Uncounted)
	}
	return cmp.Or(stateOf(line, line), NoCode)
}

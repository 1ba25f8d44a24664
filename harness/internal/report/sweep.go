package report

import (
	"fmt"
	"slices"
	"strings"
)

// Swept is what a sweep did to one verb.
type Swept struct {
	Verb string `json:"verb"`
	// Points were struck. The call was then refused, absorbed the failure, or did not return.
	Points   int `json:"points"`
	Refused  int `json:"refused"`
	Absorbed int `json:"absorbed"`
	// Kinds splits the points, and FirstUse counts those that only a new driver passes.
	Kinds    map[string]int `json:"kinds"`
	FirstUse int            `json:"first_use"`
	// Missed were passed once, and not again when they were aimed at.
	Missed int `json:"missed"`
	// Misuses are calls with bad arguments.
	Misuses int     `json:"misuses"`
	Passes  int     `json:"passes"`
	Trials  int     `json:"trials"`
	Seconds float64 `json:"seconds"`
	// Failures counts each injection, also one at a point that was struck before.
	Failures int `json:"-"`
}

// A Cause is the point behind a finding of a sweep.
type Cause struct {
	Verb string `json:"verb"`
	// Point names what was failed, or the bad argument, or is "none".
	Point string `json:"point"`
	// After names the error path in words that another build keeps, such as "malloc during open".
	After    string   `json:"after,omitempty"`
	Stack    []string `json:"stack,omitempty"`
	FirstUse bool     `json:"first_use,omitempty"`
}

func (c Cause) String() string {
	if c.FirstUse {
		return c.Verb + ", at first use: " + c.Point
	}
	return c.Verb + ": " + c.Point
}

// Merge adds more occurrences to a finding.
func (f *Finding) Merge(more Finding) {
	f.Count += more.Count
	for _, cause := range more.Causes {
		if !slices.ContainsFunc(f.Causes, func(other Cause) bool { return other.String() == cause.String() }) {
			f.Causes = append(slices.Clip(f.Causes), cause)
		}
	}
}

// sweepCells has a row for each family of verbs, and one for their total.
func (run Run) sweepCells() string {
	cells := "\nplugin\ttarget\tevidence\tverb\tvariants\tpoints\trefused\tabsorbed\tfirst use\tmissed\tbad arguments\tseconds"
	for _, r := range run {
		var families []string
		rows := map[string][]Swept{"all": r.Sweep}
		for _, swept := range r.Sweep {
			family, _, _ := strings.Cut(swept.Verb, "/")
			if rows[family] == nil {
				families = append(families, family)
			}
			rows[family] = append(rows[family], swept)
		}
		for _, family := range append(families, "all") {
			var sum Swept
			for _, swept := range rows[family] {
				sum.Points, sum.Refused, sum.Absorbed = sum.Points+swept.Points, sum.Refused+swept.Refused, sum.Absorbed+swept.Absorbed
				sum.FirstUse, sum.Missed, sum.Misuses = sum.FirstUse+swept.FirstUse, sum.Missed+swept.Missed, sum.Misuses+swept.Misuses
				sum.Seconds += swept.Seconds
			}
			cells += fmt.Sprintf("\n%s\t%s\t%s\t%s\t%8d\t%6d\t%7d\t%8d\t%9d\t%6d\t%13d\t%7.1f", r.Plugin, r.Target, r.Evidence,
				family, len(rows[family]), sum.Points, sum.Refused, sum.Absorbed, sum.FirstUse, sum.Missed, sum.Misuses, sum.Seconds)
		}
	}
	return cells
}

// A title that names no function ends in AfterAFailureIn, an origin, During and a verb.
const (
	AfterAFailureIn = "after a failure in "
	During          = " during "
)

package report

import (
	"fmt"
	"strconv"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// Swept is what a sweep did to one verb.
type Swept struct {
	Verb string `json:"verb"`
	// Points had a failure injected. The call was then refused, absorbed the failure, or did not return.
	Points   int `json:"points"`
	Refused  int `json:"refused"`
	Absorbed int `json:"absorbed"`
	// Kinds splits the points, and FirstUse counts those that only a new driver passes.
	Kinds    map[string]int `json:"kinds"`
	FirstUse int            `json:"first_use"`
	// Missed were passed once, and not again when they were aimed at.
	Missed int `json:"missed"`
	// MissedInDriver names those whose call out of a module was never made to fail in any other way either.
	MissedInDriver []string `json:"missed_in_driver,omitempty"`
	// Misuses are calls with bad arguments.
	Misuses int     `json:"bad_arguments"`
	Passes  int     `json:"passes"`
	Trials  int     `json:"trials"`
	Seconds float64 `json:"seconds"`
	// Failures counts each injection, also a second one at the same point.
	Failures int `json:"-"`
}

// A Family is the sum of the variants of one verb in a sweep.
type Family struct {
	Swept
	Variants int
}

// Families has each family of verbs, and the sum of all.
func (r *Report) Families() (families []Family, all Family) {
	for _, swept := range r.Sweep {
		name := FamilyOf(swept.Verb)
		lists.FindOrAdd(&families, Family{}, func(f Family) bool { return f.Verb == name }).add(name, swept)
		all.add("all", swept)
	}
	return families, all
}

func (f *Family) add(name string, s Swept) {
	if f.Variants == 0 {
		f.Verb, f.Kinds = name, map[string]int{}
	}
	f.Variants++
	f.Points, f.Refused, f.Absorbed = f.Points+s.Points, f.Refused+s.Refused, f.Absorbed+s.Absorbed
	f.FirstUse, f.Missed, f.Misuses = f.FirstUse+s.FirstUse, f.Missed+s.Missed, f.Misuses+s.Misuses
	f.Seconds += s.Seconds
	for kind, points := range s.Kinds {
		f.Kinds[kind] += points
	}
}

func (r *Report) sweepTable() Table {
	table := Table{
		{"verb", "variants", "points", "refused", "absorbed", "first use", "missed", "bad arguments", "seconds"},
	}
	families, all := r.Families()
	for _, f := range lists.Keep(append(families, all), func(f Family) bool { return f.Variants > 0 }) {
		counts := []int{f.Variants, f.Points, f.Refused, f.Absorbed, f.FirstUse, f.Missed, f.Misuses}
		row := append([]string{f.Verb}, lists.Map(counts, strconv.Itoa)...)
		table = append(table, append(row, fmt.Sprintf("%.1f", f.Seconds)))
	}
	return table
}

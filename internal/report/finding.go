package report

import (
	"cmp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// The kinds of finding, by what saw it.
const (
	KernelFinding   = "kernel"
	LeakFinding     = "leak"
	HangFinding     = "hang"
	ProviderFinding = "provider"
	DeviceFinding   = "device"
	// ProbeFinding is of a driver that gives no device, or one that cannot be opened.
	ProbeFinding = "probe"
	// CheckFinding is what the checks of sweep and stress see.
	CheckFinding = "check"
)

// A Finding is what a monitor saw. One of a report stands for all occurrences that have its
// title and are as known, and has the frames, the rule and the detail of the first.
type Finding struct {
	Kind string `json:"kind"`
	// Title is written from the other fields, and is for people and known lists to read.
	Title string `json:"title"`
	// Problem is what went wrong, and Function is where, if that is known.
	Problem  string `json:"problem,omitempty"`
	Function string `json:"function,omitempty"`
	// Frames are the functions on its stack, innermost first.
	Frames []string `json:"frames,omitempty"`
	// Sources has the lines of the frames in Detail and in the stacks of Causes.
	Sources SourceLines `json:"sources,omitempty"`
	// Rule is that of the spec, sweep or stress during which it was made.
	Rule string `json:"rule,omitempty"`
	// Disruptions are the kinds that were started meanwhile.
	Disruptions []string `json:"disruptions,omitempty"`
	Count       int      `json:"count"`
	Known       bool     `json:"known"`
	Detail      string   `json:"detail"`
	// Causes are the points at which a sweep met it.
	Causes []Cause `json:"points,omitempty"`
	// Replay names the file beside the report that reruns it. Recording is its content, until that is written,
	// and Steps its length.
	Replay    string `json:"replay,omitempty"`
	Recording []byte `json:"-"`
	Steps     int    `json:"-"`

	// Leaked is how many objects or pages a leak has, and InDevice says that the device holds them.
	Leaked   int64 `json:"-"`
	InDevice bool  `json:"-"`
}

// NewFinding returns one occurrence. The function may be empty.
func NewFinding(kind, problem, function, detail string) Finding {
	f := Finding{Kind: kind, Problem: problem, Function: function, Count: 1, Detail: detail}
	f.Title = f.Headline()
	return f
}

// Headline is the title without what a sweep adds to it.
func (f Finding) Headline() string {
	switch {
	case f.Function == "":
		return f.Problem
	case f.Kind == LeakFinding:
		return f.Problem + " from " + f.Function
	}
	return f.Problem + " in " + f.Function
}

// Located reports whether the headline says where the fault is. Who allocated what leaks does not.
func (f Finding) Located() bool {
	return f.Kind == KernelFinding || (f.Kind == HangFinding && f.Function != "")
}

// During returns the occurrence as one of a sweep's trial. A title that does not locate
// the fault gets the verb and the failure, so that each error path has its own.
func (f Finding) During(cause Cause) Finding {
	f.Causes, f.Title = []Cause{cause}, f.Headline()
	if !f.Located() {
		f.Title += ", " + cause.circumstance()
	}
	return f
}

// Same reports whether two occurrences are of one problem on one stack.
func (f Finding) Same(other Finding) bool {
	return f.Headline() == other.Headline() && slices.Equal(f.Frames, other.Frames)
}

// Titles gives each title once.
func Titles(findings []Finding) []string {
	return lists.Union(nil, lists.Map(findings, func(f Finding) string { return f.Title })...)
}

// Joins reports whether a report has the two as one.
func (f Finding) Joins(other Finding) bool { return f.Title == other.Title && f.Known == other.Known }

// Wants reports whether a replay of so many steps would be the finding's first, or its shortest.
func (f Finding) Wants(steps int) bool {
	return f.Recording == nil && f.Replay == "" || steps < f.Steps
}

// Merge adds more occurrences to a finding, which keeps the shortest replay.
func (f *Finding) Merge(more Finding) {
	f.Count += more.Count
	if more.Recording != nil && f.Wants(more.Steps) {
		f.Recording, f.Steps = more.Recording, more.Steps
	}
	for _, cause := range more.Causes {
		if !slices.ContainsFunc(f.Causes, func(other Cause) bool { return other.String() == cause.String() }) {
			f.Causes, f.Sources = append(slices.Clip(f.Causes), cause), f.Sources.With(more.Sources)
		}
	}
}

// AddFindings merges occurrences that have been judged.
func (r *Report) AddFindings(findings ...Finding) {
	for _, finding := range findings {
		if i := slices.IndexFunc(r.Findings, finding.Joins); i >= 0 {
			r.Findings[i].Merge(finding)
		} else {
			r.Findings = append(r.Findings, finding)
		}
	}
}

// What a trial may have in place of the origin of an injected failure.
const (
	NoFailure    = "none"
	BadArguments = "bad arguments"
	// ResetAt comes before the name of a command.
	ResetAt = "a reset at "
)

// A Cause is what a sweep did to the call behind a finding.
type Cause struct {
	// Verb is the one that was swept. In a program, it is the family of verbs or the interface that the point lies in,
	// and Case names the program.
	Verb string `json:"verb"`
	Case string `json:"case,omitempty"`
	// Repeat is the command that fails the point of a program or a probe again.
	Repeat string `json:"repeat,omitempty"`
	// Failure is where the injected one came from, in words that another build keeps, such as "malloc".
	Failure string `json:"failure,omitempty"`
	// Aliases are the functions of the RDMA core on the failure's stack that name it too.
	Aliases []string `json:"-"`
	// Point names what was failed, or the bad argument, or is "none".
	Point string `json:"point"`
	// After has an injected failure and the verb's family, such as "malloc during open".
	After    string   `json:"after,omitempty"`
	Stack    []string `json:"stack,omitempty"`
	FirstUse bool     `json:"first_use,omitempty"`
}

// NewCause returns the cause with After written.
func NewCause(verb, failure, point string) Cause {
	c := Cause{Verb: verb, Failure: failure, Point: point}
	if failure != NoFailure && failure != BadArguments {
		c.After = failure + " during " + FamilyOf(verb)
	}
	return c
}

// Failures gives each name of the failure.
func (c Cause) Failures() []string { return append([]string{c.Failure}, c.Aliases...) }

func (c Cause) String() string {
	if c.FirstUse {
		return c.Verb + ", at first use: " + c.Point
	}
	return cmp.Or(c.Case, c.Verb) + ": " + c.Point
}

func (c Cause) circumstance() string {
	switch c.Failure {
	case NoFailure:
		return "in " + FamilyOf(cmp.Or(c.Case, c.Verb)) + " with no failure"
	case BadArguments:
		return "after bad arguments to " + FamilyOf(c.Verb)
	}
	if strings.HasPrefix(c.Failure, ResetAt) {
		return "after " + c.After
	}
	return "after a failure in " + c.After
}

// FamilyOf is a verb's name without its variant: "create-qp" for "create-qp/rc".
func FamilyOf(verb string) string {
	family, _, _ := strings.Cut(verb, "/")
	return family
}

// Covers reports whether a name means this verb, or a group that has it.
func Covers(name, verb string) bool { return strings.HasPrefix(verb+"/", name+"/") }

package report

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
	Misuses int     `json:"bad_arguments"`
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

// A title that names no function ends in AfterAFailureIn, an origin, During and a verb.
const (
	AfterAFailureIn = "after a failure in "
	During          = " during "
)

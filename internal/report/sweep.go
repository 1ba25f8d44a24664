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
	// MissedInDriver names those whose call out of a module was never made to fail in any other way either.
	MissedInDriver []string `json:"missed_in_driver,omitempty"`
	// Misuses are calls with bad arguments.
	Misuses int     `json:"bad_arguments"`
	Passes  int     `json:"passes"`
	Trials  int     `json:"trials"`
	Seconds float64 `json:"seconds"`
	// Failures counts each injection, also one at a point that was struck before.
	Failures int `json:"-"`
}

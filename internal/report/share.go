package report

import (
	"fmt"
	"slices"
)

// Who may decide a result.
const (
	ByDriver    = "driver"
	ByDevice    = "device"
	ByReference = "reference"
)

const referenceCode = "reference code in the plugin, which says nothing of the driver"

// A Share is the results that one party decided.
type Share struct {
	Who                   string
	Pass, Deviation, Fail int
}

func (s Share) String() string {
	return fmt.Sprintf("%d pass, %d deviation, %d fail: %s", s.Pass, s.Deviation, s.Fail, s.Who)
}

// Shares keeps what our own code did from passing for the vendor's work. It is empty if there is nothing to keep apart.
func (r *Report) Shares() (shares []Share) {
	add := func(who string, deciders ...string) {
		if counts := r.decidedBy(deciders...); len(counts) > 0 {
			shares = append(shares, Share{who, counts[Pass], counts[Deviation], counts[Fail]})
		}
	}
	switch {
	case len(r.Stress) > 0:
	case r.Evidence == EmulatedEvidence:
		add("the real driver and library", ByDriver)
		add("our emulated device, which says nothing of firmware or silicon", ByDevice)
	case len(r.decidedBy(ByReference)) == 0:
	case r.Evidence == ModelEvidence:
		add("the model", ByDriver, ByDevice)
	default:
		add("the real driver, library and device", ByDriver, ByDevice)
	}
	add(referenceCode, ByReference)
	return shares
}

// decidedBy counts the verdicts that these parties gave.
func (r *Report) decidedBy(deciders ...string) map[Verdict]int {
	counts := map[Verdict]int{}
	for _, result := range r.Results {
		if result.Verdict.Judged() && slices.Contains(deciders, result.DecidedBy) {
			counts[result.Verdict]++
		}
	}
	return counts
}

// onlyReference reports whether the reference gave all the verdicts, and no monitor found anything.
func (r *Report) onlyReference() bool {
	return len(r.Findings) == 0 && len(r.decidedBy(ByReference)) > 0 && len(r.decidedBy(ByDriver, ByDevice)) == 0
}

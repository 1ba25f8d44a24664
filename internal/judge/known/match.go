package known

import (
	"regexp"
	"slices"

	"github.com/hashicorp/go-version"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Join returns the entries of both lists.
func (l List) Join(other List) List {
	return List{slices.Concat(l.Deviations, other.Deviations), slices.Concat(l.Findings, other.Findings)}
}

// For keeps the entries that hold for these versions, or for those of one of the machines.
func (l List) For(kernel, rdmaCore string, machines ...report.Machine) List {
	machines = append(slices.Clip(machines), report.Machine{Kernel: kernel, RDMACore: rdmaCore})
	holds := func(c Cause) bool {
		return slices.ContainsFunc(machines, func(m report.Machine) bool {
			return admits(c.Kernel, m.Kernel) && admits(c.RDMACore, m.RDMACore)
		})
	}
	return List{
		lists.Keep(l.Deviations, func(d Deviation) bool { return holds(d.Cause) }),
		lists.Keep(l.Findings, func(f Finding) bool { return holds(f.Cause) }),
	}
}

// admits looks at a release's leading numbers only: "6.1.0-59-amd64" is 6.1.0,
// and not a pre-release of it.
func admits(versions, release string) bool {
	constraints, _ := parseVersions(versions) // Parse has checked it.
	if constraints == nil {
		return true
	}
	numbers, err := version.NewVersion(regexp.MustCompile(`^\d+(\.\d+)*`).FindString(release))
	return err == nil && constraints.Check(numbers)
}

// Deviation finds the entry for this very value of a check.
func (l List) Deviation(rule, check, observed string) (Cause, bool) {
	for _, d := range l.Deviations {
		if d.Rule == rule && d.Check == report.OneLine(check) && d.Observed == report.OneLine(observed) {
			return d.Cause, true
		}
	}
	return Cause{}, false
}

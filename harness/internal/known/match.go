package known

import (
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"

	"github.com/rdmacheck/rdmacheck/harness/internal/report"
)

// Join returns the entries of both lists.
func (l List) Join(other List) List {
	return List{slices.Concat(l.Deviations, other.Deviations), slices.Concat(l.Findings, other.Findings)}
}

// For keeps the entries that hold for these versions, or for those of one of the machines.
func (l List) For(kernel, rdmaCore string, machines ...report.Machine) List {
	machines = append(slices.Clip(machines), report.Machine{Kernel: kernel, RDMACore: rdmaCore})
	other := func(c Cause) bool {
		return !slices.ContainsFunc(machines, func(m report.Machine) bool { return admits(c.Kernel, m.Kernel) && admits(c.RDMACore, m.RDMACore) })
	}
	return List{
		slices.DeleteFunc(slices.Clone(l.Deviations), func(d Deviation) bool { return other(d.Cause) }),
		slices.DeleteFunc(slices.Clone(l.Findings), func(f Finding) bool { return other(f.Cause) }),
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
		if d.Rule == rule && d.Check == check && d.Observed == observed {
			return d.Cause, true
		}
	}
	return Cause{}, false
}

// Finding finds an entry for the title, provided that each point behind the finding has one.
func (l List) Finding(finding report.Finding) (cause Cause, isKnown bool) {
	causes := finding.Causes
	if len(causes) == 0 {
		causes = []report.Cause{{}}
	}
	for _, behind := range causes {
		i := slices.IndexFunc(l.Findings, func(f Finding) bool { return f.Title == finding.Title && (f.After == "" || f.After == behind.After) })
		if i < 0 {
			return Cause{}, false
		}
		cause = l.Findings[i].Cause
	}
	return cause, true
}

// FaultyOrigins returns the origins, such as "malloc", after whose failure a sweep's verb is known
// to go wrong in a way that has no title outside a sweep.
func (l List) FaultyOrigins(verb string) (origins []string) {
	for _, finding := range l.Findings {
		_, path, _ := strings.Cut(finding.Title, report.AfterAFailureIn)
		if origin, ok := strings.CutSuffix(path, report.During+verb); ok {
			origins = append(origins, origin)
		}
	}
	return origins
}

package debian

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"pault.ag/go/debian/control"
	"pault.ag/go/debian/dependency"
	"pault.ag/go/debian/version"
)

// Latest stands for whichever series sid has.
const Latest = "latest"

var sid = []string{"unstable"}

// releases each have a whole suite, and then any that adds to it. The first with a series gives it, so that
// a series comes from where it is maintained longest.
var releases = [][]string{
	{"oldstable", "oldstable-security"}, {"stable", "stable-security"}, sid, {"testing"},
	{"oldoldstable", "oldoldstable-security"}, {"stable", "stable-backports"}, {"oldstable", "oldstable-backports"},
	{"unstable", "experimental"},
}

// A Release is a set of packages that work together.
type Release struct {
	archive *Archive
	suites  []suite
}

// A Package is one version of one.
type Package struct {
	Name       string `control:"Package"`
	Version    version.Version
	Depends    dependency.Dependency
	PreDepends dependency.Dependency `control:"Pre-Depends"`
	Filename   string
	Size       int
	SHA256     string

	// Release is where it was found, and where what it needs comes from.
	Release *Release `control:"-"`
	suite   suite    `control:"-"`
}

var seriesOfVersion = regexp.MustCompile(`^\d+(\.\d+)?`)

// Series is the first two numbers of its version, such as 6.12.
func (p *Package) Series() string { return seriesOfVersion.FindString(p.Version.Version) }

// Exactly names this version, as [Release.Resolve] takes it.
func (p *Package) Exactly() string { return fmt.Sprintf("%s (= %s)", p.Name, p.Version) }

// Find returns the newest package whose name matches, of a series such as 6.12 or 44, or of [Latest].
// Errors call it what.
func (a *Archive) Find(ctx context.Context, what string, names *regexp.Regexp, series string) (*Package, error) {
	searched := releases
	if series == Latest {
		searched = [][]string{sid}
	}
	others, isMirror := map[string]bool{}, false
	for _, suites := range searched {
		release := &Release{archive: a}
		for _, name := range suites {
			s, err := a.suite(ctx, name)
			if err != nil {
				return nil, err
			}
			release.suites, isMirror = append(release.suites, s), isMirror || len(s.paragraphs) > 0
		}
		var newest *Package
		for _, p := range release.matching(names) {
			others[p.Series()] = true
			fits := series == Latest || strings.HasPrefix(p.Series()+".", series+".")
			if fits && (newest == nil || byVersion(p, newest) > 0) {
				newest = p
			}
		}
		if newest != nil {
			return newest, nil
		}
	}
	if !isMirror {
		return nil, fmt.Errorf("the mirror %s has no dists/%s/InRelease (%s chooses another)", a.mirror.Redacted(),
			searched[0][0], MirrorEnv)
	}
	return nil, &AbsentError{what + " " + series, slices.SortedFunc(maps.Keys(others), func(a, b string) int {
		return version.Compare(version.Version{Version: a}, version.Version{Version: b})
	})}
}

// An AbsentError says that a sound archive lacks what was asked for.
type AbsentError struct {
	what   string
	others []string
}

func (e *AbsentError) Error() string {
	if len(e.others) == 0 {
		return "Debian's archive has no " + e.what
	}
	return fmt.Sprintf("Debian's archive has no %s; it has %s", e.what, strings.Join(e.others, ", "))
}

func byVersion(a, b *Package) int { return version.Compare(a.Version, b.Version) }

func (r *Release) matching(names *regexp.Regexp) (packages []*Package) {
	for _, s := range r.suites {
		for name := range s.paragraphs {
			if names.MatchString(name) {
				packages = append(packages, r.parse(s, name)...)
			}
		}
	}
	return slices.DeleteFunc(packages, r.isLeftover)
}

// isLeftover is true if a part that was built with the package is gone. Backports keep the signed image of
// a kernel long after its modules.
func (r *Release) isLeftover(p *Package) bool {
	return slices.ContainsFunc(p.Depends.Relations, func(part dependency.Relation) bool {
		wanted := part.Possibilities[0].Version
		return wanted != nil && wanted.Operator == "=" && r.satisfy(part) == nil
	})
}

// parse gives the newest first.
func (r *Release) parse(s suite, name string) (packages []*Package) {
	for _, paragraph := range s.paragraphs[name] {
		// One that cannot be read is as good as absent.
		if p := (&Package{Release: r, suite: s}); control.Unmarshal(p, strings.NewReader(paragraph)) == nil {
			packages = append(packages, p)
		}
	}
	slices.SortFunc(packages, func(a, b *Package) int { return byVersion(b, a) })
	return packages
}

// Resolve returns the packages of a list like that of Depends, and whatever these need in turn.
// It leaves out a dependency unless wanted has the first of its alternatives.
func (r *Release) Resolve(list string, wanted func(name string) bool) (packages []*Package, err error) {
	asked, err := dependency.Parse(list)
	if err != nil {
		return nil, err
	}
	for open := asked.Relations; len(open) > 0; open = open[1:] {
		if slices.ContainsFunc(open[0].Possibilities, func(one dependency.Possibility) bool {
			return slices.ContainsFunc(packages, func(p *Package) bool { return p.Name == one.Name })
		}) {
			continue
		}
		p := r.satisfy(open[0])
		if p == nil {
			return nil, &AbsentError{what: open[0].String()}
		}
		packages = append(packages, p)
		for _, needed := range slices.Concat(p.PreDepends.Relations, p.Depends.Relations) {
			if wanted(needed.Possibilities[0].Name) {
				open = append(open, needed)
			}
		}
	}
	return packages, nil
}

// satisfy prefers the whole suite, whose packages are known to fit each other.
func (r *Release) satisfy(relation dependency.Relation) *Package {
	for _, one := range relation.Possibilities {
		for _, s := range r.suites {
			for _, p := range r.parse(s, one.Name) {
				if one.Version == nil || one.Version.SatisfiedBy(p.Version) {
					return p
				}
			}
		}
	}
	return nil
}

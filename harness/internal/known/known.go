// Package known reads lists of the deviations and findings that a driver is
// known to have.
package known

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"

	"github.com/hashicorp/go-version"
	"go.yaml.in/yaml/v3"
)

const (
	formatVersion = 1
	maxFileBytes  = 1 << 20
)

// A List is one or more known lists.
type List struct {
	Deviations []Deviation `yaml:"deviations"`
	Findings   []Finding   `yaml:"findings"`
}

// A Deviation excuses one value of one named check.
type Deviation struct {
	Rule     string `yaml:"rule"`
	Check    string `yaml:"check"`
	Observed string `yaml:"observed"`
	Cause    `yaml:",inline"`
}

// A Finding excuses one title.
type Finding struct {
	Title string `yaml:"title"`
	// After, if set, keeps the entry to a sweep's points that have this very text for theirs.
	After string `yaml:"after"`
	Cause `yaml:",inline"`
}

// Cause says what is at fault, and in which versions.
type Cause struct {
	Function string `yaml:"function"`
	Reason   string `yaml:"reason"`
	// Kernel and RDMACore are constraints such as ">= 6.1, < 6.5". Empty means any.
	Kernel   string `yaml:"kernel"`
	RDMACore string `yaml:"rdma_core"`
	// Origin is the entry's file and line.
	Origin string `yaml:"-"`
}

// Explain gives the function and the reason in one line.
func (c Cause) Explain() string {
	return c.Function + ": " + strings.Join(strings.Fields(c.Reason), " ")
}

// Load reads a list from a file.
func Load(path string) (List, error) {
	file, err := os.Open(path)
	if err != nil {
		return List{}, fmt.Errorf("known list: %w", err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	if err != nil {
		return List{}, fmt.Errorf("known list: %w", err)
	}
	if len(data) > maxFileBytes {
		return List{}, fmt.Errorf("known list %s is over the limit of %d KiB", path, maxFileBytes>>10)
	}
	return Parse(path, data)
}

const keys = `the keys are version, deviations and findings;
a deviation has rule, check and observed, and a finding has title and may have after;
both have function and reason, and may have kernel and rdma_core`

type topLevel struct {
	Version              *int
	Deviations, Findings []yaml.Node
}

type versionedList struct {
	Version int `yaml:"version"`
	List    `yaml:",inline"`
}

// Parse reads a list, and names it source in errors. A file with no content is
// an empty list.
func Parse(source string, data []byte) (List, error) {
	// The first pass is lenient, so that a newer list is refused for its version
	// and not for its keys.
	var outline *topLevel
	var file versionedList
	malformed := func(err error) (List, error) {
		return List{}, fmt.Errorf("known list %s: %w\n%s", source, err, keys)
	}
	if err := yaml.Unmarshal(data, &outline); err != nil {
		return malformed(err)
	}
	switch {
	case outline == nil:
		return List{}, nil
	case outline.Version == nil:
		return List{}, fmt.Errorf("known list %s lacks the line \"version: %d\"", source, formatVersion)
	case *outline.Version != formatVersion:
		return List{}, fmt.Errorf("known list %s has version %d, and this rdmacheck reads version %d", source, *outline.Version, formatVersion)
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		return malformed(err)
	}
	var rest *struct{}
	if err := decoder.Decode(&rest); rest != nil || (err != nil && !errors.Is(err, io.EOF)) {
		return List{}, fmt.Errorf("known list %s goes on after a \"---\"; a file holds one list", source)
	}
	if len(file.Deviations) != len(outline.Deviations) || len(file.Findings) != len(outline.Findings) {
		return malformed(errors.New("an entry is empty"))
	}

	var errs []error
	for i := range file.Deviations {
		d := &file.Deviations[i]
		errs = append(errs, d.validate(source, outline.Deviations[i].Line, field{"rule", d.Rule}, field{"check", d.Check}, field{"observed", d.Observed}))
	}
	for i := range file.Findings {
		f := &file.Findings[i]
		errs = append(errs, f.validate(source, outline.Findings[i].Line, field{"title", f.Title}))
	}
	if err := errors.Join(errs...); err != nil {
		return List{}, err
	}
	return file.List, nil
}

type field struct{ key, value string }

func (c *Cause) validate(source string, line int, matched ...field) error {
	c.Origin = fmt.Sprintf("%s:%d", source, line)
	for _, f := range matched {
		if strings.Contains(f.value, "*") {
			return fmt.Errorf("known list %s: %s has a wildcard; an entry matches one exact value", c.Origin, f.key)
		}
	}
	for _, f := range append(matched, field{"function", c.Function}, field{"reason", c.Reason}) {
		if strings.TrimSpace(f.value) == "" {
			return fmt.Errorf("known list %s: the entry has no %s", c.Origin, f.key)
		}
	}
	for _, f := range []field{{"kernel", c.Kernel}, {"rdma_core", c.RDMACore}} {
		if _, err := parseVersions(f.value); err != nil {
			return fmt.Errorf("known list %s: %s is %q; write a series such as \"6.1\", or a range such as \">= 6.1, < 6.5\"", c.Origin, f.key, f.value)
		}
	}
	return nil
}

// parseVersions takes a bare "6.1" for the whole series, as a user would mean it.
func parseVersions(text string) (version.Constraints, error) {
	if text == "" {
		return nil, nil
	}
	if regexp.MustCompile(`^\d+(\.\d+)?$`).MatchString(text) {
		text = "~> " + text + ".0"
	}
	return version.NewConstraint(text)
}

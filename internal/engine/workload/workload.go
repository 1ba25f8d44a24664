// Package workload runs other people's programs in a guest, case by case. This file has the format, shipped/ the
// workloads that come with rdmacheck, and play.go what happens to one case.
package workload

import (
	"cmp"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/base/yamlfile"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Rule is the one that each case has, when it is run and not swept.
var Rule = report.Rule{ID: "WORKLOAD",
	Statement: "A program that uses the device passes, and nothing complains, hangs or leaks meanwhile."}

// DefaultTimeout is how long one run of a case may take, unless its workload or the user says otherwise.
const DefaultTimeout = 2 * time.Minute

var format = yamlfile.Format{
	Name: "workload", Oldest: 1, Newest: 1, MaxBytes: 1 << 20,
	Keys: `the keys are version, name, and either cases or list and run;
it may also have summary, needs, prelude, server, reset, skip, fail, never, timeout, churn, faults and without`,
}

// A Workload is a set of cases.
type Workload struct {
	Name    name   `yaml:"name"`
	Summary string `yaml:"summary"`
	// Needs has Debian's package for each program or file.
	Needs map[string]string `yaml:"needs"`
	// Prelude comes before each of the other scripts.
	Prelude script `yaml:"prelude"`
	// Server runs for as long as a guest does.
	Server script `yaml:"server"`
	// List prints the names of the cases, and Run is given one. Cases has a script for each instead.
	List  script `yaml:"list"`
	Run   script `yaml:"run"`
	Cases cases  `yaml:"cases"`
	// Reset undoes what a case that did not pass may have left.
	Reset script `yaml:"reset"`
	// Skip and Fail are searched for in the output of a case that exits with 0.
	Skip pattern `yaml:"skip"`
	Fail pattern `yaml:"fail"`
	// Never is searched for in that of any run, since no failure and no kill excuses it.
	Never   pattern  `yaml:"never"`
	Timeout duration `yaml:"timeout"`
	Churn   bool     `yaml:"churn"`
	// Faults are those that the cases bear. If it is nil, they bear all.
	Faults *[]string `yaml:"faults"`
	// Without has, for a case or a group of them, a capability that an emulated device is to switch off.
	Without map[name]string `yaml:"without"`

	// Flag is what --workload calls it. It is empty for a command, which is its one case.
	Flag    string   `yaml:"-"`
	Command []string `yaml:"-"`
}

//go:embed shipped
var shipped embed.FS

// Shipped names the workloads that come with rdmacheck.
func Shipped() []string {
	files, _ := shipped.ReadDir("shipped") // It is embedded.
	return lists.Map(files, func(file fs.DirEntry) string { return strings.TrimSuffix(file.Name(), ".yaml") })
}

// OfCommand gives the workload of a user's command.
func OfCommand(argv []string) *Workload { return &Workload{Name: name{text: "command"}, Command: argv} }

// Load reads one that is shipped, or else a file.
func Load(flag string) (*Workload, error) {
	text, err := shipped.ReadFile("shipped/" + flag + ".yaml")
	if err != nil {
		if _, err := os.Lstat(flag); err != nil && !strings.ContainsAny(flag, "./") {
			return nil, fmt.Errorf("%w, or give a file", usage.Unknown("workload", flag, Shipped()))
		}
		if text, err = format.Read(flag); err != nil {
			return nil, err
		}
	}
	w, _, err := yamlfile.Decode[Workload](format, flag, text)
	if err != nil {
		return nil, err
	}
	if w.Flag = flag; w.check() != nil {
		return nil, format.Malformed(flag, w.check())
	}
	return &w, nil
}

func (w *Workload) check() error {
	switch first := max(cmp.Or(w.List.line, w.Run.line, w.Name.line), 1); {
	case w.Name.text == "":
		return fmt.Errorf("line %d: it has no name", first)
	case strings.Contains(w.Name.text, "/"):
		return fmt.Errorf("line %d: a workload's name has no slash", w.Name.line)
	case len(w.Cases) > 0 && w.List.line+w.Run.line > 0:
		return fmt.Errorf("line %d: it has cases, and so takes neither list nor run", first)
	case len(w.Cases) == 0 && (w.List.text == "" || w.Run.text == ""):
		return fmt.Errorf("line %d: it needs cases, or both list and run", first)
	}
	for group := range w.Without {
		isIn := func(c writtenCase) bool { return report.Covers(group.text, c.name.text) }
		if len(w.Cases) > 0 && !slices.ContainsFunc(w.Cases, isIn) {
			return fmt.Errorf("line %d: there is no case %s", group.line, group.text)
		}
	}
	return nil
}

// CheckNeeds names each program or file that this machine lacks, with its package.
func (w *Workload) CheckNeeds() error {
	missing := slices.DeleteFunc(slices.Sorted(maps.Keys(w.Needs)), isHere)
	switch {
	case len(missing) > 0:
		return fix.ByInstalling(fmt.Errorf("the workload %s takes %s", w.Name.text, strings.Join(missing, ", ")),
			lists.Map(missing, func(need string) string { return w.Needs[need] })...)
	case w.Command != nil && !isHere(w.Command[0]):
		return errors.New("there is no program " + w.Command[0])
	}
	return nil
}

// isHere looks where a guest's root would.
func isHere(need string) bool {
	_, missing := exec.LookPath(need)
	if strings.Contains(need, "/") {
		_, missing = os.Stat(need)
		return missing == nil
	}
	return missing == nil || isHere(filepath.Join("/usr/sbin", need)) || isHere(filepath.Join("/sbin", need))
}

func (w *Workload) String() string { return w.Name.text }

// Bears reports whether its cases can pass under a fault.
func (w *Workload) Bears(fault string) bool {
	return w.Faults == nil || slices.Contains(*w.Faults, fault)
}

package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/google/renameio/v2"
)

const jsonFile = "report.json"

// Dir returns the folder for one report of the run: out itself for the only one,
// or else one named for its plugin, and for its target if there are several.
func (run Run) Dir(out string, r *Report) string {
	switch {
	case len(run) == 1:
		return out
	case slices.ContainsFunc(run, func(other *Report) bool { return other.Target != r.Target }):
		return filepath.Join(out, r.Plugin+"-"+r.Kind())
	}
	return filepath.Join(out, r.Plugin)
}

// ReplayName is the file of the finding at an index.
func ReplayName(index int) string { return fmt.Sprintf("replay-%d.json", index+1) }

// Write puts report.json, junit.xml, the evidence of each failure and the replay of each finding in dir.
// Each file is replaced whole or not at all, and may be written again as the run goes on.
func (r *Report) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	r.Folder = dir
	var errs []error
	current := map[string]bool{}
	write := func(name string, data []byte, err error) bool {
		if err == nil {
			err = renameio.WriteFile(filepath.Join(dir, name), data, 0o644)
		}
		errs, current[name] = append(errs, err), true
		return err == nil
	}
	for i := range r.Findings {
		finding := &r.Findings[i]
		if finding.Recording != nil && write(ReplayName(i), finding.Recording, nil) {
			finding.Replay, finding.Recording = ReplayName(i), nil
		}
		current[finding.Replay] = true
	}
	n := 1
	for _, result := range r.Results {
		if failure := result.Failure; failure != nil {
			if failure.Capture != nil {
				failure.Pcap = fmt.Sprintf("failure-%03d.pcap", n)
				write(failure.Pcap, failure.Capture, nil)
			}
			failure.File = fmt.Sprintf("failure-%03d.txt", n)
			write(failure.File, []byte(result.Explain(everything)), nil)
			n++
		}
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	if !write(jsonFile, append(encoded, '\n'), err) {
		return errors.Join(errs...)
	}
	if !r.onlyMeasures() {
		encoded, err = r.junit()
		write("junit.xml", append(encoded, '\n'), err)
	}
	return errors.Join(append(errs, RemoveEarlier(dir, current))...)
}

var ours = regexp.MustCompile(`^(report\.json|junit\.xml|failure-\d+\.(txt|pcap)|replay-\d+\.json)$`)

// RemoveEarlier removes what [Report.Write] has put in dir for an earlier run: all but the current files.
func RemoveEarlier(dir string, current map[string]bool) error {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if ours.MatchString(entry.Name()) && !current[entry.Name()] {
			err = errors.Join(err, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	return err
}

package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"
)

// Dir returns the folder for one report of the run: out itself for the only one,
// or else one named for its plugin, and for its target if there are several.
func (run Run) Dir(out string, r *Report) string {
	switch {
	case len(run) == 1:
		return out
	case slices.ContainsFunc(run, func(other *Report) bool { return other.Target != r.Target }):
		return filepath.Join(out, r.Plugin+"-"+r.Target)
	}
	return filepath.Join(out, r.Plugin)
}

// Write puts report.json, junit.xml and the evidence of each failure in dir.
func (r *Report) Write(dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	var errs []error
	write := func(name string, data []byte, err error) {
		if err == nil {
			err = renameio.WriteFile(filepath.Join(dir, name), data, 0o644)
		}
		errs = append(errs, err)
	}
	evidence := func(n int, extension string) string { return fmt.Sprintf("failure-%03d.%s", n, extension) }

	// Numbered files that are there already are an earlier run's.
	for n := 1; os.Remove(filepath.Join(dir, evidence(n, "txt"))) == nil; n++ {
		_ = os.Remove(filepath.Join(dir, evidence(n, "pcap")))
	}
	n := 1
	for _, result := range r.Results {
		if failure := result.Failure; failure != nil {
			if failure.Capture != nil {
				failure.Pcap = evidence(n, "pcap")
				write(failure.Pcap, failure.Capture, nil)
			}
			write(evidence(n, "txt"), []byte(result.Explain(everything)), nil)
			n++
		}
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	write("report.json", append(encoded, '\n'), err)
	encoded, err = r.junit()
	write("junit.xml", append(encoded, '\n'), err)
	return errors.Join(errs...)
}

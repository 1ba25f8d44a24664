package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Write puts report.json, junit.xml and a text file for each failure in dir.
func (r *Report) Write(dir string) error {
	encoded, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	junit, err := r.junit()
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	write := func(name string, data []byte) error {
		return renameio.WriteFile(filepath.Join(dir, name), append(data, '\n'), 0o644)
	}
	errs := []error{write("report.json", encoded), write("junit.xml", junit)}

	evidence := func(n int) string { return fmt.Sprintf("failure-%03d.txt", n) }
	n := 1
	for _, result := range r.Results {
		if result.Failure != nil {
			errs = append(errs, write(evidence(n), []byte(result.Explain(everything))))
			n++
		}
	}
	// The rest of the numbered files are an earlier run's.
	for os.Remove(filepath.Join(dir, evidence(n))) == nil {
		n++
	}
	return errors.Join(errs...)
}

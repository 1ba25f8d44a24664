package report

import (
	"cmp"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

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

// Dirs gives the folder of each report.
func (run Run) Dirs(out string) []string {
	return lists.Map(run, func(r *Report) string { return run.Dir(out, r) })
}

// ReplayName is the file of the finding at an index.
func ReplayName(index int) string { return fmt.Sprintf("replay-%d.json", index+1) }

// WriteEvidence puts the replay of each finding and the evidence of each failure in dir, and names in the
// report those that were written. It may be called again as the run goes on.
func (r *Report) WriteEvidence(out *outdir.Folder, dir string) (err error) {
	r.Folder = dir
	current := map[string]bool{}
	write := func(name string, data []byte) string {
		current[name] = true
		if cause := out.Write(outdir.File{Path: filepath.Join(dir, name), Data: data}); cause != nil {
			err = cmp.Or(err, cause)
			return ""
		}
		return name
	}
	for i := range r.Findings {
		finding := &r.Findings[i]
		if finding.Recording != nil && write(ReplayName(i), finding.Recording) != "" {
			finding.Replay, finding.Recording = ReplayName(i), nil
		}
	}
	n := 0
	for _, result := range r.Results {
		failure := result.Failure
		if failure == nil {
			continue
		}
		n++
		if failure.Capture != nil {
			failure.Pcap = fmt.Sprintf("failure-%03d.pcap", n)
		}
		failure.File = write(fmt.Sprintf("failure-%03d.txt", n), []byte(result.Explain(everything)))
		// A capture is known as ours by the text beside it, so it is never written alone.
		if failure.File == "" {
			failure.Pcap = ""
		} else if failure.Capture != nil {
			failure.Pcap = write(failure.Pcap, failure.Capture)
		}
	}
	// A failure's number changes when another is sorted in before it.
	out.Prune(dir, func(name string) bool { return current[name] || !strings.HasPrefix(name, "failure-") })
	return err
}

// Files gives report.json and junit.xml, for the folder that has the evidence.
func (r *Report) Files() ([]outdir.File, error) {
	encoded, err := json.MarshalIndent(r, "", "  ")
	files := []outdir.File{{Path: filepath.Join(r.Folder, outdir.Report), Data: append(encoded, '\n')}}
	if err == nil && !r.onlyMeasures() {
		encoded, err = r.junit()
		files = append(files, outdir.File{Path: filepath.Join(r.Folder, outdir.JUnit), Data: append(encoded, '\n')})
	}
	return files, err
}

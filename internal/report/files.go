package report

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/infile"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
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

// Files gives report.json, junit.xml and coverage.json, for the folder that has the evidence.
func (r *Report) Files() ([]outdir.File, error) {
	// As in [New], an empty list is never null.
	for _, result := range r.Results {
		if result.Failure != nil && result.Failure.Ops == nil {
			result.Failure.Ops = []string{}
		}
	}
	for i, machine := range r.Stress {
		r.Stress[i].Spared = append([]string{}, machine.Spared...)
	}
	encoded, err := json.MarshalIndent(r, "", "  ")
	files := []outdir.File{{Path: filepath.Join(r.Folder, outdir.Report), Data: append(encoded, '\n')}}
	if err == nil && !r.onlyMeasures() {
		encoded, err = r.junit()
		files = append(files, outdir.File{Path: filepath.Join(r.Folder, outdir.JUnit), Data: append(encoded, '\n')})
	}
	if err == nil && r.Coverage != nil {
		encoded, err = r.Coverage.Files.Encode()
		files = append(files, outdir.File{Path: filepath.Join(r.Folder, outdir.Coverage), Data: append(encoded, '\n')})
	}
	return files, err
}

// maxBytes bounds a report together with the files that it names.
const maxBytes = 512 << 20

// A Part is a report that has been read from a file, such as that of one shard.
type Part struct {
	*Report
	Path string
	// bytes counts what has been read of it and of the files that it names.
	bytes int64
}

// Load reads each report.json, or those of each run whose --out is named. The files of failures stay on disk.
func Load(paths ...string) (Run, error) {
	seen := map[string]bool{}
	parts, err := load(paths, func(p *Part) error {
		absolute, err := filepath.Abs(p.Path)
		if seen[absolute] {
			return errors.New("it is given twice")
		}
		seen[absolute] = true
		return err
	})
	if err != nil {
		return nil, err
	}
	return lists.Map(parts, func(p Part) *Report { return p.Report }), nil
}

// LoadParts is [Load] for a merge: each report must be a shard's, and the files that it names are read too. countSteps
// checks the content of a replay file, and gives its length.
func LoadParts(paths []string, countSteps func(recording []byte) (int, error)) ([]Part, error) {
	return load(paths, func(p *Part) (err error) {
		if err := p.checkPart(); err != nil {
			return err
		}
		for _, result := range p.Results {
			if failure := result.Failure; failure != nil && failure.Pcap != "" {
				if failure.Capture, err = p.read(failure.Pcap, false); err != nil {
					return fmt.Errorf("the packets of %s: %w", result.Title(), err)
				}
			}
		}
		for i := range p.Findings {
			f := &p.Findings[i]
			if f.Replay == "" {
				continue
			}
			if f.Recording, err = p.read(f.Replay, true); err != nil {
				return fmt.Errorf("the replay of %q: %w", f.Title, err)
			}
			if f.Steps, err = countSteps(f.Recording); err != nil {
				return fmt.Errorf("the replay of %q: %s %w", f.Title, f.Replay, err)
			}
			f.Replay = ""
		}
		return nil
	})
}

func load(paths []string, then func(*Part) error) (parts []Part, err error) {
	for _, path := range paths {
		files, err := reportsAt(path)
		if err != nil {
			return nil, err
		}
		for _, file := range files {
			p := Part{Report: &Report{Folder: filepath.Dir(file)}, Path: file}
			if err = p.decode(); err == nil {
				err = then(&p)
			}
			if err == nil && p.Coverage != nil {
				err = p.readCoverage()
			}
			if err != nil {
				return nil, fmt.Errorf("%s: %w", file, err)
			}
			parts = append(parts, p)
		}
	}
	return parts, nil
}

func (p *Part) readCoverage() error {
	data, err := p.read(outdir.Coverage, true)
	if err == nil {
		p.Coverage.Files, err = coverage.Decode(data)
	}
	if err != nil {
		return fmt.Errorf("its %s: %w", outdir.Coverage, err)
	}
	return nil
}

// reportsAt prefers a folder's own report: those in its folders are then other commands'.
func reportsAt(path string) ([]string, error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	for _, pattern := range []string{outdir.Report, "*/" + outdir.Report} {
		// The patterns are sound, and Glob has no other error.
		if names, _ := fs.Glob(os.DirFS(path), pattern); len(names) > 0 {
			return lists.Map(names, func(name string) string { return filepath.Join(path, name) }), nil
		}
	}
	return nil, fmt.Errorf("%s has no %s; did that run end?", path, outdir.Report)
}

// read lets neither a name nor a link lead out of the report's folder.
func (p *Part) read(name string, isJSON bool) ([]byte, error) {
	if name != filepath.Base(name) {
		return nil, fmt.Errorf("%q is not the name of a file beside the report", name)
	}
	root, err := os.OpenRoot(p.Folder)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	info, err := root.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	p.bytes += info.Size()
	if p.bytes > maxBytes {
		return nil, fmt.Errorf("%s is too large: a report and its files may have %d MiB", name, maxBytes>>20)
	}
	if !isJSON {
		return root.ReadFile(name)
	}
	file, err := root.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := infile.JSON(file, maxBytes)
	if err != nil {
		return nil, fmt.Errorf("it %w", err)
	}
	return text, nil
}

func (p *Part) decode() error {
	data, err := p.read(filepath.Base(p.Path), true)
	if err != nil {
		return err
	}
	// The schema comes first, since a newer one may give any other field another type.
	var head struct{ Schema int }
	err = json.Unmarshal(data, &head)
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case isSyntax && syntax.Offset >= int64(len(data)):
		return fmt.Errorf("it is truncated: %w", err)
	case err != nil:
		return fmt.Errorf("it is not a report of rdmacheck: %w", infile.WithLine(data, err))
	case head.Schema < 1:
		return errors.New("it is not a report of rdmacheck: it has no schema")
	case head.Schema > Schema:
		return fmt.Errorf("it has schema %d, from a newer rdmacheck; this one reads %d", head.Schema, Schema)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	// A merged report or a page would silently lack them.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(p.Report); err != nil {
		return fmt.Errorf("it is from a newer rdmacheck, or is no report of one: %w", err)
	}
	for _, result := range p.Results {
		if !slices.Contains(Verdicts, result.Verdict) {
			return fmt.Errorf("%s has the unknown verdict %q", result.Title(), result.Verdict)
		}
	}
	if p.Plugin == "" || p.Target == "" {
		return errors.New("it is not a report of rdmacheck: it names no plugin and target")
	}
	return nil
}

package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	partFile = "report.json"
	// maxPartBytes bounds a report together with the files that it names.
	maxPartBytes = 512 << 20
)

// A Part is one report of one shard, with the files that it names.
type Part struct {
	*Report
	Path string
	// steps has the length of each finding's replay, by title.
	steps map[string]int
}

// A StepCounter checks the content of a replay file, and gives its length.
type StepCounter func(recording []byte) (int, error)

// LoadParts reads a report.json, or those in a folder and in its folders, as a run with several plugins leaves them.
func LoadParts(path string, countSteps StepCounter) (parts []Part, err error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	files := []string{path}
	if info.IsDir() {
		// The patterns are sound, and Glob has no other error.
		own, _ := fs.Glob(os.DirFS(path), partFile)
		nested, _ := fs.Glob(os.DirFS(path), "*/"+partFile)
		files = nil
		for _, name := range slices.Concat(own, nested) {
			files = append(files, filepath.Join(path, name))
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s has no %s; did that part end?", path, partFile)
	}
	for _, file := range files {
		part, err := loadPart(file, countSteps)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		parts = append(parts, part)
	}
	return parts, nil
}

func loadPart(path string, countSteps StepCounter) (part Part, err error) {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return part, err
	}
	defer func() { _ = root.Close() }()
	folder := partFolder{root: root, left: maxPartBytes}
	data, err := folder.read(filepath.Base(path))
	if err != nil {
		return part, err
	}
	part = Part{Path: path, steps: map[string]int{}}
	if part.Report, err = decodePart(data); err != nil {
		return part, err
	}
	for _, result := range part.Results {
		if failure := result.Failure; failure != nil && failure.Pcap != "" {
			if failure.Capture, err = folder.read(failure.Pcap); err != nil {
				return part, fmt.Errorf("the packets of %s: %w", result.Title(), err)
			}
		}
	}
	for i := range part.Findings {
		finding := &part.Findings[i]
		if finding.Replay == "" {
			continue
		}
		if finding.Recording, err = folder.read(finding.Replay); err != nil {
			return part, fmt.Errorf("the replay of %q: %w", finding.Title, err)
		}
		if part.steps[finding.Title], err = countSteps(finding.Recording); err != nil {
			return part, fmt.Errorf("the replay of %q: %s %w", finding.Title, finding.Replay, err)
		}
		finding.Replay = ""
	}
	return part, nil
}

// A partFolder lets neither a name nor a link lead out of it.
type partFolder struct {
	root *os.Root
	left int64
}

func (f *partFolder) read(name string) ([]byte, error) {
	if name != filepath.Base(name) {
		return nil, fmt.Errorf("%q is not the name of a file beside the report", name)
	}
	info, err := f.root.Stat(name)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", name)
	}
	if f.left -= info.Size(); f.left < 0 {
		return nil, fmt.Errorf("%s is too large: a report and its files may have %d MiB", name, maxPartBytes>>20)
	}
	return f.root.ReadFile(name)
}

func decodePart(data []byte) (*Report, error) {
	// The schema comes first, since a newer one may give any other field another type.
	var head struct{ Schema int }
	err := json.Unmarshal(data, &head)
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case isSyntax && syntax.Offset >= int64(len(data)):
		return nil, fmt.Errorf("it is truncated: %w", err)
	case err != nil:
		return nil, fmt.Errorf("it is not a report of rdmacheck: %w", err)
	case head.Schema < 1:
		return nil, errors.New("it is not a report of rdmacheck: it has no schema")
	case head.Schema > Schema:
		return nil, fmt.Errorf("it has schema %d, from a newer rdmacheck; this one reads %d", head.Schema, Schema)
	}
	var r Report
	decoder := json.NewDecoder(bytes.NewReader(data))
	// The merged report would silently lack them.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return nil, fmt.Errorf("it is from a newer rdmacheck, or is no report of one: %w", err)
	}
	return &r, r.checkPart()
}

func (r *Report) checkPart() error {
	// These two name the merged report's folder.
	for _, name := range []string{r.Plugin, r.Kind()} {
		if !filepath.IsLocal(name) || name == "." || strings.ContainsRune(name, filepath.Separator) {
			return fmt.Errorf("it is not a report of rdmacheck: %q is no name for a plugin or target", name)
		}
	}
	switch {
	case r.Merged > 0:
		return errors.New("it is no shard, but has been merged already")
	case r.Shard == nil:
		return errors.New("it is no shard: its run had no --shard")
	case !slices.Contains(r.Shard.Stacks, r.Name()):
		return fmt.Errorf("it is of %s, which its shard does not list", r.Name())
	}
	if err := r.Shard.check(); err != nil {
		return fmt.Errorf("it is part %s, but %w", r.Shard, err)
	}
	for _, result := range r.Results {
		if !slices.Contains(verdicts, result.Verdict) {
			return fmt.Errorf("%s has the unknown verdict %q", result.Title(), result.Verdict)
		}
	}
	return nil
}

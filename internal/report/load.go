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

	"github.com/rdmacheck/rdmacheck/internal/base/infile"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

// maxBytes bounds a report together with the files that it names.
const maxBytes = 512 << 20

// Load reads each report.json, or those of each run whose --out is named. The files that they name stay on disk.
func Load(paths ...string) (run Run, err error) {
	seen := map[string]bool{}
	err = eachReport(paths, func(r *Report, path string, _ *folder) error {
		absolute, err := filepath.Abs(path)
		if seen[absolute] {
			return errors.New("it is given twice")
		}
		run, seen[absolute] = append(run, r), true
		return err
	})
	if err != nil {
		return nil, err
	}
	return run, nil
}

type visitor func(r *Report, path string, beside *folder) error

func eachReport(paths []string, visit visitor) error {
	for _, path := range paths {
		files, err := reportsAt(path)
		if err != nil {
			return err
		}
		for _, file := range files {
			if err := visitFile(file, visit); err != nil {
				return fmt.Errorf("%s: %w", file, err)
			}
		}
	}
	return nil
}

// reportsAt prefers a folder's own report: those in its folders are then other commands'.
func reportsAt(path string) (files []string, err error) {
	if info, err := os.Stat(path); err != nil || !info.IsDir() {
		return []string{path}, err
	}
	for _, pattern := range []string{outdir.Report, "*/" + outdir.Report} {
		// The patterns are sound, and Glob has no other error.
		names, _ := fs.Glob(os.DirFS(path), pattern)
		for _, name := range names {
			files = append(files, filepath.Join(path, name))
		}
		if len(files) > 0 {
			return files, nil
		}
	}
	return nil, fmt.Errorf("%s has no %s; did that run end?", path, outdir.Report)
}

func visitFile(path string, visit visitor) error {
	root, err := os.OpenRoot(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer func() { _ = root.Close() }()
	beside := &folder{root: root, left: maxBytes}
	data, err := beside.read(filepath.Base(path), true)
	if err != nil {
		return err
	}
	r, err := decode(data)
	if err != nil {
		return err
	}
	r.Folder = filepath.Dir(path)
	return visit(r, path, beside)
}

// A folder lets neither a name nor a link lead out of it.
type folder struct {
	root *os.Root
	left int64
}

func (f *folder) read(name string, isJSON bool) ([]byte, error) {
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
	f.left -= info.Size()
	if f.left < 0 {
		return nil, fmt.Errorf("%s is too large: a report and its files may have %d MiB", name, maxBytes>>20)
	}
	if !isJSON {
		return f.root.ReadFile(name)
	}
	file, err := f.root.Open(name)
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

func decode(data []byte) (*Report, error) {
	// The schema comes first, since a newer one may give any other field another type.
	var head struct{ Schema int }
	err := json.Unmarshal(data, &head)
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	switch {
	case isSyntax && syntax.Offset >= int64(len(data)):
		return nil, fmt.Errorf("it is truncated: %w", err)
	case err != nil:
		return nil, fmt.Errorf("it is not a report of rdmacheck: %w", infile.WithLine(data, err))
	case head.Schema < 1:
		return nil, errors.New("it is not a report of rdmacheck: it has no schema")
	case head.Schema > Schema:
		return nil, fmt.Errorf("it has schema %d, from a newer rdmacheck; this one reads %d", head.Schema, Schema)
	}
	var r Report
	decoder := json.NewDecoder(bytes.NewReader(data))
	// A merged report or a page would silently lack them.
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&r); err != nil {
		return nil, fmt.Errorf("it is from a newer rdmacheck, or is no report of one: %w", err)
	}
	for _, result := range r.Results {
		if !slices.Contains(Verdicts, result.Verdict) {
			return nil, fmt.Errorf("%s has the unknown verdict %q", result.Title(), result.Verdict)
		}
	}
	if r.Plugin == "" || r.Target == "" {
		return nil, errors.New("it is not a report of rdmacheck: it names no plugin and target")
	}
	return &r, nil
}

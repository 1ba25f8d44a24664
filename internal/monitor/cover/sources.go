package cover

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/monitor/gcov"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// A Build is the covered part of a kernel or of rdma-core.
type Build struct {
	// Root is the tree that the user knows, and Copies are those of it that were compiled.
	Root   string
	Copies []string
	// Modules has the module or library of each object, by that object's path without its ending.
	Modules map[string]string
	// Diff is nil unless the user has asked about the tree's changes.
	Diff *Diff
}

// headers stands in for the module of the inline functions that several share.
const headers = "(headers)"

type object struct {
	*gcov.Notes
	// files has the source of each function, or nil if that is in no tree.
	files []*coverage.File
}

type sources struct {
	objects map[string]*object
	// byPath has a file with no counts for each path that the compiler has seen, or nil.
	byPath map[string]*coverage.File
}

func readSources(builds []Build) (*sources, error) {
	s := &sources{objects: map[string]*object{}, byPath: map[string]*coverage.File{}}
	for _, build := range builds {
		files, modules := map[string]*coverage.File{}, map[string]string{}
		for _, stem := range slices.Sorted(maps.Keys(build.Modules)) {
			o, err := s.readObject(stem, build, files)
			if err != nil {
				return nil, fmt.Errorf("%s.gcno: %w", stem, err)
			}
			for _, file := range o.files {
				if file != nil && file.Module == "" && path.Ext(file.Path) == ".c" {
					file.Module = build.Modules[stem]
					// A folder's headers go with its module, or with the largest of several.
					dir := path.Dir(file.Path)
					if other := modules[dir]; other == "" || build.size(file.Module) > build.size(other) {
						modules[dir] = file.Module
					}
				}
			}
		}
		for _, file := range files {
			if file.Module == "" {
				file.Module = modules[path.Dir(file.Path)]
			}
			if file.Module == "" {
				file.Module = headers
			}
		}
	}
	return s, nil
}

func (b Build) size(module string) (objects int) {
	for _, owner := range b.Modules {
		if owner == module {
			objects++
		}
	}
	return objects
}

// readObject adds to a build's files, which are keyed by their paths in the tree.
func (s *sources) readObject(stem string, build Build, files map[string]*coverage.File) (*object, error) {
	data, err := os.ReadFile(stem + ".gcno")
	if err != nil {
		return nil, err
	}
	notes, err := gcov.ParseNotes(data)
	if err != nil {
		return nil, err
	}
	o := &object{Notes: notes}
	for _, function := range notes.Functions {
		if _, seen := s.byPath[function.File]; !seen {
			if s.byPath[function.File], err = build.readFile(function.File, files); err != nil {
				return nil, err
			}
		}
		o.files = append(o.files, s.byPath[function.File])
	}
	s.objects[stem] = o
	return o, nil
}

func (b Build) readFile(compiled string, files map[string]*coverage.File) (*coverage.File, error) {
	// rdma-core's public headers are links.
	resolved, err := filepath.EvalSymlinks(compiled)
	if err != nil {
		return nil, err
	}
	for _, dir := range b.Copies {
		if name, within := strings.CutPrefix(resolved, dir+"/"); within {
			if files[name] == nil {
				files[name] = &coverage.File{Root: b.Root, Path: name}
				files[name].Source, err = readText(resolved)
			}
			return files[name], err
		}
	}
	return nil, nil
}

func readText(path string) (string, error) {
	text, err := os.ReadFile(path)
	return strings.ToValidUTF8(string(text), "?"), err
}

// files gives those of the objects, with their counts.
func (s *sources) files(ctx context.Context, of counts) (coverage.Files, error) {
	var objects []gcov.Object
	for o, counters := range of {
		if len(o.Functions) > 0 {
			objects = append(objects, gcov.Object{Notes: o.Notes, Counters: counters})
		}
	}
	parts, err := gcov.Lines(ctx, objects...)
	counted := map[*coverage.File]*coverage.File{}
	for _, part := range parts {
		source := s.byPath[part.Path]
		if source == nil {
			continue
		}
		if counted[source] == nil {
			counted[source] = new(*source)
			counted[source].Counts = map[int]int64{}
		}
		// A call that has crashed has entered its function and never left it, which can take a count below 0.
		for _, line := range part.Lines {
			counted[source].Counts[line.Number] += max(line.Count, 0)
		}
		for _, f := range part.Functions {
			counted[source].AddFunction(coverage.Function{Name: f.Name, First: f.First, Last: f.Last,
				Calls: max(f.Calls, 0)})
		}
	}
	var files coverage.Files
	for _, file := range counted {
		files = append(files, *file)
	}
	return coverage.Files{}.Add(files), err
}

// Package coverage holds which lines of a driver have run, adds that up, and says which of a patch's lines those are.
// It reads no files: each has its source with it, so that another machine can merge and show it.
package coverage

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A File is one source file.
type File struct {
	// Path starts from Root, which is the top of the kernel's tree or of rdma-core's.
	Root   string `json:"root"`
	Path   string `json:"path"`
	Module string `json:"module"`
	Source string `json:"source"`
	Counts Counts `json:"counts"`
	// ErrorLines are those with code on error paths.
	ErrorLines []int      `json:"error_lines"`
	Functions  []Function `json:"functions"`
}

// Counts says of each line that has code how often it ran.
type Counts map[int]int64

// A Function has the numbers of its first and last lines.
type Function struct {
	Name  string `json:"name"`
	First int    `json:"first"`
	Last  int    `json:"last"`
	Calls int64  `json:"calls"`
}

// AddFunction adds up the copies of a function that several objects have.
func (f *File) AddFunction(more Function) {
	place, found := slices.BinarySearchFunc(f.Functions, more, func(a, b Function) int {
		return cmp.Or(a.First-b.First, cmp.Compare(a.Name, b.Name))
	})
	if found {
		f.Functions[place].Calls += more.Calls
	} else {
		f.Functions = slices.Insert(f.Functions, place, more)
	}
}

// Files are in the order of their paths.
type Files []File

// Add returns the sum, and changes neither. Two versions of a file stay apart.
func (files Files) Add(more Files) Files {
	sum := slices.Clone(files)
	for _, file := range more {
		place, found := slices.BinarySearchFunc(sum, file, func(a, b File) int {
			return cmp.Or(cmp.Compare(a.Path, b.Path), cmp.Compare(a.Source, b.Source))
		})
		if !found {
			sum = slices.Insert(sum, place, file)
			continue
		}
		total := &sum[place]
		counts := map[int]int64{}
		maps.Copy(counts, total.Counts)
		for line, count := range file.Counts {
			counts[line] += count
		}
		total.Counts, total.Functions = counts, slices.Clone(total.Functions)
		both := slices.Concat(total.ErrorLines, file.ErrorLines)
		total.ErrorLines = slices.Compact(slices.Sorted(slices.Values(both)))
		for _, function := range file.Functions {
			total.AddFunction(function)
		}
	}
	return sum
}

// A Share is how many of some lines or functions have run.
type Share struct {
	Reached int `json:"reached"`
	All     int `json:"all"`
}

func (s *Share) count(runs int64) {
	s.All++
	if runs > 0 {
		s.Reached++
	}
}

// Percent rounds down, so that only all are 100.
func (s Share) Percent() string {
	if s.All == 0 {
		return "-"
	}
	return fmt.Sprintf("%.1f", float64(1000*s.Reached/s.All)/10)
}

// Figures are those of a file or a module.
type Figures struct {
	Name       string `json:"name"`
	Lines      Share  `json:"lines"`
	ErrorPaths Share  `json:"error_paths"`
	Functions  Share  `json:"functions"`
}

// Include adds a file's.
func (f *Figures) Include(file File) {
	for _, count := range file.Counts {
		f.Lines.count(count)
	}
	for _, line := range file.ErrorLines {
		f.ErrorPaths.count(file.Counts[line])
	}
	for _, function := range file.Functions {
		f.Functions.count(function.Calls)
	}
}

// Modules has the figures of each, by name.
func (files Files) Modules() []Figures {
	modules := []Figures{}
	for _, file := range files {
		lists.FindOrAdd(&modules, Figures{Name: file.Module}, func(f Figures) bool { return f.Name == file.Module }).
			Include(file)
	}
	slices.SortFunc(modules, func(a, b Figures) int { return cmp.Compare(a.Name, b.Name) })
	return modules
}

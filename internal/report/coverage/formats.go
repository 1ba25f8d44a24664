package coverage

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// LCOV is the tracefile that genhtml, Codecov and editors read.
func (files Files) LCOV() []byte {
	text := []byte("TN:rdmacheck\n")
	// A line break in a name would start a record of its own.
	oneLine := strings.NewReplacer("\n", "?", "\r", "?").Replace
	for _, file := range files {
		var figures Figures
		figures.Include(file)
		text = fmt.Appendf(text, "SF:%s\n", oneLine(path.Join(file.Root, file.Path)))
		for _, function := range file.Functions {
			text = fmt.Appendf(text, "FN:%d,%s\n", function.First, oneLine(function.Name))
		}
		for _, function := range file.Functions {
			text = fmt.Appendf(text, "FNDA:%d,%s\n", function.Calls, oneLine(function.Name))
		}
		text = fmt.Appendf(text, "FNF:%d\nFNH:%d\n", figures.Functions.All, figures.Functions.Reached)
		for _, line := range slices.Sorted(maps.Keys(file.Counts)) {
			text = fmt.Appendf(text, "DA:%d,%d\n", line, file.Counts[line])
		}
		text = fmt.Appendf(text, "LF:%d\nLH:%d\nend_of_record\n", figures.Lines.All, figures.Lines.Reached)
	}
	return text
}

const (
	format  = "rdmacheck-coverage"
	version = 1
)

type header struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
}

type stored struct {
	header
	Files Files `json:"files"`
}

// MarshalJSON gives a list by the lines' numbers, with null for each that has no code.
func (c Counts) MarshalJSON() ([]byte, error) {
	list := []*int64{}
	for line, count := range c {
		list = append(list, make([]*int64, max(line+1-len(list), 0))...)
		list[line] = &count
	}
	return json.Marshal(list)
}

// UnmarshalJSON reads that.
func (c *Counts) UnmarshalJSON(data []byte) error {
	var list []*int64
	err := json.Unmarshal(data, &list)
	*c = Counts{}
	for line, count := range list {
		if count != nil {
			(*c)[line] = *count
		}
	}
	return err
}

// Encode gives coverage.json.
func (files Files) Encode() ([]byte, error) {
	return json.Marshal(stored{header{format, version}, append(Files{}, files...)})
}

// Decode reads that.
func Decode(data []byte) (Files, error) {
	var file stored
	// A newer version may give the files another type.
	switch err := json.Unmarshal(data, &file); {
	case file.Format == format && file.Version > version:
		return nil, fmt.Errorf("it has version %d, from a newer rdmacheck; this one reads %d", file.Version, version)
	case err != nil:
		return nil, err
	case file.header != header{format, version}:
		return nil, errors.New("it is no coverage of rdmacheck's")
	}
	return Files{}.Add(file.Files), nil
}

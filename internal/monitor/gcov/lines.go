package gcov

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/base/tool"
)

// An Object is one object file, with counters that have a place for each of its functions, or none.
type Object struct {
	*Notes
	Counters Counters
}

// A File is what one object has of a source file.
type File struct {
	// Path is absolute.
	Path  string `json:"file"`
	Lines []struct {
		Number int   `json:"line_number"`
		Count  int64 `json:"count"`
	} `json:"lines"`
	Functions []struct {
		Name  string `json:"name"`
		First int    `json:"start_line"`
		Last  int    `json:"end_line"`
		Calls int64  `json:"execution_count"`
	} `json:"functions"`
}

// Lines runs gcov.
func Lines(ctx context.Context, objects ...Object) (files []File, err error) {
	if len(objects) == 0 {
		return nil, nil
	}
	dir, err := os.MkdirTemp("", "rdmacheck-gcov-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	argv := []string{"gcov", "--json-format", "--stdout"}
	for i, object := range objects {
		stem := filepath.Join(dir, fmt.Sprint(i))
		if err := errors.Join(os.WriteFile(stem+".gcno", object.data, 0o600),
			os.WriteFile(stem+".gcda", object.dataFile(object.Counters), 0o600)); err != nil {
			return nil, err
		}
		argv = append(argv, fmt.Sprint(i, ".gcda"))
	}
	output, err := tool.Output(ctx, dir, argv...)
	if err != nil {
		return nil, err
	}
	documents := json.NewDecoder(bytes.NewReader(output))
	for range objects {
		var document struct {
			Dir   string `json:"current_working_directory"`
			Files []File `json:"files"`
		}
		if err := documents.Decode(&document); err != nil {
			return nil, fmt.Errorf("read what gcov says: %w", err)
		}
		for _, file := range document.Files {
			file.Path = absolute(document.Dir, file.Path)
			files = append(files, file)
		}
	}
	return files, nil
}

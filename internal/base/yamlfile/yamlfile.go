// Package yamlfile reads the versioned YAML files that users write.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/rdmacheck/rdmacheck/internal/base/infile"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// A Format is one kind of file.
type Format struct {
	// Name is what errors call such a file, and Keys is what they say of its keys.
	Name, Keys string
	// Oldest and Newest bound the versions that are read.
	Oldest, Newest int
	MaxBytes       int
}

// Read refuses a file that is over the limit, without reading on.
func (f Format) Read(path string) ([]byte, error) {
	text, err := infile.Read(path, func(file io.Reader) ([]byte, error) { return infile.Text(file, f.MaxBytes) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	return text, nil
}

// goType is what the decoder says of our own types, which means nothing to a user.
var goType = regexp.MustCompile(`(?m) (in type|into) (struct |.*\.\w).*$`)

// Malformed is the error for a mistake in the file's structure.
func (f Format) Malformed(source string, cause error) error {
	if many, ok := errors.AsType[*yaml.TypeError](cause); ok && len(many.Errors) > maxMistakes {
		cause = &yaml.TypeError{Errors: append(many.Errors[:maxMistakes:maxMistakes], more(len(many.Errors)))}
	}
	return fmt.Errorf("%s %s: %s\n%s", f.Name, source, goType.ReplaceAllString(cause.Error(), ""), f.Keys)
}

const maxMistakes = 10

func more(mistakes int) string { return fmt.Sprintf("and %d more", mistakes-maxMistakes) }

// JoinFirst is [errors.Join] for the mistakes of a file, of which it only counts all but the first few.
func JoinFirst(errs []error) error {
	errs = lists.Keep(errs, func(err error) bool { return err != nil })
	if len(errs) > maxMistakes {
		errs = append(errs[:maxMistakes], errors.New(more(len(errs))))
	}
	return errors.Join(errs...)
}

// Decode refuses a key that T lacks, and names the file source in errors. It gives the file's version too.
// A file with no content gives the zero value, in the newest version.
func Decode[T any](f Format, source string, data []byte) (content T, version int, err error) {
	// A plugin's list has come from no file.
	if data, err = infile.Text(bytes.NewReader(data), f.MaxBytes); err != nil {
		return content, 0, fmt.Errorf("%s %s %w", f.Name, source, err)
	}
	root, err := f.parse(source, data)
	if err != nil {
		return content, 0, err
	}
	// This pass is lenient, so that a newer file is refused for its version and not for its keys.
	var outline *struct{ Version *int }
	switch err := root.Decode(&outline); {
	case err != nil:
		return content, 0, f.Malformed(source, err)
	case outline == nil:
		return content, f.Newest, nil
	case outline.Version != nil && (*outline.Version < f.Oldest || *outline.Version > f.Newest):
		return content, 0, fmt.Errorf("%s %s %s", f.Name, source, f.refusal(*outline.Version))
	}
	var file struct {
		Version int
		Content T `yaml:",inline"`
	}
	// Only a decoder refuses unknown keys, and it takes no node.
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil {
		return content, 0, f.Malformed(source, err)
	}
	if outline.Version == nil {
		return content, 0, fmt.Errorf("%s %s lacks the line \"version: %d\"", f.Name, source, f.Newest)
	}
	return file.Content, file.Version, nil
}

func (f Format) refusal(version int) string {
	read := fmt.Sprintf("versions %d to %d", f.Oldest, f.Newest)
	if f.Oldest == f.Newest {
		read = fmt.Sprint("version ", f.Newest)
	}
	if version > f.Newest {
		read += "; it takes a newer rdmacheck"
	}
	return fmt.Sprintf("has version %d, and this rdmacheck reads %s", version, read)
}

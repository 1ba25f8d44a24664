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
	text, err := infile.Read(path, f.MaxBytes)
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
	case outline.Version == nil:
	case *outline.Version > f.Newest:
		return content, 0, fmt.Errorf("%s %s has version %d, and this rdmacheck reads %s; it takes a newer rdmacheck",
			f.Name, source, *outline.Version, f.versions())
	case *outline.Version < f.Oldest:
		return content, 0, fmt.Errorf("%s %s has version %d, and this rdmacheck reads %s", f.Name, source,
			*outline.Version, f.versions())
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

func (f Format) versions() string {
	if f.Oldest == f.Newest {
		return fmt.Sprint("version ", f.Newest)
	}
	return fmt.Sprintf("versions %d to %d", f.Oldest, f.Newest)
}

// parse gives the file's one document, if that is cheap to decode.
func (f Format) parse(source string, text []byte) (*yaml.Node, error) {
	var root yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	err := decoder.Decode(&root)
	for err == nil {
		var rest yaml.Node
		err = decoder.Decode(&rest)
		if err == nil && rest.Content[0].ShortTag() != "!!null" {
			return nil, fmt.Errorf("%[1]s %[2]s goes on after a \"---\"; a file holds one %[1]s", f.Name, source)
		}
	}
	if line := tabBehind(err, text); line > 0 {
		return nil, fmt.Errorf("%s %s: line %d is indented with a tab, and YAML takes only spaces there",
			f.Name, source, line)
	}
	if errors.Is(err, io.EOF) {
		err = new(budget(8*f.MaxBytes)).spend(&root, 0)
	}
	if err != nil {
		return nil, f.Malformed(source, err)
	}
	return &root, nil
}

// Package yamlfile reads the versioned YAML files that users write.
package yamlfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"go.yaml.in/yaml/v3"
)

// A Format is one kind of file.
type Format struct {
	// Name is what errors call such a file, and Keys is what they say of its keys.
	Name, Keys string
	Version    int
	MaxBytes   int
}

// Read refuses a file that is over the limit, without reading on.
func (f Format) Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, int64(f.MaxBytes)+1))
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.Name, err)
	}
	if len(data) > f.MaxBytes {
		return nil, fmt.Errorf("%s %s is over the limit of %d KiB", f.Name, path, f.MaxBytes>>10)
	}
	return data, nil
}

// goType is what the decoder says of our own types, which means nothing to a user.
var goType = regexp.MustCompile(`(?m) (in type|into) (struct |.*\.\w).*$`)

// Malformed is the error for a mistake in the file's structure.
func (f Format) Malformed(source string, cause error) error {
	return fmt.Errorf("%s %s: %s\n%s", f.Name, source, goType.ReplaceAllString(cause.Error(), ""), f.Keys)
}

// Decode refuses a key that T lacks, and names the file source in errors. A file with no content gives the zero value.
func Decode[T any](f Format, source string, data []byte) (content T, err error) {
	// The first pass is lenient, so that a newer file is refused for its version and not for its keys.
	var outline *struct{ Version *int }
	switch err := yaml.Unmarshal(data, &outline); {
	case err != nil:
		return content, f.Malformed(source, err)
	case outline == nil || outline.Version == nil:
	case *outline.Version > f.Version:
		return content, fmt.Errorf("%s %s has version %d, and this rdmacheck reads version %d; it takes a newer rdmacheck", f.Name, source, *outline.Version, f.Version)
	case *outline.Version != f.Version:
		return content, fmt.Errorf("%s %s has version %d, and this rdmacheck reads version %d", f.Name, source, *outline.Version, f.Version)
	}
	var file struct {
		Version int
		Content T `yaml:",inline"`
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	if err := decoder.Decode(&file); err != nil && !errors.Is(err, io.EOF) {
		return content, f.Malformed(source, err)
	}
	var rest *struct{}
	for err == nil && rest == nil {
		err = decoder.Decode(&rest)
	}
	switch {
	case !errors.Is(err, io.EOF):
		return content, fmt.Errorf("%[1]s %[2]s goes on after a \"---\"; a file holds one %[1]s", f.Name, source)
	case outline != nil && outline.Version == nil:
		return content, fmt.Errorf("%s %s lacks the line \"version: %d\"", f.Name, source, f.Version)
	}
	return file.Content, nil
}

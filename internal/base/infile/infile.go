// Package infile reads the files that users give us, whatever their format.
package infile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read gives a file to decode, whose error reads on from the file's name, as that of [Text] does.
func Read[T any](path string, decode func(io.Reader) (T, error)) (content T, err error) {
	file, err := os.Open(path)
	if err != nil {
		return content, err
	}
	defer file.Close()
	if content, err = decode(file); err != nil {
		err = fmt.Errorf("%s %w", path, err)
	}
	return content, err
}

// Text gives UTF-8 with no byte-order mark, and stops reading at the limit. Its error reads on from the file's name.
func Text(source io.Reader, limit int) ([]byte, error) { return read(source, limit, nil) }

// JSON is [Text], and also stops at a shape that would be costly to decode, and at a repeated key.
func JSON(source io.Reader, limit int) ([]byte, error) { return read(source, limit, new(shape)) }

func read(source io.Reader, limit int, watch *shape) ([]byte, error) {
	source = io.LimitReader(transform.NewReader(source, unicode.BOMOverride(transform.Nop)), int64(limit)+1)
	if watch != nil {
		source = io.TeeReader(source, watch)
	}
	text, err := io.ReadAll(source)
	switch {
	case errors.As(err, new(shapeError)):
		return nil, err
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case len(text) > limit:
		return nil, fmt.Errorf("is over the limit of %s", strings.Replace(humanize.IBytes(uint64(limit)), ".0", "", 1))
	case isText(text):
		return text, nil
	case watch != nil && watch.inString && utf8.Valid(bytes.TrimRight(text, string(utf8.RuneError))):
		// It was cut inside a character, and the decoder will say that it is truncated.
		return text, nil
	}
	number := 1
	for line := range bytes.Lines(text) {
		if !isText(line) {
			break
		}
		number++
	}
	return nil, fmt.Errorf("is not text in UTF-8, at line %d; save it as UTF-8", number)
}

func isText(data []byte) bool { return utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 }

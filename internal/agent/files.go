package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// readAttribute is empty for one that cannot be read, as those of an unused GID cannot.
func readAttribute(path ...string) string {
	text, _ := os.ReadFile(filepath.Join(path...))
	return strings.TrimSpace(string(text))
}

// fileLists reports whether the word is one of a file's. A file that is missing lists nothing.
func fileLists(path, word string) bool {
	return slices.Contains(strings.Fields(readAttribute(path)), word)
}

// counterIn reads the number after a label in a file of /proc, or 0 if there is none.
func counterIn(file, label string) (value int64) {
	_, rest, _ := strings.Cut(file, "\n"+label)
	_, _ = fmt.Sscan(rest, &value)
	return value
}

// write creates or truncates the file.
func write(path, value string) error { return os.WriteFile(path, []byte(value), 0o644) }

// writeControl writes to a file of the kernel's, and neither creates nor truncates it.
func writeControl(path, text string) error { return writeExisting(path, text, os.O_APPEND) }

func writeExisting(path, text string, flag int) error {
	file, err := os.OpenFile(path, os.O_WRONLY|flag, 0)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = file.WriteString(text)
	return err
}

func awaitFile(ctx context.Context, pattern string) (string, error) {
	var paths []string
	err := until(ctx, func() bool {
		paths, _ = filepath.Glob(pattern)
		return len(paths) > 0
	})
	if err != nil {
		return "", fmt.Errorf("wait for %s: %w", pattern, err)
	}
	return paths[0], nil
}

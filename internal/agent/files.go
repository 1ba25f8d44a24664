package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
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

// drainFile reads all that a non-blocking file of the kernel's has, and joins what render makes of each read.
func drainFile(fd int, render func(string) string) (string, error) {
	var text strings.Builder
	for buffer := make([]byte, 8192); ; {
		switch n, err := unix.Read(fd, buffer); {
		case errors.Is(err, unix.EINTR):
		case errors.Is(err, unix.EPIPE):
			text.WriteString(overflowMark)
		case errors.Is(err, unix.EAGAIN), n == 0:
			return text.String(), nil
		case err != nil:
			return text.String(), err
		default:
			text.WriteString(render(string(buffer[:n])))
		}
	}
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

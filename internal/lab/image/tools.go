package image

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
)

// output runs a program in dir, and puts its complaints in the error.
func output(ctx context.Context, dir string, argv ...string) ([]byte, error) {
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var complaints bytes.Buffer
	command.Dir, command.Stderr, command.Env = dir, &complaints, append(os.Environ(), "LC_ALL=C")
	out, err := command.Output()
	if err != nil {
		return nil, fmt.Errorf("%s: %w\n%s", argv[0], err, bytes.TrimSpace(complaints.Bytes()))
	}
	return out, nil
}

// firstMatch returns the first path under root that matches any of the patterns.
func firstMatch(root string, patterns ...string) string {
	for _, pattern := range patterns {
		if matches, _ := fs.Glob(os.DirFS(root), pattern); len(matches) > 0 {
			return filepath.Join(root, matches[0])
		}
	}
	return ""
}

// namelessFile returns a new file that no exit can leave behind.
func namelessFile() (*os.File, error) {
	file, err := os.CreateTemp("", "rdmacheck-")
	if err != nil {
		return nil, err
	}
	return file, os.Remove(file.Name())
}

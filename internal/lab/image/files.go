package image

import (
	"io/fs"
	"os"
	"path/filepath"
)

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

package kbuild

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"os"
	"path/filepath"
)

//go:embed injector
var injector embed.FS

// BuildInjector builds our module for a kernel that has been built, and returns its path.
func (j *Job) BuildInjector(ctx context.Context) (string, error) {
	const folder = "injector"
	dir := j.path(folder)
	files, err := injector.ReadDir(folder)
	err = errors.Join(err, os.MkdirAll(dir, 0o755))
	for _, file := range files {
		wanted, unread := injector.ReadFile(folder + "/" + file.Name())
		path := filepath.Join(dir, file.Name())
		// A file that is written anew is compiled anew.
		if present, _ := os.ReadFile(path); !bytes.Equal(present, wanted) {
			err = errors.Join(err, unread, os.WriteFile(path, wanted, 0o644))
		}
	}
	if err = errors.Join(err, forgetHalfMade(dir)); err != nil {
		return "", err
	}
	return filepath.Join(dir, "rdmacheck_fail.ko"),
		j.run(ctx, "rdmacheck's own module does not compile for this kernel", MakeCommand("M="+dir, "modules"))
}

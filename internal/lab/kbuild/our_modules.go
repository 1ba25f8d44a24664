package kbuild

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
)

//go:embed injector
var injector embed.FS

const (
	// InjectorName is that of the module which fails a call by its stack.
	InjectorName = "rdmacheck_fail"
	// StallerName is that of the module which holds up lookups.
	StallerName = "rdmacheck_stall"
)

// Injector is the source of both.
var Injector, _ = fs.Sub(injector, "injector") // The name is valid.

// BuildOurs builds a module of ours for a kernel that has been built, and returns its path.
func (j *Job) BuildOurs(ctx context.Context, name string, source fs.FS) (string, error) {
	dir := j.path(name)
	files, err := fs.ReadDir(source, ".")
	err = errors.Join(err, os.MkdirAll(dir, 0o755))
	for _, file := range files {
		wanted, unread := fs.ReadFile(source, file.Name())
		path := filepath.Join(dir, file.Name())
		// A file that is written anew is compiled anew.
		if present, _ := os.ReadFile(path); !bytes.Equal(present, wanted) {
			err = errors.Join(err, unread, os.WriteFile(path, wanted, 0o644))
		}
	}
	if err = errors.Join(err, forgetHalfMade(dir)); err != nil {
		return "", err
	}
	return filepath.Join(dir, name+".ko"),
		j.run(ctx, "rdmacheck's own module does not compile for this kernel", MakeCommand("M="+dir, "modules"))
}

package agent

import (
	"fmt"
	"os"

	"golang.org/x/sys/unix"
)

func mount(fileSystem, dir, options string) error {
	return mountFrom(fileSystem, fileSystem, dir, 0, options)
}

func mountFrom(source, fileSystem, dir string, flags uintptr, options string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	if err := unix.Mount(source, dir, fileSystem, flags, options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", source, dir, err)
	}
	return nil
}

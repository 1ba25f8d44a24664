package target

import (
	"context"
	"io"

	"github.com/rdmacheck/rdmacheck/harness/internal/image"
)

// AddProgram gives the guests that boot from now on a program of this machine, under name.
func (vm *VM) AddProgram(ctx context.Context, name, source string) error {
	files, err := image.NewInitramfs()
	if err != nil {
		return err
	}
	files.AddProgram(ctx, name, source)
	archive, err := files.Finish()
	if err != nil {
		return err
	}
	defer archive.Close()
	if _, err := archive.Seek(0, io.SeekStart); err != nil {
		return err
	}
	// The kernel unpacks one archive after another.
	_, err = io.Copy(vm.initramfs, archive)
	return err
}

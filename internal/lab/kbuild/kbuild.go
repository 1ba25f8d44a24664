// Package kbuild builds a kernel source tree with the debug configuration, or one of rdma-core. It works
// on a copy in the cache, so that it writes nothing in the tree and does not care
// whether that has a build of its own.
package kbuild

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
)

var (
	//go:embed debug.config
	debugConfig string
	//go:embed kcsan.config
	kcsanConfig string
	// Each of these comes before some files of the kernel's.
	//go:embed no_overlap.h.txt
	noOverlap []byte
	//go:embed quick_unwind.h.txt
	quickUnwind []byte
	//go:embed checked_copies.h.txt
	checkedCopies []byte
)

const noOverlapName, quickUnwindName, checkedCopiesName = "no_overlap.h", "quick_unwind.h", "checked_copies.h"

// Instruments are what a user may add to a kernel and a library that we build.
type Instruments struct {
	// Cover is for both, KCSAN for the kernel, and ASan for the library.
	Cover, KCSAN, ASan bool
}

func (i Instruments) config() string {
	if i.KCSAN {
		return debugConfig + kcsanConfig
	}
	return debugConfig
}

// IsTree reports whether a folder holds the source of a kernel.
func IsTree(dir string) bool { return hasAll(dir, "Makefile", "Kconfig", "arch/x86") }

func hasAll(dir string, names ...string) bool {
	for _, name := range names {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return false
		}
	}
	return true
}

// CheckTools names what a build needs and this machine lacks.
func CheckTools(ctx context.Context) error {
	lack := fix.NeedPrograms("building a kernel", "make", "gcc", "flex", "bison", "bc", "/sbin/depmod")
	if exec.CommandContext(ctx, "gcc", "-E", "-include", "gelf.h", "-xc", os.DevNull).Run() != nil {
		lack = errors.Join(lack, fix.ByInstalling(errors.New("gcc does not find gelf.h"), "libelf-dev"))
	}
	return lack
}

// A Dir is the folder in which one tree is built.
type Dir string

// Source holds the source and the objects. It is what `make -C` takes for an external module.
func (d Dir) Source() string { return d.path("linux") }

// Image is the kernel itself.
func (d Dir) Image() string { return d.path("linux/arch/x86/boot/bzImage") }

// Root holds lib/modules.
func (d Dir) Root() string { return d.path("root") }

func (d Dir) path(name string) string { return filepath.Join(string(d), name) }

// Built reports whether a build with today's configuration has ended, and none has begun since.
func (d Dir) Built(with Instruments) bool { return d.stamped("built", with.config()) }

func (d Dir) stamped(name, with string) bool {
	stamp, _ := os.ReadFile(d.path(name)) // No stamp is no match.
	return string(stamp) == digest(with)
}

func (d Dir) stamp(name, with string) error {
	return os.WriteFile(d.path(name), []byte(digest(with)), 0o644)
}

func digest(text string) string { return fmt.Sprintf("%x\n", sha256.Sum256([]byte(text))) }

// A Job has a build folder to itself until it is closed.
type Job struct {
	Dir
	progress io.Writer
	// lock is lent to make too, so that no other job starts while a compiler still runs.
	lock *os.File
	// files are those of the tree that has been mirrored, if one has.
	files fileStates
}

// Enter waits until no other run uses the build folder.
func (d Dir) Enter(ctx context.Context, progress io.Writer) (*Job, error) {
	if err := os.MkdirAll(string(d), 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Create(d.path("lock"))
	if err != nil {
		return nil, err
	}
	const retry, noticed = 100 * time.Millisecond, 20
	for tries, tick := 0, time.Tick(retry); ; tries++ {
		switch err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); {
		case err == nil:
			return &Job{Dir: d, progress: progress, lock: lock}, nil
		case !errors.Is(err, unix.EWOULDBLOCK), ctx.Err() != nil:
			return nil, errors.Join(context.Cause(ctx), fmt.Errorf("lock %s: %w", d, err), lock.Close())
		case tries == noticed:
			_, _ = fmt.Fprintf(progress, "Waiting for another run, which is building in %s\n", d)
		}
		<-tick
	}
}

// Close lets other runs in, which may then change the kernel's files.
func (j *Job) Close() { _ = j.lock.Close() }

// Build brings the kernel up to date with the source. See [CheckTools].
func (j *Job) Build(ctx context.Context, with Instruments) error {
	if !j.Built(with) {
		if err := forgetHalfMade(j.Source()); err != nil {
			return err
		}
	}
	if err := errors.Join(os.RemoveAll(j.path("built")), os.RemoveAll(j.Root())); err != nil {
		return err
	}
	if err := j.configure(ctx, with.config()); err != nil {
		return err
	}
	if err := j.run(ctx, "the kernel does not compile", MakeCommand("bzImage", "modules")); err != nil {
		return err
	}
	install := MakeCommand("modules_install", "INSTALL_MOD_PATH="+j.Root(), "INSTALL_MOD_STRIP=1")
	if err := j.run(ctx, "the modules do not install", install); err != nil {
		return err
	}
	if err := j.files.save(j.path("made")); err != nil {
		return err
	}
	return j.stamp("built", with.config())
}

// configure starts afresh whenever the options change, so that a kernel does not
// depend on which commits were built before it.
func (j *Job) configure(ctx context.Context, config string) error {
	if j.stamped("configured", config+j.files.options()) {
		return nil
	}
	if err := errors.Join(os.RemoveAll(j.path("configured")), os.WriteFile(j.path(noOverlapName), noOverlap, 0o644),
		os.WriteFile(j.path(quickUnwindName), quickUnwind, 0o644),
		os.WriteFile(j.path(checkedCopiesName), checkedCopies, 0o644),
		os.WriteFile(j.path("debug.config"), []byte(config), 0o644)); err != nil {
		return err
	}
	merge := []string{"sh", "scripts/kconfig/merge_config.sh", "-m", ".config", j.path("debug.config")}
	for _, argv := range [][]string{MakeCommand("tinyconfig"), merge, MakeCommand("olddefconfig")} {
		if err := j.run(ctx, "the kernel cannot be configured", argv); err != nil {
			return err
		}
	}
	return j.stamp("configured", config+j.files.options())
}

func (j *Job) run(ctx context.Context, failure string, argv []string) error {
	return run(ctx, j.Source(), j.progress, failure, argv, j.lock)
}

package kbuild

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
)

// IsRDMACoreTree reports whether a folder holds the source of rdma-core.
func IsRDMACoreTree(dir string) bool {
	return dir != "" && hasAll(dir, "CMakeLists.txt", "libibverbs/CMakeLists.txt")
}

// CheckRDMACoreTools names what a build of rdma-core needs and this machine lacks.
func CheckRDMACoreTools(ctx context.Context) error {
	lack := fix.NeedPrograms("building rdma-core", "gcc", "cmake", "ninja", "pkg-config", "python3")
	if exec.CommandContext(ctx, "pkg-config", "--exists", "libnl-3.0", "libnl-route-3.0").Run() != nil {
		lack = errors.Join(lack, fix.ByInstalling(errors.New("pkg-config does not find libnl"), "libnl-route-3-dev"))
	}
	return lack
}

// RDMACore holds the lib and bin of a build of rdma-core. Each choice of instruments has its own.
func (d Dir) RDMACore(with Instruments) string {
	name := "rdma-core"
	if with.Cover {
		name += "-cover"
	}
	if with.ASan {
		name += "-asan"
	}
	return d.path(name)
}

var (
	//go:embed instruments.c.txt
	instrumentsSource string
	//go:embed counters.ld
	countersScript string
)

// BuildRDMACore brings the libraries and their tools up to date with the source. See [CheckRDMACoreTools].
func (j *Job) BuildRDMACore(ctx context.Context, with Instruments) error {
	dir := j.RDMACore(with)
	steps := with.rdmaCoreSteps(j.Source(), dir)
	// From then on, ninja knows when to run cmake again.
	stamp, how := filepath.Base(dir)+"/configured", fmt.Sprint(steps, instrumentsSource, countersScript)
	if !j.stamped(stamp, how) {
		if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o755),
			os.WriteFile(dir+"/instruments.c", []byte(instrumentsSource), 0o644),
			os.WriteFile(dir+"/counters.ld", []byte(countersScript), 0o644)); err != nil {
			return err
		}
		for _, argv := range steps {
			if err := run(ctx, dir, j.progress, "rdma-core cannot be configured", argv, j.lock); err != nil {
				return err
			}
		}
		if err := j.stamp(stamp, how); err != nil {
			return err
		}
	}
	return j.run(ctx, "rdma-core does not compile", []string{"ninja", "-C", dir})
}

// rdmaCoreSteps configure a build, in its folder.
func (i Instruments) rdmaCoreSteps(source, dir string) [][]string {
	configure := []string{"cmake", "-G", "Ninja", "-S", source, "-B", dir, "-DIN_PLACE=1", "-DNO_MAN_PAGES=1",
		"-DNO_PYVERBS=1", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"}
	if !i.Cover && !i.ASan {
		return [][]string{configure}
	}
	compile, flags := []string{"gcc", "-fPIC", "-c", "instruments.c"}, ""
	if i.Cover {
		flags = coverFlags + " -fprofile-info-section -fdata-sections"
	}
	if i.ASan {
		compile, flags = append(compile, "-DCHECK_HEAP"), flags+" -fsanitize=address -fno-omit-frame-pointer"
	}
	return [][]string{compile, append(configure, "-DCMAKE_C_COMPILER=gcc", "-DCMAKE_C_FLAGS="+flags,
		"-DCMAKE_C_STANDARD_LIBRARIES=instruments.o -ldl -Wl,-T,counters.ld")}
}

package kbuild

import (
	"context"
	"errors"
	"fmt"
	"os/exec"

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

// RDMACore holds the lib and bin of a build of rdma-core.
func (d Dir) RDMACore() string { return d.path("rdma-core") }

// BuildRDMACore brings the libraries and their tools up to date with the source. See [CheckRDMACoreTools].
func (j *Job) BuildRDMACore(ctx context.Context) error {
	configure := []string{"cmake", "-G", "Ninja", "-S", j.Source(), "-B", j.RDMACore(), "-DIN_PLACE=1",
		"-DNO_MAN_PAGES=1", "-DNO_PYVERBS=1", "-DCMAKE_POLICY_VERSION_MINIMUM=3.5"}
	// From then on, ninja knows when to run cmake again.
	if how := fmt.Sprint(configure); !j.stamped("configured", how) {
		if err := j.run(ctx, "rdma-core cannot be configured", configure); err != nil {
			return err
		}
		if err := j.stamp("configured", how); err != nil {
			return err
		}
	}
	return j.run(ctx, "rdma-core does not compile", []string{"ninja", "-C", j.RDMACore()})
}

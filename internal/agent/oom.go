package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// DenyMemory limits the program's own cgroup, so the OOM killer has no other to choose.
func (a *agent) DenyMemory(_ context.Context, process *agentpb.Process) (*emptypb.Empty, error) {
	defer a.machine.change()()
	if err := a.accountMemory(); err != nil {
		return nil, err
	}
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", process.GetPid()))
	if err != nil {
		return nil, err
	}
	_, cgroup, found := strings.Cut(strings.TrimSpace(string(membership)), "0::")
	if !found {
		return nil, errors.New("the process has no cgroup")
	}
	return nil, writeControl(filepath.Join(a.cgroups.dir, filepath.Base(cgroup), "memory.max"), "0")
}

// accountMemory is not done at boot, since the kernel's allocations for accounting
// would be points of the sweep, and cost every other run time.
func (a *agent) accountMemory() error {
	switch {
	case a.cgroups.dir == "":
		return status.Error(codes.Unimplemented, "aiming the OOM killer needs root and cgroup v2")
	case !fileLists(cgroupRoot+"/cgroup.controllers", "memory"):
		return status.Error(codes.Unimplemented, "this kernel has no memory cgroups, with which to aim the OOM killer")
	case readAttribute("/proc/sys/vm/panic_on_oom") == "2":
		return status.Error(codes.Unimplemented, "with vm.panic_on_oom=2, the OOM killer would end the whole machine")
	}
	return a.cgroups.enable(a.changes, "memory")
}

func sawOOMKill(cgroup string) bool {
	events, _ := os.ReadFile(cgroup + "/memory.events") // There is none before accountMemory.
	return counterIn(string(events), "oom_kill ") > 0
}

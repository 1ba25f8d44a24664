package agent

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
)

// DenyMemory limits the program's own cgroup, so the OOM killer has no other to choose.
func (*agent) DenyMemory(_ context.Context, process *agentpb.Process) (*emptypb.Empty, error) {
	if err := accountMemory(); err != nil {
		return nil, err
	}
	membership, err := os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", process.GetPid()))
	if err != nil {
		return nil, err
	}
	cgroup, found := strings.CutPrefix(strings.TrimSpace(string(membership)), "0::")
	if !found {
		return nil, errors.New("the process has no cgroup")
	}
	return nil, command(cgroupRoot+cgroup+"/memory.max", "0")
}

// accountMemory is not done at boot, since the kernel's allocations for accounting
// would be points of the sweep, and cost every other run time.
func accountMemory() error {
	controllers, err := os.ReadFile(cgroupRoot + "/cgroup.controllers")
	if err != nil {
		return err
	}
	if !slices.Contains(strings.Fields(string(controllers)), "memory") {
		return status.Error(codes.Unimplemented, "this kernel has no memory cgroups, with which to aim the OOM killer")
	}
	return command(cgroupRoot+"/cgroup.subtree_control", "+memory")
}

func sawOOMKill(cgroup string) bool {
	events, _ := os.ReadFile(cgroup + "/memory.events") // There is none before accountMemory.
	return counter(string(events), "oom_kill ") > 0
}

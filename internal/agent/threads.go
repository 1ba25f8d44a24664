package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

func (a *agent) Threads(_ context.Context, process *agentpb.Process) (*agentpb.ThreadList, error) {
	return &agentpb.ThreadList{Threads: threadsOf(process.GetPid())}, nil
}

func (*agent) Blocked(context.Context, *empty) (*agentpb.ThreadList, error) {
	dirs, _ := filepath.Glob("/proc/[0-9]*") // The pattern is sound.
	list := &agentpb.ThreadList{}
	for _, dir := range dirs {
		pid, _ := strconv.Atoi(filepath.Base(dir))
		blocked := lists.Keep(threadsOf(int32(pid)), func(t *agentpb.Thread) bool { return t.GetState() == "D" })
		list.Threads = append(list.Threads, blocked...)
	}
	return list, nil
}

func (a *agent) Halt(ctx context.Context, process *agentpb.Process) (*agentpb.ThreadList, error) {
	_, cgroup, ok := strings.Cut(readAttribute(fmt.Sprint("/proc/", process.GetPid()), "cgroup"), "0::")
	list := &agentpb.ThreadList{}
	if !ok {
		return list, nil // It has just ended.
	}
	pids := membersOf(cgroupRoot + cgroup)
	list.Threads = slices.Concat(lists.Map(pids, threadsOf)...)
	for _, pid := range pids {
		_ = syscall.Kill(int(pid), syscall.SIGSTOP) // It may have ended.
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	_ = until(ctx, func() bool {
		list.Stopped = lists.Keep(pids, isStopped)
		return len(list.GetStopped()) == len(pids)
	})
	return list, nil
}

func membersOf(cgroup string) []int32 {
	return lists.Map(strings.Fields(readAttribute(cgroup, "cgroup.procs")), func(field string) int32 {
		pid, _ := strconv.Atoi(field)
		return int32(pid)
	})
}

func isStopped(pid int32) bool {
	return !slices.ContainsFunc(threadsOf(pid), func(t *agentpb.Thread) bool { return t.GetState() != "T" })
}

func threadsOf(pid int32) (threads []*agentpb.Thread) {
	dirs, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // The pattern is sound.
	for _, dir := range dirs {
		// A thread that ends meanwhile has no state to report.
		status := readAttribute(dir, "status")
		if _, state, ok := strings.Cut(status, "State:\t"); ok {
			stack, _ := os.ReadFile(dir + "/stack")
			threads = append(threads, &agentpb.Thread{
				Pid: pid, Tid: int32(counterIn(status, "Pid:")), State: state[:1], KernelStack: string(stack),
				Name: strings.ToValidUTF8(readAttribute(dir, "comm"), "?"),
			})
		}
	}
	return threads
}

package agent

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

func (a *agent) Threads(_ context.Context, process *agentpb.Process) (*agentpb.ThreadList, error) {
	return &agentpb.ThreadList{Threads: threadsOf(fmt.Sprint(process.GetPid()))}, nil
}

func (a *agent) AllThreads(_ context.Context, process *agentpb.Process) (*agentpb.ThreadList, error) {
	_, cgroup, ok := strings.Cut(readAttribute(fmt.Sprint("/proc/", process.GetPid()), "cgroup"), "0::")
	list := &agentpb.ThreadList{}
	if !ok {
		return list, nil // It has just ended.
	}
	for pid := range strings.FieldsSeq(readAttribute(cgroupRoot, cgroup, "cgroup.procs")) {
		list.Threads = append(list.Threads, threadsOf(pid)...)
	}
	return list, nil
}

func threadsOf(pid string) (threads []*agentpb.Thread) {
	dirs, _ := filepath.Glob("/proc/" + pid + "/task/*") // The pattern is sound.
	for _, dir := range dirs {
		// A thread that ends meanwhile has no state to report.
		status := readAttribute(dir, "status")
		if _, state, ok := strings.Cut(status, "State:\t"); ok {
			stack, _ := os.ReadFile(dir + "/stack")
			threads = append(threads, &agentpb.Thread{
				Pid: int32(counterIn(status, "Tgid:")), Tid: int32(counterIn(status, "Pid:")),
				Name: strings.ToValidUTF8(readAttribute(dir, "comm"), "?"), State: state[:1], KernelStack: string(stack),
			})
		}
	}
	return threads
}

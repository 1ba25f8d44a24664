package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/nldev"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

func (a *agent) Observe(ctx context.Context, request *agentpb.ObserveRequest) (*agentpb.Observation, error) {
	if request.GetRestOfLog() {
		log, err := a.log.drainUntilQuiet()
		return &agentpb.Observation{KernelLog: strings.ToValidUTF8(log, "?")}, err
	}
	var counts *agentpb.Counts
	var err error
	settled := func() bool {
		counts, err = a.count(request)
		return err != nil || len(counts.Above(request.GetCeiling())) == 0
	}
	// Looking once more after the time is up spares a guest that stood still.
	if !settled() && !within(ctx, request.GetSettleNs(), request.GetSettleRestNs(), settled) {
		settled()
	}
	observation := &agentpb.Observation{Counts: counts, Ticks: ticks()}
	if a.tracker != nil {
		observation.CoreCqs = a.tracker.CoreCQs()
	}
	if err != nil {
		// The log may well say why.
		observation.Uncounted = err.Error()
	}
	if observation.Injected, err = a.injectedPoint(); err != nil {
		return nil, err
	}
	log, err := a.log.drain()
	// Asking is a third of a look. A checker says when it stops, and if one does not, that shows a moment later.
	a.hasLogged = a.hasLogged || log != ""
	if request.GetThorough() && (a.hasLogged || time.Since(a.asked) > time.Second) {
		observation.SwitchedOff, a.asked, a.hasLogged = a.switchedOffMonitors(), time.Now(), false
		more, unread := a.log.drain()
		log, err = log+more, errors.Join(err, unread)
	}
	observation.KernelLog = strings.ToValidUTF8(log, "?")
	observation.LogOverflowed = strings.Contains(log, overflowMark)
	return observation, err
}

func (a *agent) count(request *agentpb.ObserveRequest) (*agentpb.Counts, error) {
	if a.tracker == nil {
		return nil, errors.New("there is no RDMA device")
	}
	objects, err := a.countObjects()
	if err != nil && a.machine == nil {
		if anew := a.trackAnew(); anew == nil {
			objects, err = a.countObjects()
		} else if errors.Is(anew, nldev.ErrUnlisted) {
			return nil, errors.New(agentpb.DeviceGone)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("count RDMA objects: %w", err)
	}
	counts := &agentpb.Counts{Objects: objects, Processes: map[int32]*agentpb.Usage{}}
	if !request.GetThorough() {
		return counts, nil
	}
	counts.PinnedPagesNeed = a.machine.lacks()
	if counts.PinnedPagesNeed == "" {
		if counts.PinnedPages, err = pinnedPages(); err != nil {
			return nil, err
		}
	}
	for _, pid := range request.GetPids() {
		usage, err := usageOf(pid)
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ESRCH) {
			continue
		} else if err != nil {
			return nil, err
		}
		counts.Processes[pid] = usage
	}
	return counts, nil
}

// trackAnew is for a device that a program has taken away and brought back, which gives it another index.
func (a *agent) trackAnew() error {
	tracker, err := nldev.Open(a.device)
	if err == nil {
		a.tracker.Close()
		a.tracker = tracker
	}
	return err
}

// countObjects counts only those of our own processes, where others may have some too.
func (a *agent) countObjects() (map[string]int64, error) {
	if a.machine == nil || a.machine.dedicated {
		return a.tracker.Counts()
	}
	var threads []string
	for _, pid := range a.children.pids() {
		entries, _ := os.ReadDir(fmt.Sprintf("/proc/%d/task", pid)) // It may have ended.
		threads = append(threads, lists.Map(entries, fs.DirEntry.Name)...)
	}
	return a.tracker.CountsOf(func(thread uint32) bool { return slices.Contains(threads, fmt.Sprint(thread)) })
}

func pinnedPages() (int64, error) {
	// Each CPU holds back its share of the counters until it is asked for it.
	if err := held.write("/proc/sys/vm/stat_refresh", "1"); err != nil {
		return 0, err
	}
	vmstat, err := held.read("/proc/vmstat")
	return counterIn(vmstat, "nr_foll_pin_acquired") - counterIn(vmstat, "nr_foll_pin_released"), err
}

func usageOf(pid int32) (*agentpb.Usage, error) {
	dir := fmt.Sprint("/proc/", pid)
	status, err := held.read(dir + "/status")
	if err != nil {
		return nil, err
	}
	descriptors, err := held.countEntries(dir + "/fd")
	return &agentpb.Usage{PinnedKib: counterIn(status, "VmPin:"), Descriptors: int64(descriptors)}, err
}

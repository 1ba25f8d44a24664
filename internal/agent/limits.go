package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// bounds keep a program and all that it starts within their limits, if they have any.
type bounds struct {
	// cgroup is empty if the program has none.
	cgroup string
	limits *agentpb.Limits
	// givenUp is closed if something has been killed and does not end. watched is closed when that is known.
	givenUp, watched chan struct{}

	ending   sync.Once
	ended    context.CancelFunc
	reached  agentpb.Exit_Limit
	rest     time.Duration
	printed  uint64
	oomKills int64
}

// bound comes before the program starts.
func bound(ctx context.Context, cgroup string, limits *agentpb.Limits) (*bounds, error) {
	b := &bounds{cgroup: cgroup, limits: limits, ended: func() {}}
	if limits == nil {
		return b, nil
	}
	if !hasController("pids") {
		return nil, unsupported("this kernel lacks CONFIG_CGROUP_PIDS, with which to limit a program")
	}
	if err := errors.Join(held.write(cgroupRoot+handedDown, "+pids"),
		writeControl(cgroup+"/pids.max", fmt.Sprint(limits.GetThreads()))); err != nil {
		return nil, err
	}
	b.givenUp, b.watched, b.oomKills = make(chan struct{}), make(chan struct{}), oomKills()
	running, ended := context.WithCancel(ctx)
	b.ended = ended
	go func() {
		defer close(b.watched)
		b.watch(running)
		isEmpty := func() bool { return strings.Contains(readAttribute(cgroup, "cgroup.events"), "populated 0") }
		if !within(ctx, limits.GetEndNs(), limits.GetEndRestNs(), isEmpty) {
			close(b.givenUp)
		}
	}()
	return b, nil
}

func (b *bounds) watch(running context.Context) {
	began, clock := time.Now(), newRestClock()
	passes := func(amount time.Duration, ns int64) bool { return ns > 0 && amount > time.Duration(ns) }
	for tick := time.Tick(250 * time.Millisecond); running.Err() == nil; {
		select {
		case <-running.Done():
		case <-tick:
		}
		switch b.rest = clock.elapsed(); {
		case running.Err() != nil:
		case passes(time.Since(began), b.limits.GetTimeNs()):
			b.end(agentpb.Exit_TIME)
		case passes(b.rest, b.limits.GetRestNs()):
			b.end(agentpb.Exit_REST)
		case b.wasRefusedAThread():
			b.end(agentpb.Exit_THREADS)
		}
	}
}

func (b *bounds) wasRefusedAThread() bool {
	return counterIn("\n"+readAttribute(b.cgroup, "pids.events"), "max ") > 0
}

// admits reports whether the program may print so much more.
func (b *bounds) admits(bytes int) bool {
	b.printed += uint64(bytes)
	most := b.limits.GetOutputBytes()
	if most > 0 && b.printed > most {
		b.end(agentpb.Exit_OUTPUT)
	}
	return most == 0 || b.printed <= most
}

// end kills whatever is left. The first cause counts.
func (b *bounds) end(reached agentpb.Exit_Limit) {
	b.ending.Do(func() {
		if b.reached = reached; b.cgroup != "" {
			_ = writeControl(b.cgroup+"/cgroup.kill", "1") // Before Linux 5.14, only the program itself is killed.
		}
		b.ended()
	})
}

// account is for after the end, and waits for all that was killed.
func (b *bounds) account(exit *agentpb.Exit) {
	if b.limits == nil {
		return
	}
	<-b.watched
	b.end(agentpb.Exit_NONE)
	exit.Reached, exit.RestNs = b.reached, int64(b.rest)
	select {
	case <-b.givenUp:
		exit.Stuck = slices.Concat(lists.Map(membersOf(b.cgroup), threadsOf)...)
	default:
	}
	// A program that has met one of these may end by itself, and even with success.
	switch {
	case b.wasRefusedAThread():
		exit.Reached = agentpb.Exit_THREADS
	case (exit.GetCode() != 0 || exit.GetSignal() != 0) && oomKills() > b.oomKills:
		exit.Reached = agentpb.Exit_MEMORY
	}
}

func oomKills() int64 {
	vmstat, _ := held.read("/proc/vmstat") // Observe tells if it cannot be read.
	return counterIn(vmstat, "oom_kill ")
}

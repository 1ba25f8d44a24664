package agent

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// An emulated CPU is slow, but its timers are not. So a guest that waits for nothing but time needs no more of that
// than hardware does, and rest is the measure of it.

// rest is the time since the boot less all that any CPU has worked. At least so long were they all idle.
func rest() time.Duration {
	var up, idle float64
	uptime, _ := held.read("/proc/uptime") // Without it, there is never any rest.
	_, _ = fmt.Sscan(uptime, &up, &idle)
	return time.Duration((idle - up*float64(runtime.NumCPU()-1)) * float64(time.Second))
}

// A restClock counts no rest for a stretch in which the CPUs have worked side by side, and takes none back for it.
type restClock struct{ last, total time.Duration }

func newRestClock() *restClock { return &restClock{last: rest()} }

func (c *restClock) elapsed() time.Duration {
	// The kernel counts in hundredths, which a shorter stretch would round up again and again.
	const shortest = 50 * time.Millisecond
	if gained := rest() - c.last; gained >= shortest || gained <= -shortest {
		c.last, c.total = c.last+gained, c.total+max(gained, 0)
	}
	return c.total
}

func (*agent) AwaitRest(ctx context.Context, wanted *agentpb.Rest) (*empty, error) {
	clock := newRestClock()
	return nil, until(ctx, func() bool { return clock.elapsed() >= time.Duration(wanted.GetNs()) })
}

// withRest ends a context after so much rest, unless that is 0.
func withRest(ctx context.Context, enough time.Duration) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	if enough > 0 {
		clock := newRestClock()
		go func() {
			defer cancel()
			_ = until(ctx, func() bool { return clock.elapsed() >= enough }) // Either way it ends.
		}()
	}
	return ctx, cancel
}

// within reports whether a state is reached in time by the clock, and in rest if that is not 0.
func within(ctx context.Context, ns, restNs int64, reached func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(ns))
	defer cancel()
	ctx, cancel = withRest(ctx, time.Duration(restNs))
	defer cancel()
	return until(ctx, reached) == nil
}

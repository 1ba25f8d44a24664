package agent

import (
	"cmp"
	"context"
	"errors"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

const (
	kmemleakFile = debugfs + "/kmemleak"
	// kmemleak reports no object that is younger than 5 s.
	kmemleakAge = 5*time.Second + 100*time.Millisecond
	// tick is the unit of times(2).
	tick = 10 * time.Millisecond
)

func ticks() int64 {
	now, _ := unix.Times(nil) // It fails only for a bad pointer.
	return int64(now)
}

// ScanMemory needs two scans, since kmemleak reports only what has not changed since
// the last. A third drops whatever was unreferenced only in passing.
func (a *agent) ScanMemory(ctx context.Context, request *agentpb.ScanRequest) (*agentpb.MemoryScan, error) {
	oldEnough := cmp.Or(request.GetUntilTicks(), ticks()) + int64(kmemleakAge/tick)
	aged := func() bool { return ticks() > oldEnough }
	if err := errors.Join(writeControl(kmemleakFile, "scan"), until(ctx, aged)); err != nil {
		return nil, err
	}
	suspects, err := a.scan()
	if err == nil && len(suspects.GetObjects()) > 0 {
		return a.scan()
	}
	return suspects, err
}

var allocationTime = regexp.MustCompile(`, jiffies (\d+)`)

func (a *agent) scan() (*agentpb.MemoryScan, error) {
	var jiffy unix.Timespec
	if err := errors.Join(writeControl(kmemleakFile, "scan"),
		unix.ClockGetres(unix.CLOCK_MONOTONIC_COARSE, &jiffy)); err != nil {
		return nil, err
	}
	text, err := os.ReadFile(kmemleakFile)
	const heading = "unreferenced object "
	found := &agentpb.MemoryScan{}
	for report := range strings.SplitSeq("\n"+strings.ToValidUTF8(string(text), "?"), "\n"+heading) {
		if match := allocationTime.FindStringSubmatch(report); match != nil {
			jiffies, _ := strconv.ParseInt(match[1], 10, 64)
			// What the boot leaked is not the driver's.
			if at := jiffies * jiffy.Nano() / int64(tick); at >= a.loadedAt {
				found.Objects = append(found.Objects, &agentpb.Unreferenced{Report: heading + report, Ticks: at})
			}
		}
	}
	// gRPC takes 4 MiB, and the oldest come first.
	const most = 1000
	found.Objects = found.Objects[:min(most, len(found.Objects))]
	return found, errors.Join(err, a.renameFrames(found.GetObjects()))
}

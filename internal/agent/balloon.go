package agent

import (
	"context"
	"errors"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// A balloon fills memory with pages that the kernel may drop (MADV_FREE), and
// keeps touching more. Reclaim then never rests, and yet no allocation runs out
// of memory, which would make the OOM killer and not the driver decide a spec.
type balloon struct {
	mutex   sync.Mutex
	memory  []byte
	next    int
	deflate context.CancelFunc
	working sync.WaitGroup
}

const (
	balloonStep   = 256 << 10
	balloonPeriod = 20 * time.Millisecond
)

func (a *agent) SetPressure(ctx context.Context, request *agentpb.PressureRequest) (*empty, error) {
	if a.machine != nil && !a.machine.dedicated {
		return nil, errors.New("filling the machine's memory needs --dedicated")
	}
	b := &a.balloon
	b.mutex.Lock()
	defer b.mutex.Unlock()
	switch {
	case request.GetOn() == (b.memory != nil):
		return nil, nil
	case request.GetOn():
		return nil, b.inflate(ctx)
	}
	return nil, b.release()
}

func (b *balloon) release() error {
	b.deflate()
	b.working.Wait()
	memory := b.memory
	b.memory = nil
	return unix.Munmap(memory)
}

// inflate returns once the kernel has had to reclaim.
func (b *balloon) inflate(ctx context.Context) (err error) {
	size := int(totalMemory()) / balloonStep * balloonStep
	const flags = unix.MAP_PRIVATE | unix.MAP_ANONYMOUS | unix.MAP_NORESERVE
	if b.memory, err = unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, flags); err != nil {
		return err
	}
	var running context.Context
	running, b.deflate = context.WithCancel(context.Background())
	b.next = 0

	before, err := reclaimedPages()
	for now := before; now == before && err == nil; {
		for range 32 {
			err = errors.Join(err, b.step())
		}
		err = errors.Join(err, ctx.Err())
		if err == nil {
			now, err = reclaimedPages()
		}
	}
	if err != nil {
		// Left mapped, it would pass for inflated.
		return errors.Join(err, b.release())
	}
	b.working.Go(func() {
		for tick := time.Tick(balloonPeriod); running.Err() == nil && b.step() == nil; {
			<-tick
		}
	})
	return nil
}

func (b *balloon) step() error {
	pages := b.memory[b.next:][:balloonStep]
	b.next = (b.next + balloonStep) % len(b.memory)
	return errors.Join(unix.Madvise(pages, unix.MADV_POPULATE_WRITE), unix.Madvise(pages, unix.MADV_FREE))
}

func reclaimedPages() (int64, error) {
	vmstat, err := os.ReadFile("/proc/vmstat")
	return counterIn(string(vmstat), "pgsteal_kswapd") + counterIn(string(vmstat), "pgsteal_direct"), err
}

func totalMemory() uint64 {
	var system unix.Sysinfo_t
	_ = unix.Sysinfo(&system) // It fails only for a bad pointer.
	return system.Totalram * uint64(system.Unit)
}

package qemuproxy

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/nic/qemulink"
)

// mostUnanswered lines fit in the socket, in either direction.
const mostUnanswered = 64

type interrupt struct {
	address uint64
	data    uint32
}

// A qtest writes in the caller's thread, and reads its answers only now and then.
// Waking another thread for either would add a third to each of the driver's commands.
type qtest struct {
	qemulink.Socket
	mutex      sync.Mutex
	unanswered int
	// waiting is not empty while QEMU lags, and a goroutine waits for it.
	waiting []interrupt
}

// Interrupts returns a function that has QEMU write an MSI-X message. It goes through
// a blocking qtest socket, since the proxy can raise interrupts only with KVM.
func Interrupts(descriptor int) func(address uint64, data uint32) {
	return (&qtest{Socket: qemulink.Socket{Descriptor: descriptor}}).signal
}

// signal never waits for QEMU, which may be waiting for the caller.
func (q *qtest) signal(address uint64, data uint32) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	lagging := len(q.waiting) > 0
	if next := (interrupt{address, data}); !slices.Contains(q.waiting, next) {
		q.waiting = append(q.waiting, next)
	}
	if !lagging && !q.flush() {
		go q.catchUp()
	}
}

// flush reports whether it has sent all. It ignores errors: those mean that QEMU has gone, which Serve sees too.
func (q *qtest) flush() bool {
	if q.unanswered == mostUnanswered {
		answers := make([]byte, 8*mostUnanswered)
		n, _, _ := unix.Recvfrom(q.Descriptor, answers, unix.MSG_DONTWAIT)
		q.unanswered -= bytes.Count(answers[:max(n, 0)], []byte("\n"))
	}
	for ; len(q.waiting) > 0 && q.unanswered < mostUnanswered; q.waiting = q.waiting[1:] {
		_ = q.Send(fmt.Appendf(nil, "writel %#x %#x\n", q.waiting[0].address, q.waiting[0].data))
		q.unanswered++
	}
	return len(q.waiting) == 0
}

func (q *qtest) catchUp() {
	for done := false; !done; {
		if n, _, _ := unix.Recvfrom(q.Descriptor, make([]byte, 1), unix.MSG_PEEK); n == 0 {
			return
		}
		q.mutex.Lock()
		done = q.flush()
		q.mutex.Unlock()
	}
}

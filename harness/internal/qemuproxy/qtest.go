package qemuproxy

import (
	"fmt"
	"io"
	"slices"
	"sync"
)

// Interrupts returns a function that has QEMU write an MSI-X message. It goes through
// the qtest protocol, since the proxy can raise interrupts only with KVM.
func Interrupts(qtest io.ReadWriter) func(address uint64, data uint32) {
	type message struct {
		address uint64
		data    uint32
	}
	var mutex sync.Mutex
	var waiting []message
	wake := make(chan struct{}, 1)
	// Either fails only once QEMU has gone, which Serve sees too.
	go func() { _, _ = io.Copy(io.Discard, qtest) }()
	go func() {
		for range wake {
			mutex.Lock()
			messages := waiting
			waiting = nil
			mutex.Unlock()
			for _, m := range messages {
				_, _ = fmt.Fprintf(qtest, "writel %#x %#x\n", m.address, m.data)
			}
		}
	}()
	// The caller must not wait for QEMU, which may be waiting for the caller.
	return func(address uint64, data uint32) {
		mutex.Lock()
		defer mutex.Unlock()
		if m := (message{address, data}); !slices.Contains(waiting, m) {
			waiting = append(waiting, m)
		}
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}

package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"
)

type interruptKey struct{}

// interruptible gives the context of a whole command, which ends on a signal or by [interrupt].
func interruptible() (context.Context, context.CancelFunc) {
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	// A handler would undo nohup.
	if !signal.Ignored(syscall.SIGHUP) {
		signals = append(signals, syscall.SIGHUP)
	}
	parent, cancel := context.WithCancel(context.Background())
	return signal.NotifyContext(context.WithValue(parent, interruptKey{}, cancel), signals...)
}

// interrupt does to a command what Ctrl-C does.
func interrupt(ctx context.Context) { ctx.Value(interruptKey{}).(context.CancelFunc)() }

// outliveReaders makes a write to a closed stdout or stderr fail, where it would end the process with its files
// unwritten. The signal itself says nothing, since a dead plugin's socket raises it too. Our children would inherit it
// if it were ignored.
func outliveReaders() { signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE) }

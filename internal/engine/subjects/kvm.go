package subjects

import (
	"context"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/engine/subjects/preflight"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// tryKVM has an emulated device carry a message, in a guest of its own, and gives KVM up if that fails.
// A boot alone rings no send doorbell. Whatever is the driver's fault shows again in emulation.
func tryKVM(ctx context.Context, vm *target.VM) {
	if !vm.OnTrial() {
		return
	}
	// The boot may have fallen back already.
	if err := firstExchange(ctx, vm); err != nil && vm.Accelerator == target.KVM && ctx.Err() == nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		cause, _, _ = strings.Cut(cause, ". ") // The advice that follows is about cables.
		vm.FallBack("The first exchange failed with KVM (" + cause + ")")
	}
}

// borrowed is a target that outlives its lab.
type borrowed struct{ target.Target }

func (borrowed) Close() {}

func firstExchange(ctx context.Context, t target.Target) error {
	l := lab.New(ctx, borrowed{t})
	defer l.Close()
	if _, err := l.Ready(); err != nil {
		return err
	}
	return preflight.Loopback(l)
}

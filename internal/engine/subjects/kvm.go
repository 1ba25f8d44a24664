package subjects

import (
	"context"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/engine/subjects/preflight"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// borrowed is a target that outlives its lab.
type borrowed struct{ target.Target }

func (borrowed) Close() {}

// tryKVM has an emulated device carry a message, in a guest of its own, and gives KVM up if that fails.
// A boot alone rings no send doorbell. Whatever is the driver's fault shows again in emulation.
func tryKVM(ctx context.Context, vm *target.VM) {
	if !vm.OnTrial() {
		return
	}
	l := lab.New(ctx, borrowed{vm})
	defer l.Close()
	_, err := l.Ready()
	if err == nil && vm.Accelerator == target.KVM {
		err = preflight.Loopback(l)
	}
	if err != nil && vm.Accelerator == target.KVM && ctx.Err() == nil {
		cause, _, _ := strings.Cut(err.Error(), "\n")
		vm.FallBack("The first exchange failed with KVM (" + cause + ")")
	}
}

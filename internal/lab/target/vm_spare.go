package target

import (
	"context"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/monitor"
)

// spares are guests that boot before they are needed.
type spares struct {
	wanted bool
	// spare gives a guest, or nil if that has not booted. It is itself nil if none is on its way.
	spare chan *Node
	drop  context.CancelFunc
}

// KeepSpare has the next guest boot while this one still works, once a first one has had to be replaced.
func (vm *VM) KeepSpare() { vm.wanted = true }

// MostAtOnce is a guest for each core, as far as this machine's memory holds them and their spares.
func (vm *VM) MostAtOnce() int {
	var host unix.Sysinfo_t
	_ = unix.Sysinfo(&host) // It fails only for a bad pointer.
	const qemuMiB = 256
	room := int(host.Totalram*uint64(host.Unit)>>20) / (2 * (vm.memoryMiB() + qemuMiB))
	return max(min(runtime.GOMAXPROCS(0), room), 1)
}

// next returns the spare, or boots a guest. Only that boot can blame the driver.
func (vm *VM) next(ctx context.Context, watch *monitor.Watch) (guest *Node, err error) {
	if vm.spare != nil {
		guest, vm.spare = <-vm.spare, nil
	}
	if guest == nil {
		guest, err = vm.bootFor(ctx, watch)
	}
	if err == nil && vm.wanted && vm.guest != nil {
		ctx, vm.drop = context.WithCancel(ctx)
		spare := make(chan *Node, 1)
		vm.spare = spare
		go func() {
			booted, _ := vm.boot(ctx, monitor.NewWatch())
			spare <- booted
		}()
	}
	return guest, err
}

func (vm *VM) dropSpare() {
	if vm.spare == nil {
		return
	}
	vm.drop()
	if guest := <-vm.spare; guest != nil {
		guest.Close()
	}
	vm.spare = nil
}

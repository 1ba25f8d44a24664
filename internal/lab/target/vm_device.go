package target

import (
	"cmp"
	"context"
	"fmt"
	"os"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/adapter"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
)

// A device is the adapter of a guest, and nil for one that has none.
type device struct {
	*adapter.Adapter
	// service is nil if the device has none.
	service wire.SoftDeviceClient
}

// plugDevice starts the guest's emulated device, if it has one. QEMU takes the arguments, and
// the sockets from descriptor 7 on.
func (n *Node) plugDevice(ctx context.Context, vm *VM) (arguments []string, sockets []*os.File, err error) {
	if vm.transport == "" {
		return nil, nil, nil
	}
	started, sockets, err := adapter.Start(ctx, vm.Config.Plugin, vm.transport, vm.dmaTable,
		vm.Config.Options.DeviceVariants...)
	if err == nil {
		n.device = &device{started, started.Service}
	}
	return vm.transport.Arguments(7), sockets, err
}

func (vm *VM) findDMATable() error {
	if vm.transport == "" || vm.Kernel.BuildDir == "" {
		return nil
	}
	table, err := vm.Kernel.Symbol("dma_entry_hash")
	disabled, missing := vm.Kernel.Symbol("global_disable")
	vm.dmaTable = &wire.DmaTable{Address: table.Value, Bytes: table.Size, DisabledAddress: disabled.Value}
	return cmp.Or(err, missing)
}

func (d *device) close() {
	if d != nil {
		d.Close()
	}
}

func (n *Node) deviceState(take bool) (*wire.DeviceState, error) {
	state, err := Call(n, 0, n.device.service.Inspect, &wire.InspectRequest{Take: take})
	if err != nil {
		err = fmt.Errorf("the emulated device stopped answering (%w)\n%s", withoutStatus(err), n.device.Stderr.Take())
		return nil, monitor.DeviceError{Cause: err}
	}
	return state, nil
}

func (d *device) state(ctx context.Context) (*wire.DeviceState, error) {
	if d == nil {
		return &wire.DeviceState{}, nil
	}
	return d.State(ctx, false)
}

// complaints is what the device has to say of a boot that failed.
func (d *device) complaints(ctx context.Context) (text string) {
	if d == nil {
		return ""
	}
	state, _ := d.state(ctx)
	for _, line := range adapter.Complaints(state) {
		text += line + "\n"
	}
	return text + d.Stderr.Take()
}

// TryDevice starts a plugin's emulated device with no guest, and ends it again.
func TryDevice(ctx context.Context, path string) error {
	started, forQEMU, err := adapter.Start(ctx, path, adapter.Proxy, nil)
	if err == nil {
		started.Close()
	}
	for _, socket := range forQEMU {
		socket.Close()
	}
	return err
}

package target

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
)

// A device is the plugin process that serves a guest's emulated PCI function.
type device struct {
	*launch.Plugin
	// service is nil if the device has none.
	service wire.SoftDeviceClient
}

// startDevice returns QEMU's ends of the proxy's socket and of qtest's, for the caller to close.
func startDevice(ctx context.Context, plugin string) (d *device, forQEMU []*os.File, err error) {
	proxy, proxyPeer, err := socketPair()
	qtest, qtestPeer, other := socketPair()
	defer proxy.Close()
	defer qtest.Close()
	d, forQEMU = &device{}, []*os.File{proxyPeer, qtestPeer}
	if err := errors.Join(err, other); err != nil {
		return nil, forQEMU, err
	}
	if d.Plugin, err = launch.Start(ctx, plugin, proxy, qtest); err != nil {
		return nil, forQEMU, err
	}
	request := &wire.PlugRequest{ProxyDescriptor: 3, QtestDescriptor: 4}
	reply, err := within(ctx, launch.DescribeTimeout, wire.NewEmulatorClient(d).Plug, request)
	if err != nil {
		d.Close()
		return nil, forQEMU, fmt.Errorf("start the emulated device: %w\n%s", withoutStatus(err), d.Stderr.Take())
	}
	if reply.GetHasDeviceService() {
		d.service = wire.NewSoftDeviceClient(d)
	}
	return d, forQEMU, nil
}

// plugDevice starts the guest's emulated device, if it has one. QEMU takes the arguments and the sockets.
func (n *Node) plugDevice(ctx context.Context, vm *VM) (arguments []string, sockets []*os.File, err error) {
	if !vm.Config.Manifest.GetEmulates() {
		return nil, nil, nil
	}
	n.device, sockets, err = startDevice(ctx, vm.Config.Plugin)
	return deviceArguments(vm.memory()), sockets, err
}

// deviceArguments share the guest's memory with the device. The sockets follow descriptor 5.
func deviceArguments(memory string) []string {
	return []string{
		"-object", "memory-backend-memfd,id=ram,share=on,size=" + memory, "-machine", "memory-backend=ram",
		"-device", "x-pci-proxy-dev,id=function,fd=6",
		"-chardev", "socket,id=qtest-socket,fd=7", "-object", "qtest,id=qtest,chardev=qtest-socket,log=none",
	}
}

// close does nothing for a nil device.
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

// state is empty for a nil device, and for one with no service. One that has died has printed why.
func (d *device) state(ctx context.Context) (*wire.DeviceState, error) {
	switch {
	case d != nil && d.Exited():
		return nil, errors.New("the emulated device has ended")
	case d == nil || d.service == nil:
		return &wire.DeviceState{}, nil
	}
	return within(ctx, launch.DescribeTimeout, d.service.Inspect, &wire.InspectRequest{})
}

// complaints is what the device has to say of a boot that failed. A nil device has nothing.
func (d *device) complaints(ctx context.Context) (text string) {
	if d == nil {
		return ""
	}
	state, _ := d.state(ctx)
	for _, what := range state.GetUnmodelled() {
		text += "the device does not model " + what + "\n"
	}
	for _, violation := range state.GetViolations() {
		text += fmt.Sprintf("the device saw that %s: %s\n", violation.GetTitle(), violation.GetDetail())
	}
	return text + d.Stderr.Take()
}

// TryDevice starts a plugin's emulated device with no guest, and ends it again.
func TryDevice(ctx context.Context, path string) error {
	d, forQEMU, err := startDevice(ctx, path)
	if err == nil {
		d.Close()
	}
	for _, socket := range forQEMU {
		socket.Close()
	}
	return err
}

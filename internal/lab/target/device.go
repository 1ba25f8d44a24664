package target

import (
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

// A Device is the plugin process that serves a guest's emulated PCI function.
type Device struct {
	*launch.Plugin
	// Service is nil if the device has none.
	Service wire.SoftDeviceClient
}

// startDevice returns QEMU's ends of the proxy's socket and of qtest's, for the caller to close.
func startDevice(ctx context.Context, plugin string) (d *Device, forQEMU []*os.File, err error) {
	proxy, proxyPeer, err := socketPair()
	qtest, qtestPeer, other := socketPair()
	defer proxy.Close()
	defer qtest.Close()
	d, forQEMU = &Device{}, []*os.File{proxyPeer, qtestPeer}
	if err := errors.Join(err, other); err != nil {
		return nil, forQEMU, err
	}
	if d.Plugin, err = launch.Start(ctx, plugin, proxy, qtest); err != nil {
		return nil, forQEMU, err
	}
	ctx, cancel := context.WithTimeout(ctx, launch.DescribeTimeout)
	defer cancel()
	reply, err := wire.NewEmulatorClient(d).Plug(ctx, &wire.PlugRequest{ProxyDescriptor: 3, QtestDescriptor: 4})
	if err != nil {
		d.Close()
		return nil, forQEMU, fmt.Errorf("start the emulated device: %s\n%s", status.Convert(err).Message(),
			d.Stderr.Take())
	}
	if reply.GetHasDeviceService() {
		d.Service = wire.NewSoftDeviceClient(d)
	}
	return d, forQEMU, nil
}

// deviceArguments share the guest's memory with the device. The sockets follow descriptor 5.
func deviceArguments(memory string) []string {
	return []string{
		"-object", "memory-backend-memfd,id=ram,share=on,size=" + memory, "-machine", "memory-backend=ram",
		"-device", "x-pci-proxy-dev,id=function,fd=6",
		"-chardev", "socket,id=qtest-socket,fd=7", "-object", "qtest,id=qtest,chardev=qtest-socket,log=none",
	}
}

// state is empty for a nil device, and for one with no service. One that has died has printed why.
func (d *Device) state(ctx context.Context) (*wire.DeviceState, error) {
	switch {
	case d == nil:
		return &wire.DeviceState{}, nil
	case d.Exited():
		return nil, errors.New("the emulated device has ended")
	case d.Service == nil:
		return &wire.DeviceState{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, launch.DescribeTimeout)
	defer cancel()
	return d.Service.Inspect(ctx, &wire.InspectRequest{})
}

// complaints is what the device has to say of a boot that failed. A nil device has nothing.
func (d *Device) complaints(ctx context.Context) (text string) {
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
	device, forQEMU, err := startDevice(ctx, path)
	if err == nil {
		device.Close()
	}
	for _, socket := range forQEMU {
		socket.Close()
	}
	return err
}

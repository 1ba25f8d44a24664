// Package adapter runs a plugin as an emulated adapter, and plugs that into a QEMU: ours, or the user's.
package adapter

import (
	"context"
	"errors"
	"fmt"
	"os"

	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
)

// An Adapter is the plugin process that serves one PCI function to one QEMU.
type Adapter struct {
	*launch.Plugin
	// Service is nil if the device has none.
	Service wire.SoftDeviceClient
}

// Start returns the files that QEMU inherits for [Transport.Arguments]. The caller closes those, whatever the error.
// The table is nil for a guest that has none.
func Start(ctx context.Context, plugin string, transport Transport, table *wire.DmaTable,
	variants ...string) (a *Adapter, forQEMU []*os.File, err error) {
	ours, forQEMU, err := transport.sockets()
	for _, socket := range ours {
		defer socket.Close()
	}
	if err == nil {
		a, err = plug(ctx, plugin, transport, table, variants, ours...)
	}
	return a, forQEMU, err
}

func plug(ctx context.Context, plugin string, transport Transport, table *wire.DmaTable, variants []string,
	sockets ...*os.File) (*Adapter, error) {
	process, err := launch.Start(ctx, plugin, sockets...)
	if err != nil {
		return nil, err
	}
	request := &wire.PlugRequest{ProxyDescriptor: firstInherited, QtestDescriptor: firstInherited + 1}
	if transport == VFIOUser {
		request = &wire.PlugRequest{VfioUserDescriptor: firstInherited}
	}
	request.DmaTable, request.Variants = table, variants
	ctx, cancel := context.WithTimeout(ctx, launch.DescribeTimeout)
	defer cancel()
	reply, err := wire.NewEmulatorClient(process).Plug(ctx, request)
	if err != nil {
		process.Close()
		return nil, fmt.Errorf("start the emulated device: %s\n%s", status.Convert(err).Message(),
			process.Stderr.Take())
	}
	a := &Adapter{Plugin: process}
	if reply.GetHasDeviceService() {
		a.Service = wire.NewSoftDeviceClient(process)
	}
	return a, nil
}

// State is empty for a device with no service. One that has died has printed why.
func (a *Adapter) State(ctx context.Context, take bool) (*wire.DeviceState, error) {
	switch {
	case a.Exited():
		return nil, errors.New("the emulated device has ended")
	case a.Service == nil:
		return &wire.DeviceState{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, launch.DescribeTimeout)
	defer cancel()
	return a.Service.Inspect(ctx, &wire.InspectRequest{Take: take})
}

// Complaints has a line for each thing that a device lacked, and for each violation.
func Complaints(state *wire.DeviceState) (lines []string) {
	for _, what := range state.GetUnmodelled() {
		lines = append(lines, "the device does not model "+what)
	}
	for _, violation := range state.GetViolations() {
		lines = append(lines, fmt.Sprintf("the device saw that %s: %s", violation.GetTitle(), violation.GetDetail()))
	}
	return lines
}

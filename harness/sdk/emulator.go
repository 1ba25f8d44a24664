package sdk

import (
	"context"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/qemuproxy"
)

// deviceService is the model's, until an emulated device takes it over.
type deviceService struct{ wire.SoftDeviceServer }

type emulator struct {
	wire.UnimplementedEmulatorServer
	*Emulated
	service *deviceService
}

func (e *emulator) Plug(_ context.Context, request *wire.PlugRequest) (*wire.PlugReply, error) {
	reply := &wire.PlugReply{}
	signal := qemuproxy.Interrupts(int(request.GetQtestDescriptor()))
	function, err := pci.NewFunction(e.Layout, signal, func(bus pci.Bus) pci.Device {
		device, service := e.New(bus)
		reply.HasDeviceService = service != nil
		if reply.HasDeviceService {
			e.service.SoftDeviceServer = service
		}
		return device
	})
	if err != nil {
		return nil, err
	}
	go func() {
		// The harness takes the end of this process for a broken device.
		if err := qemuproxy.Serve(int(request.GetProxyDescriptor()), function); err != nil {
			panic(fmt.Errorf("serve the PCI function: %w", err))
		}
	}()
	return reply, nil
}

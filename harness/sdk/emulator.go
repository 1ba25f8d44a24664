package sdk

import (
	"context"
	"log"
	"slices"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/dmacheck"
	"github.com/rdmacheck/rdmacheck/internal/nic/qemuproxy"
	"github.com/rdmacheck/rdmacheck/internal/nic/vfiouser"
)

// deviceService is the model's, until an emulated device takes it over.
type deviceService struct {
	wire.SoftDeviceServer
	// flush is nil unless the guest's writes can lag.
	flush func()
	// dma is nil unless the guest lists its mappings.
	dma *dmacheck.Bus
}

func (d *deviceService) Inspect(ctx context.Context, request *wire.InspectRequest) (*wire.DeviceState, error) {
	state, err := d.SoftDeviceServer.Inspect(ctx, request)
	if state != nil && d.dma != nil {
		state.ChecksDma = d.dma.Works()
	}
	return state, err
}

// register has each call wait for the writes that the guest has made before it.
func (d *deviceService) register(server grpc.ServiceRegistrar) {
	description := wire.SoftDevice_ServiceDesc
	description.Methods = slices.Clone(description.Methods)
	for i, method := range description.Methods {
		description.Methods[i].Handler = func(service any, ctx context.Context, decode func(any) error,
			interceptor grpc.UnaryServerInterceptor) (any, error) {
			if d.flush != nil {
				d.flush()
			}
			return method.Handler(service, ctx, decode, interceptor)
		}
	}
	server.RegisterService(&description, d)
}

type emulator struct {
	wire.UnimplementedEmulatorServer
	*Emulated
	service *deviceService
}

func (e *emulator) Plug(_ context.Context, request *wire.PlugRequest) (*wire.PlugReply, error) {
	reply := &wire.PlugReply{}
	serve, err := e.link(request, func(bus pci.Bus) pci.Device {
		if table := request.GetDmaTable(); table != nil {
			e.service.dma = dmacheck.New(bus, table)
			bus = e.service.dma
		}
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
		if err := serve(); err != nil {
			log.Fatal("serve the PCI function: ", err)
		}
	}()
	return reply, nil
}

// link makes the function, for the transport that the request names.
func (e *emulator) link(request *wire.PlugRequest, newDevice func(pci.Bus) pci.Device) (serve func() error, err error) {
	if descriptor := int(request.GetVfioUserDescriptor()); descriptor != 0 {
		server, err := vfiouser.NewServer(e.Layout, newDevice)
		e.service.flush = server.Flush
		return func() error { return server.Serve(descriptor) }, err
	}
	function, err := pci.NewFunction(e.Layout, qemuproxy.Interrupts(int(request.GetQtestDescriptor())), newDevice)
	return func() error { return qemuproxy.Serve(int(request.GetProxyDescriptor()), function) }, err
}

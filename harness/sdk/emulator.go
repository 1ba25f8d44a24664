package sdk

import (
	"cmp"
	"context"
	"log"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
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
	// without has the features that a variant has switched off for good.
	without []string
}

func (d *deviceService) Configure(ctx context.Context, settings *wire.DeviceSettings) (*wire.Armed, error) {
	if len(d.without) > 0 {
		settings = proto.CloneOf(cmp.Or(settings, &wire.DeviceSettings{}))
		settings.Without = lists.Union(settings.Without, d.without...)
	}
	return d.SoftDeviceServer.Configure(ctx, settings)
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

// off starts the name of the variant that lacks a feature.
const off = "no-"

func (e *Emulated) catalogue() (variants []*wire.Variant) {
	if e == nil {
		return nil
	}
	for _, v := range e.Variants {
		variants = append(variants, &wire.Variant{Name: v.Name, Summary: v.Summary, Excludes: v.Excludes,
			Environment: v.Environment})
	}
	for _, feature := range e.Switchable {
		variants = append(variants, &wire.Variant{Name: off + feature, Summary: "without the capability " + feature})
	}
	return variants
}

// choose makes the function that of the variants.
func (e *emulator) choose(names []string) error {
	var own []string
	for _, name := range names {
		switch feature, isOff := strings.CutPrefix(name, off); {
		case slices.ContainsFunc(e.Variants, func(v Variant) bool { return v.Name == name }):
			own = append(own, name)
		case isOff && slices.Contains(e.Switchable, feature):
			e.service.without = append(e.service.without, feature)
		default:
			return status.Errorf(codes.InvalidArgument, "the device has no variant %q", name)
		}
	}
	if len(own) > 0 {
		e.Layout, e.New = e.Vary(own)
	}
	return nil
}

func (e *emulator) Plug(ctx context.Context, request *wire.PlugRequest) (*wire.PlugReply, error) {
	if err := e.choose(request.GetVariants()); err != nil {
		return nil, err
	}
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
	if err == nil && len(e.service.without) > 0 {
		_, err = e.service.Configure(ctx, nil)
	}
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

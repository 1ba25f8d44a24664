// Package sdk is what the author of a plugin imports. A plugin is a main package
// that calls [Serve]; the SDK carries out the core verbs through libibverbs, and
// serves the model and an emulated device.
package sdk

import (
	"log"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/internal/ibverbs"
	"github.com/rdmacheck/rdmacheck/harness/internal/pluginrpc"
	"github.com/rdmacheck/rdmacheck/harness/pci"
	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/model"
	"github.com/rdmacheck/rdmacheck/internal/pool"
)

// Plugin holds what is particular to one vendor's stack.
type Plugin struct {
	// Manifest is required.
	Manifest *wire.Manifest
	// Direct, if set, supplies the vendor's extensions.
	Direct func(direct.Loader) direct.Verbs
	// NewPool makes an SRQ pool on one PD. If it is nil, the reference pool is used.
	NewPool func(SRQs) Pool
	// Emulated, if set, is the device that a guest gets.
	Emulated *Emulated
	// Model is for the plugins of this repository, since the model is no public API
	// yet. Without it, the model is a plain device with SRQs that does as the profile says.
	Model *model.Personality
}

// Emulated is a PCI function that the plugin serves to QEMU.
type Emulated struct {
	Layout pci.Layout
	// New makes the device, and its device service unless it has none.
	New func(pci.Bus) (pci.Device, wire.SoftDeviceServer)
}

// A Pool lends out SRQs of one PD, as rules POOL-1 to POOL-9 describe.
type Pool = pool.Pool

// SRQs creates and destroys the driver's SRQs on a pool's PD.
type SRQs = pool.SRQs

// Serve runs the plugin until the harness ends it.
func Serve(plugin Plugin) {
	if plugin.Manifest == nil {
		log.Fatal("sdk.Serve needs a Plugin with a Manifest")
	}
	if plugin.NewPool == nil {
		plugin.NewPool = pool.NewReference
	}
	if plugin.Model == nil {
		plugin.Model = plainModel(plugin.Manifest.GetProfile())
	}
	var verbs direct.Verbs
	if plugin.Direct != nil {
		verbs = plugin.Direct(ibverbs.Load)
	}
	plugin.Manifest.Defects, plugin.Manifest.Emulates = plugin.Model.Catalogue(), plugin.Emulated != nil
	pluginrpc.Serve(plugin.Manifest, pool.Over(ibverbs.New(verbs), plugin.NewPool), func(server grpc.ServiceRegistrar) {
		device := &deviceService{model.Register(server, plugin.Model, plugin.NewPool)}
		wire.RegisterSoftDeviceServer(server, device)
		if plugin.Emulated != nil {
			wire.RegisterEmulatorServer(server, &emulator{Emulated: plugin.Emulated, service: device})
		}
	})
}

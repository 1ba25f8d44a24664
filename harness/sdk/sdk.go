// Package sdk is what the author of a plugin imports. A plugin is a main package
// that calls [Serve]; the SDK carries out the core verbs through libibverbs.
package sdk

import (
	"github.com/rdmacheck/rdmacheck/harness/internal/ibverbs"
	"github.com/rdmacheck/rdmacheck/harness/internal/pluginrpc"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// Plugin holds what is particular to one vendor's stack.
type Plugin struct {
	// Manifest is required.
	Manifest *wire.Manifest
	// NewPool makes an SRQ pool on one PD. If it is nil, the reference pool is used.
	NewPool func(SRQs) Pool
}

// Serve runs the plugin until the harness ends it.
func Serve(plugin Plugin) {
	if plugin.NewPool == nil {
		plugin.NewPool = newReferencePool
	}
	pluginrpc.Serve(plugin.Manifest, withPools(ibverbs.New(), plugin.NewPool))
}

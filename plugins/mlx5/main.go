// Command rdmacheck-plugin-mlx5 is the plugin for ConnectX adapters.
package main

import (
	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func main() {
	sdk.Serve(sdk.Plugin{Direct: directVerbs, Model: personality(), Manifest: &wire.Manifest{
		Name:     "mlx5",
		Modules:  []*wire.Module{{Name: "mlx5_ib"}},
		Provider: "mlx5",
		// What the firmware decides is left out.
		Profile: &wire.Profile{
			SrqDepth:            wire.Rounding_POWER_OF_TWO_LESS_ONE.Enum(),
			SrqQueryIsExact:     new(false),
			SrqZeroMaxSge:       wire.Errno_OK.Enum(),
			SrqFullAndMalformed: wire.Errno_EINVAL.Enum(),
			SrqResizeRefusal:    wire.Errno_EINVAL.Enum(),
			PostRecvWithSrq:     wire.Errno_ENOMEM.Enum(),
		},
	}})
}

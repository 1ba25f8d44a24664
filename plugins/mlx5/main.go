// Command rdmacheck-plugin-mlx5 is the plugin for ConnectX adapters.
package main

import (
	_ "embed"

	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/plugins/mlx5/internal/emudevice"
)

//go:embed known.yaml
var known string

func main() {
	emulated := &sdk.Emulated{Layout: emudevice.Layout, New: emudevice.New, Variants: emudevice.Variants,
		Vary: emudevice.Vary, Switchable: emudevice.Switchable}
	sdk.Serve(sdk.Plugin{Direct: directVerbs, Model: personality(), Emulated: emulated, Manifest: &wire.Manifest{
		Name: "mlx5",
		// The default profile fills the mkey cache with some 6,000 commands after each load.
		Modules:  []*wire.Module{{Name: "mlx5_core", Parameters: "prof_sel=1"}, {Name: "mlx5_ib"}},
		Known:    known,
		Provider: "mlx5",
		// What the firmware decides is left out.
		Profile: &wire.Profile{
			SrqDepth:               wire.Rounding_POWER_OF_TWO_LESS_ONE.Enum(),
			SrqQueryIsExact:        new(false),
			SrqZeroMaxSge:          wire.Errno_OK.Enum(),
			SrqFullAndMalformed:    wire.Errno_EINVAL.Enum(),
			SrqResizeRefusal:       wire.Errno_EINVAL.Enum(),
			PostRecvWithSrq:        wire.Errno_ENOMEM.Enum(),
			SrqFull:                wire.Errno_ENOMEM.Enum(),
			SrqTooManyEntries:      wire.Errno_EINVAL.Enum(),
			SrqAboveLimit:          wire.Errno_EINVAL.Enum(),
			SrqLimitFiresFromBelow: true,
			SrqHasOwnPd:            true,
			XrcSrqHolds:            wire.Errno_EBUSY.Enum(),
			QpWithXrcSrq:           wire.Errno_EINVAL.Enum(),
			RcQp:                   wire.Errno_OK.Enum(),
			UcQp:                   wire.Errno_OK.Enum(),
			CqResize:               wire.Errno_OK.Enum(),
			SqDrain:                wire.Errno_EINVAL.Enum(),
			LimitsAreReachable:     true,
			ExtendedApiSince:       new(uint32(24)),
			QpFull:                 wire.Errno_ENOMEM.Enum(),
			QpRequestTooLarge:      wire.Errno_ENOMEM.Enum(),
			ChecksWholeEntries:     new(false),
			Disassociates:          true,
		}, KernelProfile: &wire.Profile{
			SrqDepth:               wire.Rounding_POWER_OF_TWO_LESS_ONE.Enum(),
			SrqQueryIsExact:        new(false),
			SrqZeroMaxSge:          wire.Errno_OK.Enum(),
			SrqFullAndMalformed:    wire.Errno_EINVAL.Enum(),
			SrqResizeRefusal:       wire.Errno_EINVAL.Enum(),
			PostRecvWithSrq:        wire.Errno_ENOMEM.Enum(),
			SrqFull:                wire.Errno_ENOMEM.Enum(),
			SrqTooManyEntries:      wire.Errno_EINVAL.Enum(),
			SrqAboveLimit:          wire.Errno_EINVAL.Enum(),
			SrqLimitFiresFromBelow: true,
			SrqHasOwnPd:            true,
			RcQp:                   wire.Errno_OK.Enum(),
			UcQp:                   wire.Errno_OK.Enum(),
			SqDrain:                wire.Errno_EINVAL.Enum(),
			LimitsAreReachable:     true,
			QpFull:                 wire.Errno_ENOMEM.Enum(),
			QpRequestTooLarge:      wire.Errno_ENOMEM.Enum(),
			RefusesAtomics:         true,
			ChecksWholeEntries:     new(false),
		},
	}})
}

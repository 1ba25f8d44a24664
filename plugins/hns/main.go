// Command rdmacheck-plugin-hns is the plugin for HiSilicon's RoCE engine.
package main

import (
	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

func main() {
	sdk.Serve(sdk.Plugin{Direct: directVerbs, Model: personality(), Manifest: &wire.Manifest{
		Name:     "hns",
		Modules:  []*wire.Module{{Name: "hns3"}, {Name: "hclge"}, {Name: "hns_roce_hw_v2"}},
		Provider: "hns",
		// What the firmware decides is left out.
		Profile: &wire.Profile{
			SrqDepth:            wire.Rounding_POWER_OF_TWO.Enum(),
			SrqQueryIsExact:     new(true),
			SrqZeroMaxWr:        wire.Errno_OK.Enum(),
			SrqZeroMaxSge:       wire.Errno_EINVAL.Enum(),
			SrqFullAndMalformed: wire.Errno_ENOMEM.Enum(),
			SrqResizeRefusal:    wire.Errno_EOPNOTSUPP.Enum(),
			PostRecvWithSrq:     wire.Errno_EOPNOTSUPP.Enum(),
		},
	}})
}

// Command rdmacheck-plugin-hns is the plugin for HiSilicon's RoCE engine.
package main

import (
	_ "embed"

	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/plugins/hns/internal/emudevice"
)

//go:embed known.yaml
var known string

func main() {
	emulated := emudevice.Emulated()
	sdk.Serve(sdk.Plugin{Direct: directVerbs, Model: personality(), Emulated: emulated, Manifest: &wire.Manifest{
		Name:    "hns",
		Modules: []*wire.Module{{Name: "hns3"}, {Name: "hclge"}, {Name: "hns_roce_hw_v2"}},
		Source: &wire.ModuleSource{
			Folders: []string{"drivers/net/ethernet/hisilicon/hns3", "drivers/infiniband/hw/hns"},
			Options: []string{"CONFIG_HNS3", "CONFIG_HNS3_ENET", "CONFIG_HNS3_HCLGE", "CONFIG_INFINIBAND_HNS",
				"CONFIG_INFINIBAND_HNS_HIP08"},
		},
		Known:    known,
		Provider: "hns",
		// What the firmware decides is left out.
		Profile: &wire.Profile{
			SrqDepth:               wire.Rounding_POWER_OF_TWO.Enum(),
			SrqQueryIsExact:        new(true),
			SrqZeroMaxWr:           wire.Errno_OK.Enum(),
			SrqZeroMaxSge:          wire.Errno_EINVAL.Enum(),
			SrqFullAndMalformed:    wire.Errno_ENOMEM.Enum(),
			SrqResizeRefusal:       wire.Errno_EOPNOTSUPP.Enum(),
			PostRecvWithSrq:        wire.Errno_EOPNOTSUPP.Enum(),
			SrqFull:                wire.Errno_ENOMEM.Enum(),
			SrqTooManyEntries:      wire.Errno_EINVAL.Enum(),
			SrqAboveLimit:          wire.Errno_EINVAL.Enum(),
			SrqLimitFiresFromBelow: true,
			SrqHasOwnPd:            true,
			XrcSrqHolds:            wire.Errno_EBUSY.Enum(),
			QpWithXrcSrq:           wire.Errno_EINVAL.Enum(),
			LimitsAreExact:         true,
			RcQp:                   wire.Errno_OK.Enum(),
			SqDrain:                wire.Errno_EINVAL.Enum(),
			LimitsAreReachable:     true,
			ExtendedApiSince:       new(uint32(39)),
			QpFull:                 wire.Errno_ENOMEM.Enum(),
			QpRequestTooLarge:      wire.Errno_EINVAL.Enum(),
			ChecksWholeEntries:     new(true),
			Disassociates:          true,
		}, KernelProfile: &wire.Profile{
			SrqDepth:               wire.Rounding_POWER_OF_TWO.Enum(),
			SrqQueryIsExact:        new(true),
			SrqZeroMaxWr:           wire.Errno_OK.Enum(),
			SrqZeroMaxSge:          wire.Errno_EINVAL.Enum(),
			SrqFullAndMalformed:    wire.Errno_EINVAL.Enum(),
			SrqResizeRefusal:       wire.Errno_EOPNOTSUPP.Enum(),
			PostRecvWithSrq:        wire.Errno_ENOMEM.Enum(),
			SrqFull:                wire.Errno_ENOMEM.Enum(),
			SrqTooManyEntries:      wire.Errno_EINVAL.Enum(),
			SrqAboveLimit:          wire.Errno_EINVAL.Enum(),
			SrqLimitFiresFromBelow: true,
			SrqHasOwnPd:            true,
			LimitsAreExact:         true,
			RcQp:                   wire.Errno_OK.Enum(),
			SqDrain:                wire.Errno_EINVAL.Enum(),
			LimitsAreReachable:     true,
			QpFull:                 wire.Errno_ENOMEM.Enum(),
			QpRequestTooLarge:      wire.Errno_EINVAL.Enum(),
			ChecksWholeEntries:     new(true),
		},
	}})
}

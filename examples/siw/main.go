// Command rdmacheck-plugin-siw is the plugin for siw, the kernel's software iWARP driver.
package main

import (
	_ "embed"

	"github.com/rdmacheck/rdmacheck/harness/sdk"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

//go:embed known.yaml
var known string

func main() {
	sdk.Serve(sdk.Plugin{Manifest: &wire.Manifest{
		Name:     "siw",
		Provider: "siw",
		LinkType: "siw",
		Modules: []*wire.Module{
			// siw asks the crypto API for CRC32C as it loads. Newer kernels have no such module.
			{Name: "crc32c_generic", Optional: true},
			{Name: "siw"},
		},
		// Debian's kernels are built without siw.
		Source: &wire.ModuleSource{Folders: []string{"drivers/infiniband/sw/siw"},
			Options: []string{"CONFIG_RDMA_SIW"}},
		Profile: &wire.Profile{
			SrqDepth:          wire.Rounding_POWER_OF_TWO.Enum(),
			SrqZeroMaxWr:      wire.Errno_EINVAL.Enum(),
			SrqZeroMaxSge:     wire.Errno_OK.Enum(),
			SrqResizeRefusal:  wire.Errno_EOPNOTSUPP.Enum(),
			SrqFull:           wire.Errno_ENOMEM.Enum(),
			SrqTooManyEntries: wire.Errno_EINVAL.Enum(),
			SrqAboveLimit:     wire.Errno_EINVAL.Enum(),
		},
		Known: known,
	}})
}

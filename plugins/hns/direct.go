package main

import (
	"errors"
	"fmt"
	"strings"
	"structs"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const (
	library = "libhns.so.1"
	// Only a library with DCA has openDevice. Upstream's has createQP too, and refuses the flag.
	openDevice = "hnsdv_open_device"
	createQP   = "hnsdv_create_qp"
)

// contextAttr is struct hnsdv_context_attr.
type contextAttr struct {
	_                   structs.HostLayout
	flags, mask         uint64
	primeQPs, unitBytes uint32
	maxBytes, minBytes  uint64
}

// qpAttr is struct hnsdv_qp_init_attr.
type qpAttr struct {
	_           structs.HostLayout
	mask        uint64
	createFlags uint32
}

const (
	contextWithDCA = 1

	maskCreateFlags = 1
	createWithDCA   = 1
)

func directVerbs(load direct.Loader) direct.Verbs {
	call := func(symbol string, arguments ...unsafe.Pointer) (unsafe.Pointer, error) {
		function := load(library, symbol)
		if function == nil {
			return nil, fmt.Errorf("%s has no %s: %w", library, symbol, errors.ErrUnsupported)
		}
		return function.Pointer(arguments...)
	}
	// Upstream has neither part.
	whyNoDCA := func(x direct.Context) string {
		var needs []string
		if kernel.lacksDCA(x.Device) {
			needs = append(needs,
				"a driver with DCA on a device that offers it, such as that of openEuler's OLK-6.6 (--kernel)")
		}
		if load(library, openDevice) == nil {
			needs = append(needs, "a libhns with "+openDevice+
				", such as that of rdma-core pull request 1046 (--rdma-core)")
		}
		if len(needs) == 0 {
			return ""
		}
		return "it takes " + strings.Join(needs, ", and ")
	}
	return direct.Verbs{
		Features: func(x direct.Context) []string {
			if whyNoDCA(x) != "" {
				return []string{wire.FeatureContextChunks}
			}
			return []string{wire.FeatureContextChunks, wire.FeatureDCA}
		},
		Lacks: func(x direct.Context) map[string]string {
			lacks := map[string]string{wire.FeatureDCA: whyNoDCA(x)}
			if kernel.isHIP08(x.Device) {
				lacks[wire.FeatureUD] = "on a HIP08, only the kernel has UD QPs and address handles"
			}
			return lacks
		},
		OpenDCA: func(device unsafe.Pointer, pool *wire.DcaPool) (unsafe.Pointer, error) {
			return call(openDevice, device, unsafe.Pointer(newContextAttr(pool)))
		},
		CreateDCAQP: func(x direct.Context, attr unsafe.Pointer) (unsafe.Pointer, error) {
			return call(createQP, x.Pointer, attr,
				unsafe.Pointer(&qpAttr{mask: maskCreateFlags, createFlags: createWithDCA}))
		},
		QueryDCA: kernel.queryDCA,
	}
}

func newContextAttr(pool *wire.DcaPool) *contextAttr {
	attr := &contextAttr{
		flags: contextWithDCA, primeQPs: pool.GetPrimeQps(), unitBytes: pool.GetUnitBytes(),
		maxBytes: pool.GetMaxBytes(), minBytes: pool.GetMinBytes(),
	}
	for bit, given := range []bool{pool.PrimeQps != nil, pool.UnitBytes != nil, pool.MaxBytes != nil,
		pool.MinBytes != nil} {
		if given {
			attr.mask |= 1 << bit
		}
	}
	return attr
}

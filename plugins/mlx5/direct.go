package main

import (
	"errors"
	"fmt"
	"structs"
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/sdk/direct"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

const library = "libmlx5.so.1"

// deviceAttr is the head of struct mlx5dv_context. With an empty mask, the library
// writes nothing past it.
type deviceAttr struct {
	_           structs.HostLayout
	_           uint8
	flags, mask uint64
}

// qpAttr is struct mlx5dv_qp_init_attr.
type qpAttr struct {
	_           structs.HostLayout
	mask        uint64
	createFlags uint32
	_           [3]uint64
}

const (
	contextHasPacketCredits = 1 << 6

	maskCreateFlags = 1 << 0

	createWithoutScatterToCQE = 1 << 3
	createWithPacketCredits   = 1 << 5
	createWithUndefinedFlag   = 1 << 30
)

func directVerbs(load direct.Loader) direct.Verbs {
	return direct.Verbs{
		Features: func(x direct.Context) []string {
			var attr deviceAttr
			query := load(library, "mlx5dv_query_device")
			if query == nil || query.Int(x.Pointer, unsafe.Pointer(&attr)) != 0 ||
				attr.flags&contextHasPacketCredits == 0 {
				return nil
			}
			return []string{wire.FeaturePacketCredits}
		},
		CreateCreditQP: func(x direct.Context, attr unsafe.Pointer, create *wire.CreateQp) (unsafe.Pointer, error) {
			function := load(library, "mlx5dv_create_qp")
			if function == nil {
				return nil, fmt.Errorf("%s has no mlx5dv_create_qp: %w", library, errors.ErrUnsupported)
			}
			return function.Pointer(x.Pointer, attr,
				unsafe.Pointer(&qpAttr{mask: maskCreateFlags, createFlags: createFlags(create)}))
		},
	}
}

func createFlags(create *wire.CreateQp) uint32 {
	flags := map[wire.CreateQp_OtherFlag]uint32{
		wire.CreateQp_VALID: createWithoutScatterToCQE, wire.CreateQp_UNDEFINED: createWithUndefinedFlag,
	}[create.GetOtherFlag()]
	if create.GetPacketCredits() {
		flags |= createWithPacketCredits
	}
	return flags
}

// Package direct is how a plugin calls its vendor's direct verbs, with no cgo of
// its own. Structs for C are plain Go structs that hold no Go pointer.
package direct

import (
	"unsafe"

	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// A Loader finds a function at run time. It returns nil if the library or the
// symbol is missing, which a plugin takes for a missing feature.
type Loader func(library, symbol string) Function

// A Function is a C function of up to three pointers.
type Function interface {
	// Pointer calls one that returns a pointer. After NULL, the error is errno.
	Pointer(arguments ...unsafe.Pointer) (unsafe.Pointer, error)
	// Int calls one that returns an int.
	Int(arguments ...unsafe.Pointer) int
}

// A Context is an open device.
type Context struct {
	// Pointer is the struct ibv_context.
	Pointer unsafe.Pointer
	Device  string
	// Pool is what OpenDCA was given, or nil.
	Pool *wire.DcaPool
	// Thread is the id of the thread that called OpenDCA. That thread has ended, and
	// opened nothing else.
	Thread int
}

// Verbs are a plugin's extensions. An op that needs a nil one is refused, and its
// spec skipped. A create returns the pointer and the errno of the vendor's function,
// or [errors.ErrUnsupported] if that is missing. Its attr is the struct ibv_qp_init_attr_ex.
type Verbs struct {
	// Features lists those that the context has beyond the core ones.
	Features func(Context) []string
	// Lacks says, for a feature that is not among them, why not and what it takes.
	Lacks func(Context) map[string]string

	// OpenDCA is given the struct ibv_device.
	OpenDCA     func(device unsafe.Pointer, pool *wire.DcaPool) (unsafe.Pointer, error)
	CreateDCAQP func(x Context, attr unsafe.Pointer) (unsafe.Pointer, error)
	// QueryDCA is given QP numbers. If it cannot see the driver's state on this
	// target, its error wraps [errors.ErrUnsupported].
	QueryDCA func(x Context, qps []uint32) (*wire.DcaState, error)

	// CreateCreditQP serves a create with packet_credits or other_flag.
	CreateCreditQP func(x Context, attr unsafe.Pointer, create *wire.CreateQp) (unsafe.Pointer, error)
}

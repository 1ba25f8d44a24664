package sdk

import "github.com/rdmacheck/rdmacheck/harness/wire"

// A Pool lends out SRQs of one PD, as rules POOL-1 to POOL-9 describe. Its
// methods are called from several threads at once.
type Pool interface {
	// Init adds an SRQ under each handle, or none if one cannot be created.
	Init(srqs []wire.Handle, attr *wire.SrqAttr) wire.Errno
	// Get borrows an SRQ, if one is free.
	Get() (srq wire.Handle, ok bool)
	// Put takes back a borrowed SRQ, and refuses any other.
	Put(srq wire.Handle) wire.Errno
	// Destroy destroys the free SRQs. It keeps any that the driver will not
	// destroy, and returns the driver's error.
	Destroy() wire.Errno
	// State lists the SRQs.
	State() *wire.Pool
}

// SRQs creates and destroys the driver's SRQs on a pool's PD.
type SRQs interface {
	// Create makes an SRQ under a handle that [Pool.Init] was given.
	Create(srq wire.Handle, attr *wire.SrqAttr) wire.Errno
	// Destroy leaves the SRQ as it is if the driver refuses.
	Destroy(srq wire.Handle) wire.Errno
}

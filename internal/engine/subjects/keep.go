package subjects

import (
	"context"
	"errors"

	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

// Kept is the lab of the first failure in a guest.
type Kept struct {
	Subject *Subject
	Lab     lab.Keeper
}

type keeping struct {
	// guests outlives the work.
	guests  context.Context
	endWork context.CancelCauseFunc
}

// AwaitFailure has the first failure in a guest end the work as Ctrl-C does, but leave that guest running. It does
// nothing without --keep. The function that it returns ends the guest.
func (set *Set) AwaitFailure() (release func()) {
	if !set.GuestOptions.Keep {
		return func() {}
	}
	set.keeping = &keeping{guests: set.Context}
	set.Context, set.keeping.endWork = context.WithCancelCause(set.Context)
	return func() {
		if set.Kept != nil {
			set.Kept.Lab.Close()
		}
	}
}

func (set *Set) guestLab(vm *target.VM) lab.Lab {
	if set.keeping == nil {
		return lab.New(set.Context, vm)
	}
	return lab.NewKeeper(set.keeping.guests, vm)
}

// Keep is for a failure. It reports whether that has ended the work.
func (s *Subject) Keep() bool {
	set := s.set
	if set.keeping != nil && s.VM != nil && s.Lab != nil && set.Context.Err() == nil {
		set.Kept = &Kept{Subject: s, Lab: s.Lab.(lab.Keeper)}
		set.keeping.endWork(errors.New("--keep has stopped at the first failure"))
	}
	return set.Kept != nil
}

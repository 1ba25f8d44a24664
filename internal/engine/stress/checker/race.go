package checker

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// An aspect is a part of an object that calls can contend for.
type aspect struct {
	handle wire.Handle
	part   part
}

type part int

const (
	existence part = iota
	// condition is a QP's state, an SRQ's size and limit, or a CQ's size.
	condition
	sending
	receiving
	polling
	// numbers, of no object, is which QP answers to which number.
	numbers
)

type mode int

const (
	// changes conflicts with every claim.
	changes mode = iota
	// uses and frees each conflict with all but their like.
	uses
	frees
	// follows waits for a change that came before, and lets a later one race with it.
	follows
)

// A claim is what a call relies on, or changes. By these, calls on several threads race only where their order does
// not matter to what must come of them.
type claim struct {
	aspect
	mode    mode
	process string
	thread  uint32
}

func (c *Call) claim(handle wire.Handle, part part, mode mode) {
	if c.Thread != 0 {
		c.claims = append(c.claims, claim{aspect{handle, part}, mode, c.Process, c.Thread})
	}
}

// claimWhole keeps other threads from an object, and from destroying what it holds.
func (c *Call) claimWhole(o *Object) {
	c.claim(o.Handle, existence, changes)
	for _, held := range o.Holds {
		c.claim(held.Handle, existence, uses)
	}
}

// Conflicts reports whether the race has to end first, since another thread has a claim that is at odds with one of
// the call's.
func (c *Call) Conflicts() bool {
	return slices.ContainsFunc(c.claims, func(wanted claim) bool {
		return slices.ContainsFunc(c.raceClaims[wanted.aspect], func(held claim) bool {
			elsewhere := held.process != c.Process || held.thread != c.Thread
			return elsewhere && (held.mode == changes || (wanted.mode != follows && wanted.mode != held.mode))
		})
	})
}

func (c *Call) holdClaims() {
	for _, ours := range c.claims {
		if ours.mode != follows {
			c.raceClaims[ours.aspect] = lists.Union(c.raceClaims[ours.aspect], ours)
		}
	}
}

package model

import (
	"cmp"
	"fmt"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

// These act on a process's memory, and call no verb.
var pageVerbs = cases{ops.On((*Call).mapMemory), ops.On((*Call).dropPages), ops.On((*Call).fork),
	ops.On((*Call).queryPinned)}

// A memory is a mapping, whose contents are allocated when they are first touched.
type memory struct {
	Object
	address, length uint64
	// period is the size of the contents, which repeat.
	period   uint64
	shared   bool
	contents []byte
}

func (c *Call) newMemory(asked *wire.MapMemory) *memory {
	m := &memory{Object: Object{Kind: wire.Object_MEMORY}, address: c.nextAddress, length: asked.GetLength(),
		period: cmp.Or(asked.GetPeriod(), asked.GetLength()), shared: asked.GetPeriod() != 0}
	if m.length == 0 || m.period > maxMapping || m.length > maxRegion {
		executor.Refuse(fmt.Errorf("the model maps from 1 byte to %d MiB, and not %d bytes", maxMapping>>20, m.length))
	}
	c.nextAddress += WholePages(m.length) + PageBytes
	return m
}

// from gives the bytes at an offset, up to the end of the period.
func (m *memory) from(offset uint64) []byte {
	if m.contents == nil {
		m.contents = make([]byte, m.period)
	}
	return m.contents[offset%m.period:]
}

func (c *Call) mapMemory(asked *wire.MapMemory) *wire.Result {
	c.objects[c.Op.GetHandle()] = c.newMemory(asked)
	return &wire.Result{}
}

func (c *Call) dropPages(drop *wire.DropPages) *wire.Result {
	mr := find[*MR](c, drop.GetSpan().GetMr())
	if !mr.Region.Allows(wire.Access_ON_DEMAND) {
		executor.Lacks("on the model, dropping pages that are pinned")
	}
	if bytes := c.bytesOf(drop.GetSpan()); !mr.memory.shared {
		clear(bytes)
	}
	return &wire.Result{}
}

// A child does nothing, and has a copy of what is pinned.
type child struct{ Object }

func (c *Call) fork(*wire.Fork) *wire.Result {
	c.objects[c.Op.GetHandle()] = &child{Object{Kind: wire.Object_CHILD}}
	return &wire.Result{}
}

func (c *Call) queryPinned(*wire.QueryPinned) *wire.Result {
	return &wire.Result{Value: &wire.Result_PinnedBytes{PinnedBytes: c.Pinned}}
}

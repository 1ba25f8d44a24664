package model

import (
	"cmp"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var srqVerbs = cases{ops.On((*Call).createSRQ), ops.On((*Call).modifySRQ), ops.On((*Call).querySRQ)}

// An SRQ is a shared receive queue.
type SRQ struct {
	Object
	Type           wire.SrqType
	Depth, Entries uint32
	// Receives have been posted and not taken, oldest first.
	Receives []nic.Recv
	// OnNIC has the limit.
	OnNIC nic.SRQ
}

// EntryBytes is the size of a scatter or gather entry.
const EntryBytes = 16

func (c *Call) createSRQ(create *wire.CreateSrq) *wire.Result {
	pd := c.findDomain(wire.Object_PD, create.GetPd())
	cq := findOptional[*CQ](c, create.GetCq())
	var xrcd *Domain
	if create.GetXrcd() != 0 {
		xrcd = c.findDomain(wire.Object_XRCD, create.GetXrcd())
	}
	srq := &SRQ{Object: c.newObject(wire.Object_SRQ, pd.Context, &pd.Object), Type: create.GetType()}
	traits, depth, entries := c.Personality.SRQ, create.GetAttr().GetMaxWr(), create.GetAttr().GetMaxSge()
	switch xrc := srq.Type == wire.SrqType_XRC; {
	case !c.Device.Can(wire.FeatureSRQ), srq.Type == wire.SrqType_TAG_MATCHING, xrc && !c.Device.Can(wire.FeatureXRC):
		return Null(wire.Errno_EOPNOTSUPP)
	case depth > MaxDepth, entries > maxEntries:
		return Null(cmp.Or(traits.AboveLimit, wire.Errno_EINVAL))
	case xrc && (xrcd == nil || cq == nil):
		return Null(wire.Errno_EINVAL)
	case depth == 0 && traits.ZeroDepth != wire.Errno_OK:
		return Null(traits.ZeroDepth)
	case entries == 0 && traits.ZeroEntries != wire.Errno_OK:
		return Null(traits.ZeroEntries)
	case xrc:
		srq.Holds = append(srq.Holds, &xrcd.Object, &cq.Object)
	}
	srq.Depth, srq.Entries = traits.Depth(max(depth, 1)), max(entries, 1)
	srq.Bytes = WholePages(uint64(srq.Depth) * uint64(srq.Entries) * EntryBytes)
	srq.OnNIC = nic.SRQ{Owner: srq, PD: pd.Number, Receives: srq}
	if errno := c.admit(srq); errno != wire.Errno_OK {
		return Null(errno)
	}
	if srq.Type == wire.SrqType_XRC {
		srq.OnNIC.CQ, c.xrcSRQs[srq.Number] = &cq.OnNIC, srq
	}
	return srq.attr(srq.Depth)
}

func (s *SRQ) unplug(c *Call) { delete(c.xrcSRQs, s.Number) }

func (s *SRQ) attr(depth uint32) *wire.Result {
	return &wire.Result{Value: &wire.Result_Srq{Srq: &wire.SrqAttr{MaxWr: depth, MaxSge: s.Entries,
		Limit: s.OnNIC.Limit}}}
}

func (c *Call) queriedDepth(srq *SRQ) uint32 {
	if queried := c.Personality.SRQ.QueriedDepth; queried != nil {
		return queried(srq.Depth)
	}
	return srq.Depth
}

func (c *Call) querySRQ(*wire.QuerySrq) *wire.Result {
	srq := subject[*SRQ](c)
	if !c.command(wire.Command_QUERY, &srq.Object) {
		return Status(wire.Errno_EIO)
	}
	return srq.attr(c.queriedDepth(srq))
}

// command goes through the kernel, which allocates a mailbox for it, to the device.
func (c *Call) command(action wire.Command_Action, o *Object) bool {
	return c.enterKernel() && c.InKernel(wire.Point_SLAB) && c.Device.Command(action, o.View.GetKind(), o.Number)
}

func (c *Call) modifySRQ(modify *wire.ModifySrq) *wire.Result {
	srq := subject[*SRQ](c)
	depth, limit := srq.Depth, srq.OnNIC.Limit
	if modify.Limit != nil {
		limit = modify.GetLimit()
	}
	if asked := modify.GetMaxWr(); modify.MaxWr != nil {
		if !c.Device.Can(wire.FeatureSRQResize) {
			return Status(c.Personality.SRQ.ResizeRefusal)
		}
		depth = c.Personality.SRQ.Depth(asked)
		if asked == 0 || asked > MaxDepth || asked < limit || int(depth) < len(srq.Receives) {
			return Status(wire.Errno_EINVAL)
		}
	}
	if limit > c.queriedDepth(srq) {
		return Status(wire.Errno_EINVAL)
	}
	if depth != srq.Depth && !c.InKernel(wire.Point_PAGE) {
		return Status(wire.Errno_ENOMEM)
	}
	if !c.command(wire.Command_MODIFY, &srq.Object) {
		return Status(wire.Errno_EIO)
	}
	srq.Depth, srq.OnNIC.Limit = depth, limit
	return srq.attr(srq.Depth)
}

func (c *Call) postToSRQ(srq *SRQ, receive nic.Recv) wire.Errno {
	switch full, malformed := len(srq.Receives) >= int(srq.Depth), len(receive.Local) > int(srq.Entries); {
	case malformed && (!full || c.Personality.SRQ.MalformedFirst):
		return cmp.Or(c.Personality.SRQ.Malformed, wire.Errno_EINVAL)
	case full:
		return cmp.Or(c.Personality.SRQ.Full, wire.Errno_ENOMEM)
	}
	srq.Receives = append(srq.Receives, receive)
	return wire.Errno_OK
}

// Len is how many receives the device sees.
func (s *SRQ) Len() int {
	if s.Lost {
		return 0
	}
	return len(s.Receives)
}

// Pop is how the NIC takes a receive.
func (s *SRQ) Pop() nic.Recv { return s.Context.Process.TakeReceive(s) }

func (s *SRQ) takeOldest() nic.Recv {
	oldest := s.Receives[0]
	s.Receives = s.Receives[1:]
	return oldest
}

package main

import (
	"slices"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic/model"
)

// minimal are no defects, but conforming devices that do less than ours. The plugin's profile states nothing of them.
var minimal = []model.Defect{
	{Name: "lacks-rc", Plant: lackRC}, {Name: "lacks-ud", Plant: lackUD}, {Name: "lacks-atomics", Plant: lackAtomics},
	{Name: "promises-little", Plant: promiseLittle},
}

// lackRC is like EFA, but for its SRQs.
func lackRC(m *model.Machine) {
	m.BeforeVerb(func(c *model.Call) *wire.Result {
		if c.Op.GetCreateQp().GetType() == wire.QpType_RC ||
			c.Op.GetRegMr().GetAccess()&uint32(wire.Access_REMOTE_ATOMIC) != 0 {
			return model.Null(wire.Errno_EOPNOTSUPP)
		}
		return nil
	})
}

// lackUD is like a HIP08, whose refusal does not say why.
func lackUD(m *model.Machine) {
	m.BeforeVerb(func(c *model.Call) *wire.Result {
		if c.Op.GetCreateQp().GetType() == wire.QpType_UD || c.Op.GetCreateAh() != nil {
			return model.Null(wire.Errno_EINVAL)
		}
		return nil
	})
	m.AfterVerb(func(_ *model.Call, result *wire.Result) {
		if device := result.GetDevice(); device != nil {
			device.Lacks = map[string]string{wire.FeatureUD: "only the kernel has it"}
		}
	})
}

// lackAtomics is like mlx5 without them, which refuses a QP the right.
func lackAtomics(m *model.Machine) {
	m.BeforeVerb(func(c *model.Call) *wire.Result {
		if c.Op.GetModifyQp().GetAccess()&uint32(wire.Access_REMOTE_ATOMIC) != 0 {
			return model.Status(wire.Errno_EOPNOTSUPP)
		}
		return nil
	})
	m.AfterVerb(func(_ *model.Call, result *wire.Result) {
		if device := result.GetDevice(); device != nil {
			device.Features = slices.DeleteFunc(device.Features,
				func(f string) bool { return f == wire.FeatureAtomics })
		}
	})
}

// promiseLittle does what the manual pages say, and no more. It crashes on a call whose outcome they leave open.
func promiseLittle(m *model.Machine) {
	armedFromBelow, raise := map[*model.Object]bool{}, m.Raise
	m.Raise = func(o *model.Object, event wire.EventType) {
		if !armedFromBelow[o] {
			raise(o, event)
		}
	}
	m.AfterVerb(func(c *model.Call, result *wire.Result) {
		srq, modify := model.Lookup[*model.SRQ](c, c.Op.GetHandle()), c.Op.GetModifySrq()
		switch {
		case c.Op.GetPostRecv() != nil && result.Failed():
			panic("a receive with no room, or for a QP that has an SRQ")
		case modify != nil && modify.MaxWr != nil && int(modify.GetMaxWr()) < len(srq.Receives):
			panic("a resize below the posted receives")
		case modify != nil && modify.Limit != nil && !result.Failed():
			armedFromBelow[&srq.Object] = int(modify.GetLimit()) > len(srq.Receives)
		case c.Op.GetCreateSrq() != nil && result.Cause() == wire.Errno_EINVAL:
			result.Errno = wire.Errno_ENOMEM
		case c.Op.GetCreateQp().GetType() == wire.QpType_UC:
			result.Errno = wire.Errno_EINVAL
		case c.Op.GetCreateQp().GetSrq() != 0 && !result.Failed():
			if model.Lookup[*model.SRQ](c, c.Op.GetCreateQp().GetSrq()).Holds[0].Handle != c.Op.GetCreateQp().GetPd() {
				panic("a QP in another PD than its SRQ")
			}
		case result.GetDevice() != nil:
			// As for a kind of QP that takes more room than these.
			result.GetDevice().MaxQpWr /= 2
		}
	})
}

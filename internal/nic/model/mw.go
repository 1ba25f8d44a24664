package model

import (
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/nic"
	"github.com/rdmacheck/rdmacheck/internal/ops"
)

var windowVerbs = cases{ops.On((*Call).allocMW), ops.On((*Call).bindMW)}

// An MW is a memory window. Its Key is the one that the library has.
type MW struct {
	Object
	Type2 bool
	pd    uint32
	// bound is the key under which the NIC has it, or 0.
	bound uint32
}

// tagMask is the part of a key that changes from bind to bind.
const tagMask = 0xff

func (c *Call) allocMW(alloc *wire.AllocMw) *wire.Result {
	pd := c.findDomain(wire.Object_PD, alloc.GetPd())
	if !c.Device.Can(wire.FeatureWindows) || (alloc.GetType2() && !c.Device.Can(wire.FeatureWindowsType2)) {
		return Null(wire.Errno_EOPNOTSUPP)
	}
	w := &MW{Object: c.newObject(wire.Object_MW, pd.Context, &pd.Object), Type2: alloc.GetType2(), pd: pd.Number}
	if errno := c.admit(w); errno != wire.Errno_OK {
		return Null(errno)
	}
	// No region has a key so high.
	w.Key = 1<<31 | uint32(c.created)<<8
	return w.keyed()
}

func (w *MW) keyed() *wire.Result { return &wire.Result{Value: &wire.Result_Key{Key: w.Key}} }

func (w *MW) unplug(c *Call) { c.NIC.Deregister(w.bound) }

func (c *Call) bindMW(bind *wire.BindMw) *wire.Result {
	w, qp, request := subject[*MW](c), find[*QP](c, bind.GetQp()), bind.GetRequest()
	if w.Type2 {
		return Status(wire.Errno_EINVAL)
	}
	key := w.Key&^tagMask | (w.Key+1)&tagMask
	send := nic.Send{ID: request.GetId(), Opcode: wire.Opcode_BIND_MW, Fenced: request.GetFenced(),
		Signaled: request.GetSignaled() || qp.Attributes.GetSignalAll(), Perform: c.binding(qp, w, false, key, request)}
	if posted := c.postSends(qp, []pending{{Send: send}}); posted.Failed() {
		return &wire.Result{Returned: posted.GetReturned()}
	}
	w.Key = key
	return w.keyed()
}

// binding returns what the device does when it comes to the request.
func (c *Call) binding(qp *QP, w *MW, type2 bool, key uint32, request *wire.SendRequest) func() wire.Status {
	on, span, access := c.NIC, c.entry(request.GetRemote()), request.GetWindowAccess()
	span.Key = find[*MR](c, request.GetRemote().GetMr()).Key
	return func() wire.Status {
		window, fits := on.Part(w.pd, span.Key, span.Address, uint64(span.Length), nic.RightsToBind(access))
		unbinds, zeroBased := span.Length == 0 && !type2, access&uint32(wire.Access_ZERO_BASED) != 0
		if w.removed || w.Type2 != type2 || qp.OnNIC.PD != w.pd || (key^w.Key)&^tagMask != 0 || !fits && !unbinds ||
			(type2 && w.bound != 0) || (zeroBased && !type2) {
			return wire.Status_MW_BIND_ERR
		}
		window.Access = access
		if zeroBased {
			window.Address = 0
		}
		if type2 {
			window.QP, window.Invalidated = qp.Number, func() { w.bound = 0 }
		}
		on.Deregister(w.bound)
		w.bound = key
		on.Register(key, window)
		return wire.Status_SUCCESS
	}
}

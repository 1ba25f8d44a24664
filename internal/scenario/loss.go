package scenario

import (
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// A Kind is one of disruption.
type Kind = wire.Disruption_Kind

// The kinds that take the device away, and those that change its link.
var (
	Resets = []Kind{wire.Disruption_FUNCTION_RESET, wire.Disruption_FIRMWARE_RESET, wire.Disruption_GLOBAL_RESET,
		wire.Disruption_FATAL_ERROR, wire.Disruption_SURPRISE_REMOVAL, wire.Disruption_UNBIND, wire.Disruption_UNLOAD}
	Deletions   = []Kind{wire.Disruption_NETDEV_DELETION, wire.Disruption_NAMESPACE_DELETION}
	LinkChanges = []Kind{wire.Disruption_CARRIER_LOSS, wire.Disruption_INTERFACE_DOWN, wire.Disruption_ADDRESS_LOSS,
		wire.Disruption_MAC_CHANGE, wire.Disruption_MTU_CHANGE}
)

// Need ends the spec unless the target can have a kind, before anything is made for that.
func Need(lab *harness.Lab, kind Kind) {
	if why := lab.WhyNot(kind); why != "" {
		lab.Unsupported(why)
	}
}

func inKernel(lab *harness.Lab) bool { return lab.Device().Advertises(wire.FeatureKernelVerbs) }

// LoseIdle takes the device from a user whose threads are blocked. It ends with a new device, and none of the spec's
// objects.
func LoseIdle(lab *harness.Lab, kind Kind) {
	Need(lab, kind)
	u := NewUser(lab, lab.Process())
	var sleepers []wire.Handle
	if wait := int64(3 * longWait(lab)); lab.Disassociates() {
		sleepers = []wire.Handle{u.Start(wire.On(u.Process.Open().Context, &wire.GetEvent{TimeoutNs: wait})),
			u.Start(wire.On(u.Create(&wire.CreateChannel{Context: u.Context}), &wire.GetCqEvent{TimeoutNs: wait}))}
	}
	lab.Disrupt(&wire.Disruption{Kind: kind})
	lab.Under("RESET-1", func() {
		u.IsTold()
		u.Rests(sleepers...)
	})
	u.outlives(kind, lab.Disassociates())
}

// LoseBusy takes it from one whose threads are at work, and who is connected through rdma_cm.
func LoseBusy(lab *harness.Lab, kind Kind) {
	Need(lab, kind)
	u, c := NewUser(lab, lab.Process()), (*Connection)(nil)
	// A process has one context of rdma_cm's, and the spec's own may have that.
	if lab.Rand().IntN(2) == 0 {
		c = Connect(lab, lab.Helper("connected"))
	}
	tasks := u.Work()
	u.Sleep(time.Duration(lab.Rand().Int64N(int64(lab.Quiet()))))
	lab.Disrupt(&wire.Disruption{Kind: kind})
	lab.Under("RESET-1", u.IsTold)
	u.Rests(tasks...)
	if c != nil && !inKernel(lab) {
		c.HearsOfRemoval()
	}
	u.outlives(kind, false)
}

// HearsOfRemoval requires that each id is told that its device goes.
func (c *Connection) HearsOfRemoval() {
	for _, id := range c.IDs {
		var event *wire.CmEvent
		// An end may hear first that the other has gone.
		for range 3 {
			event = c.Try(id, &wire.GetCmEvent{TimeoutNs: int64(longWait(c.Lab))}).GetCmEvent()
			if event == nil || event.GetType() == wire.CmEvent_DEVICE_REMOVAL {
				break
			}
		}
		c.Lab.Require("an id gets DEVICE_REMOVAL", event.GetType() == wire.CmEvent_DEVICE_REMOVAL).To(BeTrue())
	}
}

// IsTold requires DEVICE_FATAL, unless the driver waits for its users in silence.
func (u *User) IsTold() {
	if !u.Lab.Disassociates() && !inKernel(u.Lab) {
		return
	}
	const mostOthers = 64
	told := false
	for range mostOthers {
		event := u.Try(u.Context, &wire.GetEvent{TimeoutNs: int64(longWait(u.Lab))}).GetEvent()
		if told = event != nil && event.GetType() == wire.EventType_DEVICE_FATAL; told || event == nil {
			break
		}
	}
	u.Lab.Require("a context gets DEVICE_FATAL", told).To(BeTrue())
}

// outlives goes on using all objects, and destroys them: after the new device has come, if they are to linger.
func (u *User) outlives(kind Kind, linger bool) {
	lab := u.Lab
	// Only the kernel's own consumers are promised their flushes once the device is dead.
	lab.Under("RESET-2", func() { u.EndsRequests(inKernel(lab)) })
	lab.TouchAll()
	if linger {
		lab.Recover(kind)
		// The new device gives out the same numbers and keys again.
		fresh := traffic.On(lab, lab.Helper("fresh").Open()).Pair(traffic.RC)
		u.Try(u.stalled.Receiver.Handle, traffic.Chain(u.stalled.Reversed().Write()))
		u.Try(u.stalled.Receiver.CQ, &wire.ArmCq{})
		u.Destroys(u.stalled.Sender.Handle, u.stalled.Receiver.Handle)
		fresh.Carry("a message of a new context, beside the old ones", fresh.Message(traffic.Payload))
		fresh.CompletesNothing("completions of a new context that the old one has caused")
	}
	lab.DestroyAll()
	lab.Recover(kind)
	WorksAnew(lab)
}

// ChangeLink has a change befall a user whose threads are at work. It ends with the link as it was, and none of the
// spec's objects.
func ChangeLink(lab *harness.Lab, kind Kind) {
	if kind.LosesDevice() {
		LoseBusy(lab, kind)
		return
	}
	Need(lab, kind)
	u := NewUser(lab, lab.Process())
	if lab.Rand().IntN(2) == 0 {
		Connect(lab, lab.Helper("connected"))
	}
	tasks := u.Work()
	lab.Disrupt(&wire.Disruption{Kind: kind})
	u.Sleep(time.Duration(lab.Rand().Int64N(int64(2 * lab.Quiet()))))
	// What an object holds of the link is let go while that is away, or once it is back.
	if lab.Rand().IntN(2) == 0 {
		lab.Recover(kind)
	}
	u.Rests(tasks...)
	lab.Under("LINK-2", func() { u.EndsRequests(true) })
	lab.TouchAll()
	lab.DestroyAll()
	lab.Recover(kind)
	lab.Under("LINK-2", func() { WorksAnew(lab) })
}

package scenario

import (
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

// An Aim is a verb, and the command of its that is to go unanswered.
type Aim struct {
	Op *wire.Op
	At *wire.Refusal
}

// DrawAim gives one that makes, changes or asks something. A driver that cannot destroy an object can only leak it.
func DrawAim(h traffic.Host) Aim {
	aim := func(op *wire.Op, action wire.Command_Action, kind wire.DeviceObject_Kind) Aim {
		return Aim{op, &wire.Refusal{Action: action, Kind: kind}}
	}
	idle, connected := h.NewQP(h.PlainQP(traffic.RC)), h.NewQP(h.PlainQP(traffic.RC)).Loop().Sender
	aims := []Aim{
		aim(wire.On(h.NewHandle(), &wire.CreateCq{Context: h.Context, Entries: 1}), wire.Command_CREATE,
			wire.DeviceObject_CQ),
		aim(wire.On(h.NewHandle(), &wire.RegMr{Pd: h.PD, Length: 1 << 20}), wire.Command_CREATE, wire.DeviceObject_MR),
		aim(h.Lab.Path(traffic.RC).Connect(idle.Handle, idle.Handle)[0], wire.Command_MODIFY, wire.DeviceObject_QP),
		aim(wire.On(connected.Handle, &wire.QueryQp{}), wire.Command_QUERY, wire.DeviceObject_QP),
	}
	if h.Advertises(wire.FeatureSRQ) {
		h.NewSRQ() // A driver may make some of its own with the first.
		aims = append(aims, aim(wire.On(h.NewHandle(), &wire.CreateSrq{Pd: h.PD, Attr: traffic.Attr(traffic.Depth)}),
			wire.Command_CREATE, wire.DeviceObject_SRQ))
	}
	// To the driver, a timeout is a refusal.
	aims = lists.Keep(aims, func(a Aim) bool {
		return h.Lab.IsCrowded() || h.Lab.Admits(a.Op, &wire.Shortage{Of: &wire.Shortage_Command{Command: a.At}})
	})
	if len(aims) == 0 {
		h.Lab.Skip("a known fault spoils the failure of each command")
	}
	return aims[h.Lab.Rand().IntN(len(aims))]
}

// Strand starts a verb on a thread of its own, and has the device keep the answer to its command. It reports whether
// the verb has come to that.
func Strand(h traffic.Host, aim Aim) (task wire.Handle, stranded bool) {
	h.Lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_COMMAND_TIMEOUT, At: aim.At})
	task = h.Start(aim.Op)
	return task, AwaitStrike(h, wire.Disruption_COMMAND_TIMEOUT)
}

// AwaitStrike reports whether a disruption strikes in time. The device raises no event for that.
func AwaitStrike(h traffic.Host, kind Kind) bool {
	pause := h.Lab.Quiet() / 5
	for waited := pause; h.Lab.SoftDevice().Strikes(kind) == 0; waited += pause {
		if waited > h.Lab.Patience() {
			return false
		}
		h.Sleep(pause)
	}
	return true
}

// TimeOut has one of the device's commands time out, and be answered while others are given. It says how many did.
func TimeOut(lab *harness.Lab) uint64 {
	Need(lab, wire.Disruption_COMMAND_TIMEOUT)
	u := &User{Host: traffic.Open(lab)}
	link, aim := u.Pair(traffic.RC), DrawAim(u.Host)
	task, stranded := Strand(u.Host, aim)
	link.Carry("a message beside a command that is not answered", link.Message(traffic.Payload))
	outcome := u.Await(task, longWait(lab))
	lab.Require("a verb returns whose command is not answered", outcome.GetDone()).To(BeTrue())
	result := outcome.GetResults()[0]
	switch {
	case result.Failed():
		u.Refused("a verb whose command is not answered", result)
	case stranded && aim.Op.GetRegMr() != nil:
		// The command was one with which the driver fills a cache, and nobody waits for.
		u.Sleep(ops.CommandTimeout)
	default:
		lab.Require("a verb succeeds although its command is not answered", stranded).To(BeFalse())
	}
	// The late answer must not pass for that of another command.
	others := u.Create(&wire.Start{Ops: wire.StopOnFailure(u.lifecycle()...), Repeat: true})
	u.Sleep(lab.Quiet())
	strikes := lab.Recover(wire.Disruption_COMMAND_TIMEOUT)
	u.Sleep(lab.Quiet())
	lab.Require("verbs beside a late answer succeed", u.Rests(others)).To(BeTrue())
	if result.Failed() {
		u.Accepted("the verb, once more", u.Queue(aim.Op).Result())
	}
	return strikes
}

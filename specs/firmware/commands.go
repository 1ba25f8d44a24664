package firmware

import (
	"time"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "FW-1",
	Statement: "Answers that come late and out of order, and interrupts that are late, doubled or spurious, change " +
		"no outcome: each verb succeeds, and each arming of a CQ gives one event.",
	Source: "ibv_req_notify_cq(3); PCI leaves the number and the timing of MSI-X messages open",
}, func(lab *harness.Lab) {
	for _, kind := range []scenario.Kind{wire.Disruption_SLOW_COMMANDS, wire.Disruption_STRAY_INTERRUPTS} {
		It("serves several threads under "+kind.Name(), harness.ByDriver, func() {
			const rounds = 16
			lab.Disrupt(&wire.Disruption{Kind: kind})
			u := scenario.User{Host: traffic.Open(lab)}
			channel := u.Create(&wire.CreateChannel{Context: u.Context})
			cq := u.Create(&wire.CreateCq{Context: u.Context, Entries: traffic.QueueDepth, Channel: channel})
			link, tasks := u.NewShaped(traffic.RC, traffic.OnCQ(cq)).Loop(), u.Work()
			event := func(wait time.Duration) bool {
				return u.Must(channel, &wire.GetCqEvent{TimeoutNs: int64(wait)}).Result().GetNotified() == cq
			}
			for range rounds {
				u.Must(cq, &wire.ArmCq{})
				link.Works()
				lab.Require("an arming gives an event", event(lab.Patience())).To(BeTrue())
			}
			lab.Require("an event beyond one for each arming", event(lab.Quiet())).To(BeFalse())
			lab.Require("a thread's verbs all succeed", u.Rests(tasks...)).To(BeTrue())
			lab.Assumed("the disruption has struck", lab.Recover(kind) > 0).To(BeTrue())
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "FW-2",
	Statement: "A verb whose command is never answered fails in the end, and holds up no other. An answer that comes " +
		"after that is not taken for another command's, and the verb then succeeds.",
	Source: "plain safety",
}, func(lab *harness.Lab) {
	It("gives up on a command, and ignores its late answer", harness.ByDriver, func() {
		if scenario.TimeOut(lab) == 0 {
			lab.Skip("the verb that was drawn gave no such command")
		}
	})
})

var _ = rules.Add(harness.Rule{
	ID: "FW-3",
	Statement: "A reset ends the wait for a command that was not answered. The verb returns, and the device comes " +
		"back.",
	Source: "plain safety",
}, func(lab *harness.Lab) {
	It("is reset while a verb waits", harness.ByDriver, func() {
		const reset = wire.Disruption_FIRMWARE_RESET
		scenario.Need(lab, reset)
		u := scenario.User{Host: traffic.Open(lab)}
		task, stranded := scenario.Strand(u.Host, scenario.DrawAim(u.Host))
		if !stranded {
			// The timeout would else meet a command of the recovery.
			lab.Recover(wire.Disruption_COMMAND_TIMEOUT)
			lab.Unseen("the verb that was drawn gave no such command")
		}
		lab.Disrupt(&wire.Disruption{Kind: reset})
		u.Rests(task)
		lab.DestroyAll()
		lab.Recover(reset)
		lab.Recover(wire.Disruption_COMMAND_TIMEOUT)
		scenario.WorksAnew(lab)
	})
})

var _ = rules.Add(harness.Rule{
	ID:        "FW-4",
	Statement: "A driver mends what its device reports as a corrected error in its memory, and no user notices.",
	Source:    "implementation",
}, func(lab *harness.Lab) {
	It("writes back what the device has read", harness.ByDriver, func() {
		const kind, errors = wire.Disruption_MEMORY_ERROR, 12
		scenario.Need(lab, kind)
		link := traffic.Open(lab).Pair(traffic.RC)
		for range errors {
			lab.Disrupt(&wire.Disruption{Kind: kind})
			link.Works()
			lab.Vendor("the error is mended", scenario.AwaitStrike(link.Host, kind)).To(BeTrue())
			lab.Recover(kind)
		}
	})
})

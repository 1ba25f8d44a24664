package reset

import (
	"slices"

	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

const source = "ibv_get_async_event(3), rdma_get_cm_event(3); the kernel's Documentation/infiniband/core_locking.rst"

func afterEach(text string, body func(scenario.Kind)) {
	GinkgoHelper()
	for _, kind := range scenario.Resets {
		It(text+" "+kind.Name(), harness.ByDriver, func() { body(kind) })
	}
}

var _ = rules.Add(harness.Rule{
	ID: "RESET-1",
	Statement: "When its device is taken away, a context gets DEVICE_FATAL and its blocked threads wake, unless the " +
		"driver waits for it to close. Each verb on its objects still returns, and cannot reach the device that " +
		"comes next. Every object can be destroyed, nothing leaks, and a new context works.",
	Source: source,
}, func(lab *harness.Lab) {
	afterEach("lets an idle user outlive", func(kind scenario.Kind) { scenario.LoseIdle(lab, kind) })
})

var _ = rules.Add(harness.Rule{
	ID: "RESET-2",
	Statement: "The same holds while threads post, create and destroy, and each id of rdma_cm gets DEVICE_REMOVAL. " +
		"No request ends twice, or with success if it was not carried out. Those of the kernel's consumers are all " +
		"flushed, and an armed CQ tells of that.",
	Source: source,
}, func(lab *harness.Lab) {
	afterEach("lets a busy user outlive", func(kind scenario.Kind) { scenario.LoseBusy(lab, kind) })
})

var _ = rules.Add(harness.Rule{
	ID: "RESET-3",
	Statement: "A process that is killed while its device is being taken away leaves nothing, and the device comes " +
		"back.",
	Source: "plain safety",
}, func(lab *harness.Lab) {
	for _, kind := range []scenario.Kind{wire.Disruption_FIRMWARE_RESET, wire.Disruption_UNBIND} {
		It("frees what a killed process held in "+kind.Name(), harness.ByDriver, func() {
			scenario.Need(lab, kind)
			process := lab.Helper("killed")
			scenario.NewUser(lab, process).Work()
			scenario.Connect(lab, process)
			lab.Disrupt(&wire.Disruption{Kind: kind})
			process.Kill()()
			lab.Recover(kind)
			scenario.WorksAnew(lab)
		})
	}
})

var _ = rules.Add(harness.Rule{
	ID: "RESET-4",
	Statement: "A consumer in the kernel can drain a QP of a device that has died: the drain returns, and each " +
		"request's handler has run once. One that arms its CQ learns of the flushes that it has not polled yet.",
	Source: "the comments of ib_drain_qp, on which the storage drivers' handlers of DEVICE_REMOVAL rest",
	Needs:  []string{wire.FeatureKernelVerbs},
}, func(lab *harness.Lab) {
	afterEach("drains after", func(kind scenario.Kind) {
		scenario.Need(lab, kind)
		u := scenario.User{Host: traffic.Open(lab)}
		cq := u.Create(&wire.CreateCq{Context: u.Context, Entries: traffic.Roomy, Polling: wire.Polling_SOFTIRQ})
		link := u.PairOn(scenario.SlowRetries(lab), traffic.OnCQ(cq))
		waiting := slices.Concat(traffic.IDs(link.SendN(3)), traffic.IDs(link.Sender.Post(2)))
		lab.Disrupt(&wire.Disruption{Kind: kind})
		u.IsTold()
		u.Must(link.Sender.Handle, &wire.DrainQp{})
		ended := traffic.IDs(link.Sender.Drain())
		lab.Require("the requests whose handlers have run", len(ended)).To(Equal(len(waiting)))
		lab.Require("each has run once", slices.Equal(slices.Sorted(slices.Values(ended)),
			slices.Sorted(slices.Values(waiting)))).To(BeTrue())
	})

	It("tells of flushes that a poll has left", harness.ByDriver, func() {
		scenario.Need(lab, wire.Disruption_FIRMWARE_RESET)
		u := scenario.NewUser(lab, lab.Process())
		lab.Disrupt(&wire.Disruption{Kind: wire.Disruption_FIRMWARE_RESET})
		u.IsTold()
		u.MissesNoFlush()
	})
})

var _ = rules.Add(harness.Rule{
	ID: "RESET-5",
	Statement: "A device that dies while its driver is being unloaded or loaded holds up neither, leaves nothing, " +
		"and comes back.",
	Source: "plain safety",
}, func(lab *harness.Lab) {
	const dies, unload = wire.Disruption_FIRMWARE_RESET, wire.Disruption_UNLOAD
	const commands = 4
	overlap := func(action wire.Command_Action, object wire.DeviceObject_Kind, afterAnswer bool) {
		scenario.Need(lab, dies)
		u := scenario.NewUser(lab, lab.Process())
		// The end of a CQ takes a command, and that of a region may take a work request.
		for range commands {
			u.Create(&wire.RegMr{Pd: u.PD, Length: 1})
			u.Create(&wire.CreateCq{Context: u.Context, Entries: 1})
		}
		lab.Disrupt(&wire.Disruption{Kind: dies, AfterAnswer: afterAnswer,
			At: &wire.Refusal{Action: action, Kind: object, After: lab.Rand().Uint32N(commands)}})
		lab.Disrupt(&wire.Disruption{Kind: unload})
		lab.DestroyAll()
		lab.Recover(unload)
		lab.Require("the device has died", lab.Recover(dies) > 0).To(BeTrue())
		scenario.WorksAnew(lab)
	}
	It("dies in a command of the unload", harness.ByDriver, func() {
		overlap(wire.Command_DESTROY, wire.DeviceObject_CQ, false)
	})
	It("dies between two commands of the unload", harness.ByDriver, func() {
		overlap(wire.Command_DESTROY, wire.DeviceObject_CQ, true)
	})
	It("dies in a command of the load", harness.ByDriver, func() {
		overlap(wire.Command_CREATE, wire.DeviceObject_ANY, false)
	})
})

package rings

import (
	. "github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var _ = rules.Add(harness.Rule{
	ID: "RING-1",
	Statement: "Whatever a process writes into its rings and doorbell records, the kernel neither complains, hangs " +
		"nor leaks, the process can be killed, and the queues and memory of others are as they were.",
	Source: "the kernel's Documentation/infiniband/user_verbs.rst",
	Needs:  []string{wire.FeatureLibibverbs},
}, func(lab *harness.Lab) {
	for text, racing := range map[string]bool{"before the driver reads them": false, "while it reads them": true} {
		It("contains nonsense that is written "+text, harness.ByDriver, func() {
			const rogues = 3
			scenario.Need(lab, wire.Disruption_CORRUPT_RINGS)
			link := traffic.Open(lab).Pair(traffic.RC)
			receives := link.Receiver.Post(rogues)
			for i := range rogues {
				scenario.NewRogue(lab).Strike(racing)
				link.CompletesNothing("completions of another process")
				link.Delivers(receives[i])
			}
		})
	}

	It("contains a field that changes between two reads of it", harness.ByDriver, traffic.NeedsSRQ, func() {
		const rogues = 6
		for range rogues {
			scenario.Flicker(lab)
		}
		scenario.WorksAnew(lab)
	})
})

// Package kernel says how the verbs must behave that only the kernel's own consumers have.
package kernel

import (
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/scenario/traffic"
)

var rules traffic.Rules

// Suite returns the KERN rules.
func Suite() harness.Suite {
	return harness.Suite{
		Name: "kernel",
		Summary: "What only the kernel's own consumers have: fast registration, the PD's own key, CQs that the RDMA " +
			"core polls, draining, rdma_rw and T10 protection. It runs with `--stack kernel`.",
		Needs: []string{wire.FeatureKernelVerbs},
		Rules: rules.Sorted(),
	}
}

// pair links two QPs of the target's, also if there is a peer, since the keys of these specs change as they go.
func pair(host traffic.Host, transport wire.QpType, shapes ...traffic.Shape) *traffic.Link {
	return host.Join(host.NewShaped(transport, shapes...), host.NewShaped(transport, shapes...),
		host.Lab.Path(transport))
}

func open(lab *harness.Lab) *traffic.Link {
	return traffic.Fresh(lab, func(lab *harness.Lab) traffic.Link { return *pair(traffic.Open(lab), traffic.RC) })
}

package main

import (
	"flag"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// stagChurn stirs the table of memory keys, which iWARP calls STags. siw has one for the whole device.
type stagChurn struct{}

func (stagChurn) Name() string { return "stag-churn" }

func (stagChurn) Summary() string {
	return "a second process holds new memory regions during each batch, and then frees them"
}

func (stagChurn) Configure(options *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	regions := options.Uint("regions", 4, "how many regions to hold during a batch")
	return func(lab *harness.Lab) harness.Disturbance {
		return &neighbour{endpoint: lab.Helper("stags").Open(), regions: *regions}
	}
}

// A neighbour is the fault at work on one spec.
type neighbour struct {
	endpoint *harness.Endpoint
	regions  uint

	fired  uint64
	active time.Duration
}

func (n *neighbour) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	var register, free []*wire.Op
	for range n.regions {
		region := n.endpoint.NewHandle()
		register = append(register,
			wire.On(region, &wire.RegMr{Pd: n.endpoint.PD, Length: 64, Access: uint32(wire.Access_LOCAL_WRITE)}))
		free = append(free, wire.On(region, &wire.Destroy{}))
	}
	if len(register) == 0 {
		return next(ops)
	}
	// Ops only queue until a result is asked for.
	registered := n.endpoint.MustAll(register...).Result()
	results := next(ops)
	freed := n.endpoint.MustAll(free...).Result()
	n.fired += uint64(n.regions)
	n.active += time.Duration(freed.GetEndNs() - registered.GetEndNs())
	return results
}

// Between batches it holds no region, so there is nothing to pause.
func (*neighbour) Pause()  {}
func (*neighbour) Resume() {}

func (n *neighbour) Stop() (uint64, time.Duration) { return n.fired, n.active }

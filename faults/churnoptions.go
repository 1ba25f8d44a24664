package faults

import (
	"flag"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
)

const fullMix, plainMix = "full", "plain"

type qpChurn struct{}

func (qpChurn) Name() string { return "qp-churn" }

func (qpChurn) Summary() string {
	return "creates, connects, resets, errors and destroys QPs beside the spec, and kills processes that hold some"
}

func (qpChurn) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	options := &churnOptions{
		rate:    bounded{value: 100, most: 1_000_000},
		workers: bounded{value: 2, least: 1, most: 64},
		mix:     oneOf(fullMix, plainMix),
	}
	flags.Var(&options.rate, "rate", "QP lifecycles a second, over all workers; 0 is flat out")
	flags.Var(&options.workers, "workers", "threads that churn")
	flags.Var(options.mix, "mix", "full, or plain for only create, connect to RTS and destroy")
	return func(lab *harness.Lab) harness.Disturbance { return startChurn(lab, options) }
}

type churnOptions struct {
	rate, workers bounded
	mix           *choice
}

// interval is how long one worker takes over a round of so many lifecycles.
func (o *churnOptions) interval(lifecycles int) time.Duration {
	if o.rate.value == 0 {
		return 0
	}
	return time.Second * time.Duration(lifecycles*o.workers.value) / time.Duration(o.rate.value)
}

package run

import (
	"errors"
	"flag"
	"math/rand/v2"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

type kill struct{}

func (kill) Name() string { return "kill" }

func (kill) Summary() string {
	return "sends a program and all that it has started SIGKILL at a seeded moment; for exec and --workload"
}

func (kill) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	within := span(10 * time.Second)
	flags.Var(&within, "within", "the latest moment, from the program's start")
	return func(lab *harness.Lab) harness.Disturbance {
		return &killing{atProgram{began: time.Now()}, lab.Rand(), time.Duration(within)}
	}
}

// A span is an option that takes a time.
type span time.Duration

func (s *span) String() string { return time.Duration(*s).String() }

func (s *span) Set(text string) error {
	d, err := time.ParseDuration(text)
	if *s = span(d); err != nil || d < time.Millisecond {
		return errors.New("give a time such as 500ms or 1m")
	}
	return nil
}

type killing struct {
	atProgram
	random *rand.Rand
	within time.Duration
}

// kill closes in on the time in which the program uses RDMA: it draws again if that has ended first, or not yet begun.
func (k *killing) kill(how workload.Attempt, play func(workload.Attempt) workload.Outcome) (o workload.Outcome) {
	const mostDraws = 8
	from, to := time.Duration(0), k.within
	for range mostDraws {
		how.KillAfter = 1 + from + time.Duration(k.random.Float64()*float64(to-from))
		switch o = play(how); {
		case o.Killed && o.Exit.GetTouchedRdma():
			k.fired++
			return o
		case o.Killed:
			from = how.KillAfter
		case o.Verdict != report.Pass || !o.Exit.GetTouchedRdma():
			return o
		default:
			to = min(o.Took, how.KillAfter)
			from = min(from, to/2)
		}
	}
	return o
}

package run

import (
	"errors"
	"flag"
	"math/rand/v2"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Kill is the fault that only a program has.
var Kill harness.Fault = kill{}

type kill struct{}

func (kill) Name() string { return "kill" }

func (kill) Summary() string {
	return "sends a program and all that it has started SIGKILL at a seeded moment; for exec and --workload"
}

func (kill) Configure(flags *flag.FlagSet) func(*harness.Lab) harness.Disturbance {
	within := latest(10 * time.Second)
	flags.Var(&within, "within", "the latest moment, from the program's start")
	return func(lab *harness.Lab) harness.Disturbance {
		return &killing{random: lab.Rand(), within: time.Duration(within), began: time.Now()}
	}
}

type latest time.Duration

func (l *latest) String() string { return time.Duration(*l).String() }

func (l *latest) Set(text string) error {
	d, err := time.ParseDuration(text)
	if *l = latest(d); err != nil || d < time.Millisecond {
		return errors.New("give a time such as 500ms or 1m")
	}
	return nil
}

type killing struct {
	random *rand.Rand
	within time.Duration
	began  time.Time
	kills  uint64
}

// kill closes in on the time in which the program uses RDMA: it draws again if that has ended first, or not yet begun.
func (k *killing) kill(how workload.Attempt, play func(workload.Attempt) workload.Outcome) (o workload.Outcome) {
	const mostDraws = 8
	from, to := time.Duration(0), k.within
	for range mostDraws {
		how.KillAfter = 1 + from + time.Duration(k.random.Float64()*float64(to-from))
		switch o = play(how); {
		case o.Killed && o.Exit.GetTouchedRdma():
			k.kills++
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

func (*killing) Intercept(ops []*wire.Op, next func([]*wire.Op) []*wire.Result) []*wire.Result {
	return next(ops)
}

func (*killing) Pause()                          {}
func (*killing) Resume()                         {}
func (k *killing) Stop() (uint64, time.Duration) { return k.kills, time.Since(k.began) }

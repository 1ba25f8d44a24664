package main

import (
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func (b bench) modelSpeed() {
	warmThenTime := func(flags ...string) suiteTime {
		log.Print("ginkgo -p ", flags)
		b.ginkgo(append(flags, "--rule=SRQ-6", "--fault=none"))
		return b.ginkgo(flags)
	}
	model, guest := warmThenTime(), warmThenTime("--plugin=rxe", "--target=vm")
	row := func(what string, s suiteTime) {
		fmt.Printf("  %-23s %6.1f ms  (%d in %.1f s)\n", what, 1000*s.mean(), s.executed, s.seconds)
	}
	fmt.Printf("\nUnder ginkgo -p, from command to exit, for each executed spec:\n")
	row("the model, all plugins", model)
	row("rxe in a guest", guest)
	fmt.Printf("  The model is %.1f times faster (target: at least 10).\n", guest.mean()/model.mean())
}

func (b bench) ginkgo(flags []string) (timed suiteTime) {
	out := must(os.MkdirTemp(b.scratch, ""))
	arguments := append([]string{"tool", "ginkgo", "-p", "./specs/...", "--", "--seed=1", "--out=" + out}, flags...)
	timed.seconds = secondsOf(func() { output(b.command("go", arguments...)) })
	for _, outcome := range must(report.Load(out)) {
		for _, result := range outcome.Results {
			if result.Verdict.Judged() {
				timed.executed++
			}
		}
	}
	return timed
}

func (b bench) modelScale() {
	const few, many, runs = 10_000, 100_000, 5
	log.Printf("%d and %d idle DCA QPs on the model, %d times in turn", few, many, runs)
	times, grown := map[int][]float64{}, map[int][]float64{}
	for _, qps := range slices.Repeat([]int{few, many}, runs) {
		seconds, mib := b.idleQPs(wire.Handle(qps))
		times[qps], grown[qps] = append(times[qps], seconds), append(grown[qps], mib)
	}
	row := func(what, unit string, figures map[int][]float64) {
		small, large := median(figures[few]), median(figures[many])
		fmt.Printf("  %-22s %8.2f %-3s %8.2f %-3s %7.2f %7d\n", what, small, unit, large, unit, large/small, 12)
	}
	fmt.Printf("\n%-24s %12d %12d %7s %7s\n", "Idle DCA QPs, model", few, many, "ratio", "target")
	row("time", "s", times)
	row("growth of peak memory", "MiB", grown)
}

// idleQPs has a new plugin process create and connect so many DCA QPs, leave them
// idle for a virtual minute, and destroy them.
func (b bench) idleQPs(qps wire.Handle) (seconds, grownMiB float64) {
	process := target.NewModel(b.plugin("hns"), "")
	model := lab.New(b.ctx, process)
	defer model.Close()
	must(model.Ready())
	// One context gets a quarter of the table.
	check(model.Begin(1, &wire.DeviceSettings{TableEntries: 1 << 20}))
	batcher := ops.Batcher{Execute: model.Execute, Limit: 1000, Record: func(call *ops.Call) {
		if call.Result != nil && call.Result.Failed() {
			failf("%d idle QPs: %s failed with %s", qps, call.Op.Name(), call.Result.Cause())
		}
	}}
	add := func(batch ...*wire.Op) {
		for _, op := range wire.StopOnFailure(batch...) {
			batcher.Add(&ops.Call{Process: lab.Main, Op: op})
		}
	}
	const context, pd, cq, firstQP = 1, 2, 3, 4
	device := model.Info().Device
	path := harness.Path{Type: wire.QpType_RC, Address: device.GetAddress(), MTU: device.GetMtu()}
	create := &wire.CreateQp{Pd: pd, Type: path.Type, SendCq: cq, RecvCq: cq, Dca: true,
		Cap: &wire.QpCap{MaxSendWr: 256, MaxSendSge: 1}}

	before, began := costSoFar(process.Pid()), time.Now()
	add(wire.On(context, &wire.Open{Dca: &wire.DcaPool{}}), wire.On(pd, &wire.AllocPd{Context: context}),
		wire.On(cq, &wire.CreateCq{Context: context, Entries: 1}))
	for i := range qps {
		add(wire.On(firstQP+i, create))
		add(path.Connect(firstQP+i, firstQP+i)...)
	}
	add(wire.On(0, &wire.Sleep{Ns: int64(time.Minute)}))
	for i := range qps {
		add(wire.On(firstQP+i, &wire.Destroy{}))
	}
	batcher.Flush()
	check(batcher.Err)
	return time.Since(began).Seconds(), costSoFar(process.Pid()).peakMiB - before.peakMiB
}

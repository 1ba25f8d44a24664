package main

import (
	"context"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
)

func measureModelSpeed(ctx context.Context, scratch string) error {
	var times [2]suiteTime
	for i, flags := range [][]string{nil, {"--plugin=rxe", "--target=vm"}} {
		log.Print("ginkgo -p ", flags)
		if _, err := timeGinkgo(ctx, scratch+"/warm-up", append(flags, "--rule=SRQ-6", "--fault=none")); err != nil {
			return err
		}
		timed, err := timeGinkgo(ctx, fmt.Sprint(scratch, "/ginkgo", i), flags)
		if times[i] = timed; err != nil {
			return err
		}
	}
	model, guest := times[0], times[1]
	fmt.Printf("\nUnder ginkgo -p, from command to exit, for each executed spec:\n")
	fmt.Printf("  the model, all plugins  %6.1f ms  (%d in %.1f s)\n", 1000*model.mean().Seconds(), model.executed,
		model.took.Seconds())
	fmt.Printf("  rxe in a guest          %6.1f ms  (%d in %.1f s)\n", 1000*guest.mean().Seconds(), guest.executed,
		guest.took.Seconds())
	fmt.Printf("  The model is %.1f times faster (target: at least 10).\n",
		guest.mean().Seconds()/model.mean().Seconds())
	return nil
}

func timeGinkgo(ctx context.Context, out string, flags []string) (timed suiteTime, err error) {
	began := time.Now()
	arguments := append([]string{"tool", "ginkgo", "-p", "./specs/...", "--", "--seed=1", "--out=" + out}, flags...)
	if output, err := exec.CommandContext(ctx, "go", arguments...).CombinedOutput(); err != nil {
		return timed, fmt.Errorf("ginkgo did not pass: %w\n%s", err, output)
	}
	timed.took = time.Since(began)
	several, _ := filepath.Glob(out + "/*/report.json")
	if len(several) == 0 {
		several = []string{out + "/report.json"}
	}
	for _, path := range several {
		outcome, err := readReport(path)
		if err != nil {
			return timed, err
		}
		for _, result := range outcome.Results {
			if result.Verdict.Judged() {
				timed.executed++
			}
		}
	}
	return timed, nil
}

const fewQPs, manyQPs, scaleRuns = 10_000, 100_000, 5

func measureModelScale(ctx context.Context, plugin string) error {
	log.Printf("%d and %d idle DCA QPs on the model, %d times in turn", fewQPs, manyQPs, scaleRuns)
	times, grown := map[int][]time.Duration{}, map[int][]int{}
	for _, qps := range slices.Repeat([]int{fewQPs, manyQPs}, scaleRuns) {
		took, kib, err := idleQPs(ctx, plugin, qps)
		if err != nil {
			return fmt.Errorf("%d idle QPs: %w", qps, err)
		}
		times[qps], grown[qps] = append(times[qps], took), append(grown[qps], kib)
	}
	row := func(what, unit string, few, many float64) {
		fmt.Printf("  %-22s %8.2f %-3s %8.2f %-3s %7.2f %7d\n", what, few, unit, many, unit, many/few, 12)
	}
	fmt.Printf("\n%-24s %12d %12d %7s %7s\n", "Idle DCA QPs, model", fewQPs, manyQPs, "ratio", "target")
	row("time", "s", median(times[fewQPs]).Seconds(), median(times[manyQPs]).Seconds())
	row("growth of peak memory", "MiB", float64(median(grown[fewQPs]))/1024, float64(median(grown[manyQPs]))/1024)
	return nil
}

// idleQPs has a new plugin process create and connect so many DCA QPs, leave them
// idle for a virtual minute, and destroy them.
func idleQPs(ctx context.Context, plugin string, qps int) (took time.Duration, grownKiB int, err error) {
	process := target.NewModel(plugin, "")
	model := lab.New(ctx, process)
	defer model.Close()
	if _, err := model.Ready(); err != nil {
		return 0, 0, err
	}
	// One context gets a quarter of the table.
	if err := model.Begin(1, &wire.DeviceSettings{TableEntries: 1 << 20}); err != nil {
		return 0, 0, err
	}
	run := func(ops ...*wire.Op) *wire.Result {
		var results []*wire.Result
		if err == nil {
			results, err = model.Execute(lab.Main, wire.StopOnFailure(ops...))
		}
		if err != nil {
			return nil
		}
		last := results[len(results)-1]
		if last.Failed() {
			err = fmt.Errorf("%s failed with %s", ops[len(results)-1].Name(), last.Cause())
		}
		return last
	}
	const context, pd, cq, firstQP, perBatch = 1, 2, 3, 4, 250
	eachQP := func(opsOf func(wire.Handle) []*wire.Op) {
		for first := 0; first < qps; first += perBatch {
			var ops []*wire.Op
			for i := first; i < min(first+perBatch, qps); i++ {
				ops = append(ops, opsOf(wire.Handle(firstQP+i))...)
			}
			run(ops...)
		}
	}
	path := harness.Path{Type: wire.QpType_RC, Address: model.Info().Device.GetAddress(),
		MTU: model.Info().Device.GetMtu()}
	create := &wire.CreateQp{Pd: pd, Type: path.Type, SendCq: cq, RecvCq: cq, Dca: true,
		Cap: &wire.QpCap{MaxSendWr: 256, MaxSendSge: 1}}

	before, began := peakKiB(process.Pid()), time.Now()
	run(wire.On(context, &wire.Open{Dca: &wire.DcaPool{}}), wire.On(pd, &wire.AllocPd{Context: context}),
		wire.On(cq, &wire.CreateCq{Context: context, Entries: 1}))
	eachQP(func(qp wire.Handle) []*wire.Op {
		return append([]*wire.Op{wire.On(qp, create)}, path.Connect(qp, qp)...)
	})
	run(wire.On(0, &wire.Sleep{Ns: int64(time.Minute)}))
	eachQP(func(qp wire.Handle) []*wire.Op { return []*wire.Op{wire.On(qp, &wire.Destroy{})} })
	if err != nil {
		return 0, 0, err
	}
	return time.Since(began), peakKiB(process.Pid()) - before, nil
}

// Command bench measures rdmacheck beside its baselines, in one run.
//
// Usage: bench BIN [PART...], from the root of the checkout, where BIN is the folder of the binaries.
package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"time"
)

var parts = map[string]func(bench){
	"churn":      bench.churn,
	"changed":    bench.changed,
	"cover":      bench.cover,
	"coverage":   bench.coverage,
	"sanitizers": bench.sanitizers,
	"datapath":   bench.dataPath,
	"defects":    bench.defects,
	"edit":       bench.edit,
	"emulated":   bench.emulated,
	"guest":      bench.guest,
	"kernel":     bench.kernel,
	"model":      func(b bench) { b.modelSpeed(); b.modelScale() },
	"page":       bench.page,
	"reset":      bench.reset,
	"stress":     func(b bench) { b.stressMemory(); b.manyQPs() },
	"sweep":      bench.sweep,
	"sweeps":     bench.wholeSweeps,
}

// A bench has the folder of the binaries that are measured, and one to write in.
type bench struct {
	ctx          context.Context
	bin, scratch string
}

func main() {
	log.SetFlags(0)
	all := slices.Sorted(maps.Keys(parts))
	if len(os.Args) < 2 || slices.ContainsFunc(os.Args[2:], func(name string) bool { return parts[name] == nil }) {
		log.Fatal("Usage: bench BIN [PART...], where the parts are ", all)
	}
	chosen := os.Args[2:]
	if len(chosen) == 0 {
		chosen = all
	}
	defer exitOnFailure()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	b := bench{ctx, os.Args[1], must(os.MkdirTemp("", "rdmacheck-bench-"))}
	defer os.RemoveAll(b.scratch)
	for _, name := range chosen {
		parts[name](b)
	}
}

// A failure ends the benchmark, which has no use for an error. It is a panic, so that deferred cleanup still runs.
type failure string

func failf(format string, arguments ...any) { panic(failure(fmt.Sprintf(format, arguments...))) }

func exitOnFailure() {
	switch cause := recover().(type) {
	case nil:
	case failure:
		log.Fatal("bench: ", cause)
	default:
		panic(cause)
	}
}

func check(err error) {
	if err != nil {
		failf("%v", err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func printHeading(title string) {
	fmt.Printf("\n%s\n\n%-32s %10s %10s %7s %7s\n", title, "", "rdmacheck", "baseline", "ratio", "target")
}

func compare(what string, ours, baseline, target float64) {
	fmt.Printf("%-32s %8.3f s %8.3f s %7.2f %7.2g\n", what, ours, baseline, ours/baseline, target)
}

// comparePairs gives the median of the rounds' own ratios, which a machine's changes of speed move the least.
func comparePairs(what, format string, ours, baseline []float64, target string) {
	ratios := make([]float64, len(ours))
	for i := range ours {
		ratios[i] = ours[i] / baseline[i]
	}
	fmt.Printf("%-32s "+format+" "+format+" %7.2f %7s   (rounds: %.2f to %.2f)\n",
		what, median(ours), median(baseline), median(ratios), target, slices.Min(ratios), slices.Max(ratios))
}

// A suiteTime includes the time spent on tests that were then skipped.
type suiteTime struct {
	seconds  float64
	executed int
}

func (s suiteTime) mean() float64 { return s.seconds / float64(s.executed) }

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func secondsOf(work func()) float64 {
	began := time.Now()
	work()
	return time.Since(began).Seconds()
}

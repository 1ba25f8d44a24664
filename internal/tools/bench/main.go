// Command bench measures rdmacheck beside its baselines, in one run.
//
// Usage: bench BIN [PART...], from the root of the checkout, where BIN is the folder of
// the binaries. The parts are churn, defects, emulated, guest, model, page, stress, sweep and edit.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) < 2 {
		log.Fatal("usage: bench BIN [PART...]")
	}
	if err := measure(os.Args[1], os.Args[2:]); err != nil {
		log.Fatal("bench: ", err)
	}
}

func measure(bin string, chosen []string) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	scratch, err := os.MkdirTemp("", "rdmacheck-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	s := subject{bin + "/rdmacheck", bin + "/rdmacheck-plugin-rxe"}
	parts := map[string]func() error{
		"churn": func() error { return measureChurn(ctx, s, scratch) },
		"emulated": func() error {
			return measureEmulated(ctx, s, scratch, subject{s.rdmacheck, bin + "/rdmacheck-plugin-hns"},
				subject{s.rdmacheck, bin + "/rdmacheck-plugin-mlx5"})
		},
		"guest": func() error { return measureGuest(ctx, s, scratch) },
		"model": func() error {
			return errors.Join(measureModelSpeed(ctx, scratch), measureModelScale(ctx, bin+"/rdmacheck-plugin-hns"))
		},
		"defects": func() error { return measureDefects(ctx, s, scratch) },
		"stress": func() error {
			return errors.Join(measureStressMemory(ctx, s, scratch), measureCrowd(ctx, s, scratch))
		},
		"page":  func() error { return measurePage(ctx, s, scratch) },
		"sweep": func() error { return measureSweep(ctx, s, scratch) },
		"edit":  func() error { return measureEdit(ctx, s, scratch) },
	}
	if len(chosen) == 0 {
		chosen = slices.Sorted(maps.Keys(parts))
	}
	for _, name := range chosen {
		if parts[name] == nil {
			return run.Unknown("part", name, slices.Sorted(maps.Keys(parts)))
		} else if err := parts[name](); err != nil {
			return err
		}
	}
	return nil
}

// subject holds the paths of the binaries that are measured.
type subject struct{ rdmacheck, plugin string }

const boots = 5

func measureGuest(ctx context.Context, s subject, scratch string) error {
	log.Print("A whole run, which also warms the cache")
	whole, err := s.wholeRun(ctx, scratch)
	if err != nil {
		return err
	}
	log.Print("rdma-core's Python suite, in the same guest")
	python, err := s.pythonSuite(ctx, scratch)
	if err != nil {
		return err
	}
	log.Printf("%d bare boots and %d starts, in turn", boots, boots)
	bare, err := prepareBareGuest(ctx, s.plugin, image.Stock)
	if err != nil {
		return err
	}
	var bareBoots, firstVerdicts []time.Duration
	for range boots {
		boot, err := bare.boot(ctx)
		if err != nil {
			return err
		}
		first, err := s.firstVerdict(ctx, scratch)
		if err != nil {
			return err
		}
		bareBoots, firstVerdicts = append(bareBoots, boot), append(firstVerdicts, first)
	}

	printHeading(whole.stack)
	compare("mean per executed spec or test", whole.clean.mean(), python.mean(), 1)
	compare("command to first verdict", median(firstVerdicts), median(bareBoots), 1.5)
	fmt.Printf("\nExecuted: %d clean SRQ and pool specs in %.1f s; %d Python tests in %.1f s.\n",
		whole.clean.executed, whole.clean.took.Seconds(), python.executed, python.took.Seconds())
	fmt.Printf("A whole run took %.0f s. The harness peaked at %d MiB, QEMU aside (target: 200).\n",
		whole.took.Seconds(), whole.peakKiB>>10)
	return nil
}

func printHeading(title string) {
	fmt.Printf("\n%s\n\n%-32s %10s %10s %7s %7s\n", title, "", "rdmacheck", "baseline", "ratio", "target")
}

func compare(what string, ours, baseline time.Duration, target float64) {
	fmt.Printf("%-32s %8.3f s %8.3f s %7.2f %7.1f\n", what, ours.Seconds(), baseline.Seconds(),
		ours.Seconds()/baseline.Seconds(), target)
}

// A suiteTime includes the time spent on tests that were then skipped.
type suiteTime struct {
	took     time.Duration
	executed int
}

func (s suiteTime) mean() time.Duration { return s.took / time.Duration(s.executed) }

func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[len(values)/2]
}

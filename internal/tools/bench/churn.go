package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/specs/srq"
)

const (
	aloneRounds, besideRounds = 101, 11
	aloneTime                 = 500 * time.Millisecond
	churnTarget               = 0.9
)

// besideRules have specs that rxe executes.
var besideRules = []string{"SRQ-1", "SRQ-7"}

// idle leaves the guest to the fault.
var idle = harness.Rule{ID: "idle", Specs: func(lab *harness.Lab) {
	ginkgo.It("does nothing", func() { lab.Process().Sleep(aloneTime).Result() })
}}

func measureChurn(ctx context.Context, s subject, scratch string) error {
	log.Print("Flat-out plain churn and a C loop in turn, alone and beside specs")
	vm, err := prepareForChurn(ctx, s, scratch)
	if err != nil {
		return err
	}
	l, manifest := lab.New(ctx, vm), vm.Config.Manifest
	defer l.Close()
	if _, err := l.Ready(); err != nil {
		return err
	}
	stack := l.Info().Stack
	stack.Plugin, stack.Target = manifest.GetName(), "vm"
	list, err := known.Parse("known.yaml", []byte(manifest.GetKnown()))
	if err != nil {
		return err
	}
	ours, err := flatOutChurn()
	if err != nil {
		return err
	}
	bare, err := startBareChurn(ctx, l.Info().Node, manifest.GetProvider())
	if err != nil {
		return err
	}

	c := &contest{
		config: session.Config{Lab: l, Profile: manifest.GetProfile(), Known: list.For(stack.Kernel, stack.RDMACore)},
		ours:   ours,
		baseline: func(*harness.Lab) harness.Disturbance {
			bare.Resume()
			return bare
		},
	}
	rules := slices.DeleteFunc(srq.Suite().Rules, func(rule harness.Rule) bool {
		return !slices.Contains(besideRules, rule.ID)
	})
	c.add(1, idle) // This one starts the churn's process, and has QEMU translate its code.
	alone, beside := c.add(aloneRounds, idle), c.add(besideRounds, rules...)
	if err := c.run(ctx); err != nil {
		return err
	}

	printHeading(stack.Describe())
	compareRounds("QPs a second, alone", "%10.0f", alone, tally.rate, fmt.Sprint(churnTarget))
	compareRounds("QPs a second, beside the specs", "%10.0f", beside, tally.rate, fmt.Sprint(churnTarget))
	compareRounds(fmt.Sprintf("time of those %d specs", beside[0].ours.specs), "%8.3f s", beside,
		func(t tally) float64 {
			return t.took.Seconds()
		}, "")
	fmt.Printf("\nEach figure is the median of its rounds, and so is each ratio: %d alone, and %d beside the specs.\n",
		aloneRounds, besideRounds)
	return nil
}

func prepareForChurn(ctx context.Context, s subject, scratch string) (*target.VM, error) {
	loop, err := compileLoop(ctx, "churn", scratch)
	if err != nil {
		return nil, err
	}
	manifest, err := launch.ReadManifest(ctx, s.plugin)
	if err != nil {
		return nil, err
	}
	agent := filepath.Join(filepath.Dir(s.rdmacheck), "rdmacheck-agent")
	vm, err := target.Prepare(ctx,
		target.Config{Kernel: image.Stock, Agent: agent, Plugin: s.plugin, Manifest: manifest, Progress: os.Stderr})
	if err != nil {
		return nil, err
	}
	if err := vm.AddProgram(ctx, bareChurnPath, loop); err != nil {
		vm.Close()
		return nil, err
	}
	return vm, nil
}

// flatOutChurn is qp-churn:rate=0,mix=plain.
func flatOutChurn() (func(*harness.Lab) harness.Disturbance, error) {
	for _, fault := range faults.All() {
		if fault.Name() == "qp-churn" {
			options := flag.NewFlagSet(fault.Name(), flag.ContinueOnError)
			start := fault.Configure(options)
			return start, errors.Join(options.Set("rate", "0"), options.Set("mix", "plain"))
		}
	}
	return nil, errors.New("there is no fault qp-churn")
}

func compareRounds(what, format string, rounds []*round, figure func(tally) float64, target string) {
	var ours, baseline, ratios []float64
	for _, r := range rounds {
		ours, baseline = append(ours, figure(r.ours)), append(baseline, figure(r.baseline))
		ratios = append(ratios, figure(r.ours)/figure(r.baseline))
	}
	fmt.Printf("%-32s "+format+" "+format+" %7.2f %7s   (rounds: %.2f to %.2f)\n",
		what, median(ours), median(baseline), median(ratios), target, slices.Min(ratios), slices.Max(ratios))
}

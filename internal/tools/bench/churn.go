package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"slices"
	"time"

	"github.com/onsi/ginkgo/v2"

	"github.com/rdmacheck/rdmacheck/faults"
	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/harness/wire"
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
	churnTarget               = "0.9"
)

// besideRules have specs that rxe executes.
var besideRules = []string{"SRQ-1", "SRQ-7"}

// idle leaves the guest to the fault.
var idle = harness.Rule{ID: "idle", Specs: func(lab *harness.Lab) {
	ginkgo.It("does nothing", func() { lab.Process().Sleep(aloneTime).Result() })
}}

func (b bench) stockGuest(plugin string) (*target.VM, *wire.Manifest) {
	manifest := must(launch.ReadManifest(b.ctx, b.plugin(plugin)))
	return must(target.Prepare(b.ctx, target.Config{Kernel: image.Stock, Agent: b.bin + "/rdmacheck-agent",
		Plugin: b.plugin(plugin), Manifest: manifest, Progress: os.Stderr})), manifest
}

func (b bench) churn() {
	log.Print("Flat-out plain churn and a C loop in turn, alone and beside specs")
	vm, manifest := b.stockGuest("rxe")
	l := lab.New(b.ctx, vm)
	defer l.Close()
	check(vm.AddProgram(b.ctx, bareChurnPath, b.compile("churn")))
	must(l.Ready())
	stack := l.Info().Stack
	stack.Plugin, stack.Target = manifest.GetName(), "vm"
	list := must(known.Parse("known.yaml", []byte(manifest.GetKnown()))).For(stack.Kernel, stack.RDMACore)
	bare := startBareChurn(b.ctx, l.Info().Node, manifest.GetProvider())

	p := &pairedRun{
		config: session.Config{Lab: l, Profile: manifest.GetProfile(), Known: list},
		ours:   flatOutChurn(),
		baseline: func(*harness.Lab) harness.Disturbance {
			bare.Resume()
			return bare
		},
	}
	rules := slices.DeleteFunc(srq.Suite().Rules, func(rule harness.Rule) bool {
		return !slices.Contains(besideRules, rule.ID)
	})
	p.add(1, idle) // This one starts the churn's process, and has QEMU translate its code.
	alone, beside := p.add(aloneRounds, idle), p.add(besideRounds, rules...)
	check(p.run(b.ctx))

	printHeading(stack.Describe())
	compareRounds("QPs a second, alone", "%10.0f", alone, totals.rate, churnTarget)
	compareRounds("QPs a second, beside the specs", "%10.0f", beside, totals.rate, churnTarget)
	took := func(t totals) float64 { return t.took }
	compareRounds(fmt.Sprintf("time of those %d specs", beside[0].ours.specs), "%8.3f s", beside, took, "")
	fmt.Printf("\nEach figure is the median of its rounds, and so is each ratio: %d alone, and %d beside the specs.\n",
		aloneRounds, besideRounds)
}

// flatOutChurn is qp-churn:rate=0,mix=plain.
func flatOutChurn() func(*harness.Lab) harness.Disturbance {
	all, options := faults.All(), flag.NewFlagSet("qp-churn", flag.ContinueOnError)
	start := all[slices.IndexFunc(all, func(f harness.Fault) bool { return f.Name() == "qp-churn" })].Configure(options)
	check(options.Parse([]string{"-rate=0", "-mix=plain"}))
	return start
}

func compareRounds(what, format string, rounds []*round, figure func(totals) float64, target string) {
	var ours, baseline []float64
	for _, r := range rounds {
		ours, baseline = append(ours, figure(r.ours)), append(baseline, figure(r.baseline))
	}
	comparePairs(what, format, ours, baseline, target)
}

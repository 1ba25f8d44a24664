package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/tools/scratchtree"
)

// loopVerbs are those that loop/loop.c sweeps.
var loopVerbs = []string{"alloc-pd", "reg-mr/small", "create-cq/small", "create-srq/basic", "create-qp/rc"}

func (b bench) sweep() {
	log.Print("A C loop of fail-nth on the debug kernel, which is built if need be")
	text := output(b.rdmacheck("exec"+onRxe+"--kernel debug --", b.compile("loop")))
	baseline := suiteTime{number(`points in ([\d.]+) s`, text), int(number(`(\d+) points in`, text))}
	if baseline.executed == 0 {
		failf("the C loop failed no point:\n%s", text)
	}

	log.Print("A whole sweep")
	outcome, _ := b.reportOf("sweep" + onRxe)
	var same suiteTime
	var points, trials int
	for _, swept := range outcome.Sweep {
		points, trials = points+swept.Points, trials+swept.Trials
		if slices.Contains(loopVerbs, swept.Verb) {
			same = suiteTime{same.seconds + swept.Seconds, same.executed + swept.Points}
		}
	}
	printHeading(outcome.Describe())
	compare("time for each point", same.mean(), baseline.mean(), 3)
	fmt.Printf("\nOf the same verbs, the sweep injected %d failures in %.1f s, and the C loop %d in %.1f s.\n",
		same.executed, same.seconds, baseline.executed, baseline.seconds)
	fmt.Printf("The whole sweep took %.0f s (target: about 300), for %d points and %d trials.\n",
		outcome.Seconds, points, trials)
}

func (b bench) edit() {
	const edits = 3
	log.Print("The debug kernel and a copy of its tree, which are built if need be")
	must(image.FetchKernel(b.ctx, image.Want{Name: image.Debug}, os.Stderr)).Unlock()
	tree := must(scratchtree.Open(b.ctx))
	bare := b.bareGuest(tree.Dir, "rxe")
	log.Printf("%d edits with make and a bare boot, and %d with rdmacheck, in turn", edits, edits)
	var makes, bareBoots, firstVerdicts []float64
	for i := range edits {
		edit := func(side string) {
			check(tree.Apply(scratchtree.Appending(fmt.Sprintf("MODULE_INFO(%s, \"%d\");\n", side, i))))
		}
		edit("baseline")
		makes = append(makes, b.copyAndMake(tree.Dir, bare.kernel.BuildDir, scratchtree.Edited))
		bareBoots = append(bareBoots, bare.boot(b.ctx))
		edit("ours")
		firstVerdicts = append(firstVerdicts, b.firstVerdict("--kernel", tree.Dir))
	}
	printHeading("An edit of " + scratchtree.Edited)
	compare("edit to first verdict", median(firstVerdicts), median(makes)+median(bareBoots), 1.5)
	fmt.Printf("\nThe baseline is %.1f s of make and %.1f s of boot.\n", median(makes), median(bareBoots))
}

// copyAndMake works in rdmacheck's own copy of a tree, so that both sides make the very same kernel.
func (b bench) copyAndMake(tree, dir, file string) float64 {
	check(os.WriteFile(filepath.Join(dir, file), must(os.ReadFile(filepath.Join(tree, file))), 0o644))
	argv := kbuild.MakeCommand()
	command := b.command(argv[0], argv[1:]...)
	command.Dir, command.Env = dir, kbuild.Environment()
	return secondsOf(func() { output(command) })
}

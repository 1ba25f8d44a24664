package main

import (
	"fmt"
	"log"
	"math"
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

	log.Print("A whole sweep, in one guest")
	outcome, _ := b.reportOf("sweep --jobs 1" + onRxe)
	var same suiteTime
	var points, trials, sameTrials int
	for _, swept := range outcome.Sweep {
		points, trials = points+swept.Points, trials+swept.Trials
		if slices.Contains(loopVerbs, swept.Verb) {
			same = suiteTime{same.seconds + swept.Seconds, same.executed + swept.Points}
			sameTrials += swept.Trials
		}
	}
	printHeading(outcome.Describe())
	compare("time for each point", same.mean(), baseline.mean(), 2)
	compare("time for each trial", same.seconds/float64(sameTrials), baseline.mean(), 2)
	fmt.Printf("\nOf the same verbs, the sweep injected %d failures in %.1f s, and the C loop %d in %.1f s.\n",
		same.executed, same.seconds, baseline.executed, baseline.seconds)
	fmt.Printf("The whole sweep took %.0f s (target: about 300), for %d points and %d trials.\n",
		outcome.Seconds, points, trials)
}

// baselineEnv may name the folder of an earlier release's binaries. Those get a cache in it, for a kernel of their own.
const baselineEnv = "RDMACHECK_BASELINE"

// wholeSweeps has each to itself, with the default of a guest on each core.
func (b bench) wholeSweeps() {
	earlier := bench{b.ctx, os.Getenv(baselineEnv), b.scratch}
	seconds := func(b bench, cache, plugin string) float64 {
		command, _ := b.reporting("sweep --target vm --plugin " + plugin)
		build := b.rdmacheck("exec --kernel debug --plugin "+plugin, "true")
		if cache != "" {
			command.Env = append(os.Environ(), "XDG_CACHE_HOME="+cache)
			build.Env = command.Env
		}
		output(build)
		return secondsOf(func() { output(command) })
	}
	printHeading("Whole sweeps, against those of the binaries in " + baselineEnv)
	for _, plugin := range drivers[:2] {
		ours, baseline := seconds(b, "", plugin), math.NaN()
		if earlier.bin != "" {
			baseline = seconds(earlier, must(filepath.Abs(earlier.bin+"/cache")), plugin)
		}
		compare(plugin, ours, baseline, 1./3)
	}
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

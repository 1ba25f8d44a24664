package main

import (
	"log"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/tools/scratchtree"
)

// inPairs times two commands from start to exit. They take turns at going first.
func (b bench) inPairs(what, ours, baseline, target string) {
	const rounds = 3
	var seconds [2][]float64
	for round := range rounds {
		for turn := range 2 {
			side := (round + turn) % 2
			command, _ := b.reporting([]string{ours, baseline}[side])
			seconds[side] = append(seconds[side], secondsOf(func() { output(command) }))
		}
	}
	comparePairs(what, "%8.1f s", seconds[0], seconds[1], target)
}

const (
	someSpecs = "run --target vm --suite srq --fault none --plugin "
	someVerbs = "sweep --target vm --verb create-cq,create-srq --plugin "
)

func (b bench) cover() {
	log.Print("The debug kernel and its covered modules, which are built if need be")
	for _, plugin := range drivers {
		output(b.rdmacheck("exec --kernel debug --cover --out "+b.scratch+"/built --plugin "+plugin, "true"))
	}
	printHeading("With --cover, against the same command without")
	for _, plugin := range drivers {
		specs := someSpecs + plugin + " --kernel debug"
		b.inPairs("the srq specs on "+plugin, specs+" --cover", specs, "1.3")
	}
	b.inPairs("a sweep of two verbs on rxe", someVerbs+"rxe --cover", someVerbs+"rxe", "1.3")
}

// newInDebugKernel are the options that coverage, source lines and the newer sanitizers take.
var newInDebugKernel = regexp.MustCompile(`(?m)^CONFIG_(UBSAN|DEBUG_OBJECTS|DMA_API_DEBUG|DEBUG_INFO|GCOV|DEVMEM).*\n`)

func (b bench) sanitizers() {
	printHeading("A stock kernel with KFENCE and slab poisoning, against the same without")
	b.inPairs("the srq specs on rxe", someSpecs+"rxe",
		someSpecs+"rxe --append slub_debug=- --append kfence.sample_interval=0", "")

	log.Print("Two builds from nothing: the debug kernel, and one without gcov, source lines and the newer sanitizers")
	kernel := must(image.FetchKernel(b.ctx, image.Want{Name: image.Debug}, os.Stderr))
	kernel.Unlock()
	config := must(os.ReadFile(kernel.BuildDir + "/../debug.config"))
	ours, baseline := b.coldBuild("ours", config), b.coldBuild("baseline", newInDebugKernel.ReplaceAll(config, nil))
	printHeading("The debug kernel, against that")
	compare("a build from nothing", ours, baseline, 1.3)
	// As a debug kernel of ours is booted.
	const like = " --memory 768M --append highres=off --append slub_debug=- --kernel "
	for _, plugin := range drivers[1:] {
		b.inPairs("the srq specs on "+plugin, someSpecs+plugin+" --kernel debug",
			someSpecs+plugin+like+b.scratch+"/baseline", "")
	}
}

// coldBuild gives the seconds that it takes, and leaves a kernel in the scratch folder.
func (b bench) coldBuild(name string, config []byte) float64 {
	root := filepath.Join(b.scratch, name)
	output(b.command("git", "clone", "--quiet", must(scratchtree.Open(b.ctx)).Dir, root+"/linux"))
	check(os.WriteFile(root+"/config", config, 0o644))
	output(b.command("cp", append(must(filepath.Glob(filepath.Dir(must(scratchtree.DebugSource()))+"/*.h")), root)...))
	defer func() { check(os.RemoveAll(root + "/linux")) }()
	return secondsOf(func() {
		for _, argv := range [][]string{
			kbuild.MakeCommand("tinyconfig"), {"sh", "scripts/kconfig/merge_config.sh", "-m", ".config", "../config"},
			kbuild.MakeCommand("olddefconfig"), kbuild.MakeCommand("bzImage", "modules"),
			kbuild.MakeCommand("modules_install", "INSTALL_MOD_PATH="+root, "INSTALL_MOD_STRIP=1"),
			{"sh", "-c", "cp arch/x86/boot/bzImage ../lib/modules/$(cat include/config/kernel.release)/vmlinuz"},
		} {
			command := b.command(argv[0], argv[1:]...)
			command.Dir, command.Env = root+"/linux", kbuild.Environment()
			output(command)
		}
	})
}

// changed times a patch of three lines to each driver, until the first verdict of a spec that reaches it.
func (b bench) changed() {
	const edits = 3
	log.Print("The debug kernel and a copy of its tree, which are built if need be")
	must(image.FetchKernel(b.ctx, image.Want{Name: image.Debug}, os.Stderr)).Unlock()
	tree := must(scratchtree.Open(b.ctx))
	printHeading("From a patch to its first relevant verdict, against make and a bare boot")
	for _, plugin := range drivers {
		patch := func(number int) scratchtree.Edit {
			edit := scratchtree.ThreeLines(plugin, number)
			check(tree.Restore(b.ctx))
			check(tree.Apply(edit))
			return edit
		}
		patch(0)
		run := "run --target vm --fault none --changed HEAD --plugin " + plugin + " --kernel " + tree.Dir
		earlier, _ := b.reportOf(run + " --suite srq")
		relevant := `^\[.*\] \w+ .*: (` +
			strings.Join(lists.Map(earlier.Coverage.Patch.Changes[0].By, regexp.QuoteMeta), "|") + `) \[`
		var ours, baseline []float64
		for i := range edits {
			// This brings the build up to date, which a run with --changed has left alone.
			bare := b.bareGuest(tree.Dir, plugin)
			edit := patch(1 + i)
			made := b.copyAndMake(tree.Dir, bare.kernel.BuildDir, edit.File)
			command, _ := b.reporting(run)
			ours, baseline = append(ours, secondsToLine(command, relevant)), append(baseline, made+bare.boot(b.ctx))
		}
		comparePairs(plugin, "%8.1f s", ours, baseline, "1.5")
	}
}

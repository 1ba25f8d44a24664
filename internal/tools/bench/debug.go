package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/tools/scratchtree"
)

// loopVerbs are those that loop/loop.c sweeps.
var loopVerbs = []string{"alloc-pd", "reg-mr/small", "create-cq/small", "create-srq/basic", "create-qp/rc"}

func measureSweep(ctx context.Context, s subject, scratch string) error {
	log.Print("A C loop of fail-nth on the debug kernel, which is built if need be")
	loop, err := compileLoop(ctx, "loop", scratch)
	if err != nil {
		return err
	}
	output, err := s.command(ctx, "exec", "--kernel", image.Debug, "--", loop).CombinedOutput()
	baseline := suiteTime{seconds(number(`points in ([\d.]+) s`, output)), int(number(`(\d+) points in`, output))}
	if err != nil || baseline.executed == 0 {
		return errors.Join(fmt.Errorf("the C loop did not finish:\n%s", output), err)
	}

	log.Print("A whole sweep")
	if output, err := s.command(ctx, "sweep", "--seed", "1", "--out", scratch).CombinedOutput(); err != nil {
		return fmt.Errorf("the sweep did not pass: %w\n%s", err, output)
	}
	outcome, err := readReport(filepath.Join(scratch, "report.json"))
	if err != nil {
		return err
	}
	var same suiteTime
	var points, trials int
	for _, swept := range outcome.Sweep {
		if points, trials = points+swept.Points, trials+swept.Trials; slices.Contains(loopVerbs, swept.Verb) {
			same = suiteTime{same.took + seconds(swept.Seconds), same.executed + swept.Points}
		}
	}
	printHeading(outcome.Describe())
	compare("time for each point", same.mean(), baseline.mean(), 3)
	fmt.Printf("\nOf the same verbs, the sweep struck %d points in %.1f s, and the C loop %d in %.1f s.\n",
		same.executed, same.took.Seconds(), baseline.executed, baseline.took.Seconds())
	fmt.Printf("The whole sweep took %.0f s (target: about 300), for %d points and %d trials.\n",
		outcome.Seconds, points, trials)
	return nil
}

const edits = 3

func measureEdit(ctx context.Context, s subject, scratch string) error {
	log.Print("The debug kernel and a copy of its tree, which are built if need be")
	debug, err := image.FetchKernel(ctx, image.Debug, os.Stderr)
	if err != nil {
		return err
	}
	debug.Unlock()
	tree, err := scratchtree.Open(ctx)
	if err != nil {
		return err
	}
	bare, err := prepareBareGuest(ctx, s.plugin, tree.Dir)
	if err != nil {
		return err
	}
	log.Printf("%d edits with make and a bare boot, and %d with rdmacheck, in turn", edits, edits)
	var makes, bareBoots, firstVerdicts []time.Duration
	for i := range edits {
		made, err := editAndMake(ctx, bare.kernel.BuildDir)
		if err != nil {
			return err
		}
		boot, err := bare.boot(ctx)
		if err := errors.Join(err, tree.Append(fmt.Sprintf("MODULE_INFO(edit, \"%d\");\n", i))); err != nil {
			return err
		}
		first, err := s.firstVerdict(ctx, scratch, "--kernel", tree.Dir)
		if err != nil {
			return err
		}
		makes, bareBoots, firstVerdicts = append(makes, made), append(bareBoots, boot), append(firstVerdicts, first)
	}
	printHeading("An edit of " + scratchtree.Edited)
	compare("edit to first verdict", median(firstVerdicts), median(makes)+median(bareBoots), 1.5)
	fmt.Printf("\nThe baseline is %.1f s of make and %.1f s of boot.\n", median(makes).Seconds(),
		median(bareBoots).Seconds())
	return nil
}

// editAndMake works in rdmacheck's own copy, so that both sides make the very same kernel.
// The next edit of the tree overwrites this one.
func editAndMake(ctx context.Context, dir string) (time.Duration, error) {
	path := filepath.Join(dir, scratchtree.Edited)
	text, err := os.ReadFile(path)
	if err := errors.Join(err,
		os.WriteFile(path, append(text, "MODULE_INFO(baseline, \"\");\n"...), 0o644)); err != nil {
		return 0, err
	}
	argv := kbuild.MakeCommand()
	command := exec.CommandContext(ctx, argv[0], argv[1:]...)
	command.Dir, command.Env = dir, kbuild.Environment()
	began := time.Now()
	if output, err := command.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("make: %w\n%s", err, output)
	}
	return time.Since(began), nil
}

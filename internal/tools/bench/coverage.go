package main

import (
	"fmt"
	"log"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// drivers are in the order of how long they take.
var drivers = []string{"mlx5", "hns", "rxe"}

// coverageDir keeps the reports, whose pages have the source.
const coverageDir = "out/coverage"

// otherVariants have code that the default device never runs.
var otherVariants = map[string]string{"mlx5": "infiniband", "hns": "hip08", "rxe": "none"}

// coverage is no race against the clock, so it runs a guest on each core.
func (b bench) coverage() {
	var guests errgroup.Group
	guests.SetLimit(runtime.NumCPU())
	for _, plugin := range drivers {
		for _, c := range [][]string{
			{"sweep", "sweep --seed 1 --jobs 1"},
			{"programs", "sweep --seed 1 --jobs 1 --workload admin,rdmacm,pyverbs,perftest"},
			{"probe", "sweep --seed 1 --jobs 1 --verb probe,remove"},
			{"specs", "run --seed 1 --fault none"},
			{"kernel", "run --seed 1 --fault none --stack kernel --device-variant " + dataPaths[plugin].variant},
			{"variant", "run --seed 1 --fault none --rule CTX-12,RESET-1,SRQ-8 --device-variant " +
				otherVariants[plugin]},
			{"stress", "stress --seed 1 --episodes 14 --duration 1h"},
			{"python", "exec", "--", "/usr/bin/python3", b.pythonTests()},
		} {
			guests.Go(func() error {
				name := plugin + "-" + c[0]
				// A test that fails has run its lines too, and a command that broke leaves no coverage.
				text, err := b.rdmacheck(c[1]+" --target vm --kernel debug --cover --plugin "+plugin+" --out "+
					filepath.Join(coverageDir, name), c[2:]...).CombinedOutput()
				if ran := number(`Ran (\d+) tests`, text); ran > 0 {
					name += fmt.Sprintf(", %.0f tests of which %.0f skipped", ran, number(`skipped=(\d+)`, text))
				}
				log.Printf("%s: ended with %v", name, err)
				return nil
			})
		}
	}
	check(guests.Wait())
	var all coverage.Files
	for _, plugin := range drivers {
		all = all.Add(printCoverage(plugin))
	}
	table := report.Table{{"all commands on all drivers", "lines", "reached", "target"}}
	for _, module := range all.Modules() {
		if module.Name == "ib_core" || module.Name == "ib_uverbs" {
			table = append(table, []string{module.Name, fmt.Sprint(module.Lines.All), module.Lines.Percent(), "50"})
		}
	}
	fmt.Printf("\n%s\n", table)
}

// printCoverage returns what all of our commands have reached.
func printCoverage(plugin string) coverage.Files {
	load := func(commands ...string) (sum *report.Coverage) {
		for _, command := range commands {
			r := must(report.Load(filepath.Join(coverageDir, plugin+"-"+command)))[0]
			if r.Coverage == nil {
				failf("%s of %s has no coverage: %q", command, plugin, r.Errors)
			}
			sum = sum.Add(r.Coverage)
		}
		return sum
	}
	ours, python := load("specs", "stress", "sweep", "programs", "probe", "kernel", "variant"), load("python")
	columns := []*report.Coverage{load("specs"), ours, python}
	table := report.Table{{plugin, "lines", "specs", "all commands", "Python",
		"error-path lines", "specs", "all commands", "Python"}}
	for i, module := range ours.Modules {
		lines := []string{module.Name, fmt.Sprint(module.Lines.All)}
		errorPaths := []string{fmt.Sprint(module.ErrorPaths.All)}
		for _, column := range columns {
			lines = append(lines, column.Modules[i].Lines.Percent())
			errorPaths = append(errorPaths, column.Modules[i].ErrorPaths.Percent())
		}
		table = append(table, append(lines, errorPaths...))
	}
	fmt.Printf("\n%s\n\n%s\n", table, largestGaps(ours.Files, python.Files))
	return ours.Files
}

var inDriver = regexp.MustCompile(`^drivers/infiniband/[hs]w/`)

// largestGaps has the files of the RDMA driver and of ib_uverbs of which we reach the least.
func largestGaps(ours, python coverage.Files) report.Table {
	type gap struct {
		path         string
		ours, python coverage.Figures
	}
	missed := func(f coverage.Figures) int { return f.Lines.All - f.Lines.Reached }
	var gaps []gap
	for i, file := range ours {
		if inDriver.MatchString(file.Path) || file.Module == "ib_uverbs" {
			g := gap{path: file.Path}
			g.ours.Include(file)
			g.python.Include(python[i])
			gaps = append(gaps, g)
		}
	}
	slices.SortFunc(gaps, func(a, b gap) int { return missed(b.ours) - missed(a.ours) })
	table := report.Table{{"file", "lines that we miss", "that Python misses"}}
	for _, g := range gaps[:10] {
		table = append(table, []string{g.path, fmt.Sprint(missed(g.ours)), fmt.Sprint(missed(g.python))})
	}
	return table
}

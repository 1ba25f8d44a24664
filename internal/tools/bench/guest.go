package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/tools/borrowed"
)

const onRxe = " --plugin rxe --target vm "

func (b bench) guest() {
	const boots = 5
	log.Print("The clean pass, which also warms the cache")
	whole, spent := b.reportOf("run --fault none" + onRxe)
	var clean suiteTime
	for _, result := range whole.Results {
		clean.seconds += result.Seconds
		if result.Verdict.Judged() {
			clean.executed++
		}
	}
	log.Print("rdma-core's Python suite, in the same guest")
	python := b.pythonSuite()
	log.Printf("%d bare boots and %d starts, in turn", boots, boots)
	bare := b.bareGuest(image.Stock, "rxe")
	var bareBoots, firstVerdicts []float64
	for range boots {
		bareBoots, firstVerdicts = append(bareBoots, bare.boot(b.ctx)), append(firstVerdicts, b.firstVerdict())
	}

	printHeading(whole.Describe())
	compare("mean per executed spec or test", clean.mean(), python.mean(), 0.3)
	compare("command to first verdict", median(firstVerdicts), median(bareBoots), 1.5)
	fmt.Printf("\nExecuted: %d clean specs in %.1f s; %d Python tests in %.1f s.\n",
		clean.executed, clean.seconds, python.executed, python.seconds)
	fmt.Printf("The pass took %.0f s. The harness peaked at %.0f MiB, QEMU aside (target: 200).\n",
		whole.Seconds, spent.peakMiB)
}

func (b bench) firstVerdict(flags ...string) float64 {
	command, _ := b.reporting("run"+onRxe, flags...)
	return secondsToLine(command, `^\[ *1/\d+\] pass`)
}

// pythonTests gives the program that runs rdma-core's suite.
func (b bench) pythonTests() string {
	// Debian ships the suite as documentation, with its larger files compressed.
	dir := filepath.Join(must(os.MkdirTemp(b.scratch, "")), "tests")
	check(os.CopyFS(dir, os.DirFS("/usr/share/doc/rdma-core/tests")))
	output(b.command("gunzip", "--recursive", dir))
	return dir + "/run_tests.py"
}

func (b bench) pythonSuite() suiteTime {
	// One of its tests fails now and then, which does not change its time.
	text, _ := b.rdmacheck("exec"+onRxe+"-- /usr/bin/python3", b.pythonTests()).CombinedOutput()
	executed := number(`Ran (\d+) tests`, text) - number(`skipped=(\d+)`, text)
	if executed == 0 {
		failf("the Python suite executed no test:\n%s", text)
	}
	return suiteTime{number(`Ran \d+ tests in ([\d.]+)s`, text), int(executed)}
}

// emulated uses sid's QEMU, so that each transport can be measured on any machine.
func (b bench) emulated() {
	path := os.Getenv("PATH")
	defer func() { check(os.Setenv("PATH", path)) }()
	check(os.Setenv("PATH", filepath.Dir(must(borrowed.NewestQEMU(b.ctx)))+":"+path))
	b.againstRxe("--transport vfio-user", 7, "1.3")
	b.againstRxe("--transport proxy --accel tcg,thread=single", 3, "2.0")
}

// againstRxe compares, for each emulated device, the clean SRQ specs that it and rxe both execute.
func (b bench) againstRxe(flags string, rounds int, target string) {
	log.Printf("The clean SRQ specs with %s, %d times on each driver, in turn", flags, rounds)
	devices := []struct {
		plugin, stack  string
		shared         int
		ours, baseline []float64
	}{{plugin: "hns"}, {plugin: "mlx5"}}
	for range rounds {
		rxe, _ := b.cleanSRQSpecs("rxe", flags)
		for i := range devices {
			d := &devices[i]
			own, stack := b.cleanSRQSpecs(d.plugin, flags)
			d.stack, d.shared = stack, 0
			var ours, baseline float64
			for title, seconds := range own {
				if other, both := rxe[title]; both {
					ours, baseline, d.shared = ours+seconds, baseline+other, d.shared+1
				}
			}
			d.ours, d.baseline = append(d.ours, ours), append(d.baseline, baseline)
		}
	}
	for _, d := range devices {
		printHeading(d.stack)
		comparePairs(fmt.Sprintf("%d clean SRQ specs, against rxe", d.shared), "%8.3f s", d.ours, d.baseline, target)
	}
}

// cleanSRQSpecs gives the time of each spec that was executed, by its title.
func (b bench) cleanSRQSpecs(plugin, flags string) (seconds map[string]float64, stack string) {
	outcome, _ := b.reportOf("run --target vm --suite srq --fault none --plugin " + plugin + " " + flags)
	seconds = map[string]float64{}
	for _, result := range outcome.Results {
		if result.Verdict.Judged() {
			seconds[result.Title()] = result.Seconds
		}
	}
	return seconds, outcome.Describe()
}

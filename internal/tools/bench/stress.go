package main

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// defects has stress search for each defect of the models, and shrinks what it finds.
func (b bench) defects() {
	const limit = 10 // Seconds.
	var defects []struct{ Name string }
	check(json.Unmarshal(output(b.rdmacheck("list defects --json")), &defects))
	log.Print("The same search with no defect, which must find nothing")
	output(b.rdmacheck(fmt.Sprintf("stress --duration %ds --seed 1 --out=", 3*limit)))
	var sizes []int
	for _, defect := range defects {
		search, out := b.reporting(fmt.Sprintf("stress --duration %ds --fail-fast --defect %s", limit, defect.Name))
		seconds := secondsOf(func() { _ = search.Run() }) // Its report says how it went.
		findings := must(report.Load(out))[0].Findings
		if len(findings) == 0 || seconds > limit {
			fmt.Printf("%-36s not found\n", defect.Name)
			continue
		}
		shrink := b.rdmacheck("replay --repeat 1 --shrink --shrink-time 1m", filepath.Join(out, findings[0].Replay))
		text, _ := shrink.CombinedOutput()
		if shrink.ProcessState.ExitCode() != report.ExitFailed {
			failf("the replay of %s does not show its finding:\n%s", defect.Name, text)
		}
		size := len(must(replayfile.Load(filepath.Join(out, "replay-1.min.json"))).GetSteps())
		sizes = append(sizes, size)
		fmt.Printf("%-36s %4.1f s %5d ops  %s\n", defect.Name, seconds, size, findings[0].Title)
	}
	fmt.Printf("\nFound %d of %d defects within %ds each: %.0f%% (target: 80%%).\n", len(sizes), len(defects), limit,
		100*float64(len(sizes))/float64(len(defects)))
	if len(sizes) > 0 {
		fmt.Printf("Their replays shrink to a median of %d ops (target: 15), and at most %d.\n", median(sizes),
			slices.Max(sizes))
	}
}

// stressMemory takes the model, which gets through the most episodes in its time.
func (b bench) stressMemory() {
	const short, long, resetPeak = "20s", "200s", "5"
	// A child's Maxrss starts at our own peak, which an earlier part may have raised far above it.
	debug.FreeOSMemory()
	check(os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0))
	own, largest := map[string]float64{}, map[string]float64{}
	for _, duration := range []string{short, long} {
		log.Print("Stress on the model for ", duration)
		command, _ := b.reporting("stress --plugin rxe --duration " + duration)
		own[duration] = costOf(command).peakMiB
		largest[duration] = float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss) / 1024
	}
	row := func(what string, mib map[string]float64) {
		fmt.Printf("%-36s %6.1f MiB %6.1f MiB %7.2f %7.1f\n", what, mib[long], mib[short], mib[long]/mib[short], 1.2)
	}
	fmt.Printf("\n%-36s %10s %10s %7s %7s\n", "Stress on the model", long, short, "ratio", "target")
	row("peak memory of the harness", own)
	row("of it or the plugin, if that is more", largest)
}

// manyQPs takes off what 100 QPs cost, which is mostly the boot and the moves that follow in any crowd episode.
func (b bench) manyQPs() {
	var cpu, memory, times [3]float64
	for i, qps := range []int{100, 1_000, 10_000} {
		log.Printf("A crowd episode of %d QPs on rxe", qps)
		outcome, spent := b.reportOf(fmt.Sprint("stress", onRxe,
			"--phase crowd --episodes 1 --duration 1h --qps ", qps))
		if live := outcome.Stress[0].MostLiveQPs; live < qps {
			failf("only %d of %d QPs were live at once", live, qps)
		}
		cpu[i], memory[i], times[i] = spent.cpuSeconds, spent.peakMiB, outcome.Stress[0].Seconds
	}
	row := func(what string, of [3]float64) {
		// Net of the first, the two have 900 and 9,900 QPs more, so 11 is linear.
		net := (of[2] - of[0]) / (of[1] - of[0])
		fmt.Printf("%-38s %8.2f %8.2f %8.2f %7.1f %7.1f %7d\n", what, of[0], of[1], of[2], of[2]/of[1], net, 12)
	}
	fmt.Printf("\n%-38s      100    1,000   10,000   ratio     net  target\n", "Live QPs on rxe")
	row("CPU time of the harness, s", cpu)
	row("peak memory of the harness, MiB", memory)
	row("the episode, with the driver's part, s", times)
}

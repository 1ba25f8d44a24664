package main

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

const huntTime = 10 * time.Second

// measureDefects has stress hunt each defect of the models, and shrinks what it finds.
func measureDefects(ctx context.Context, s subject, scratch string) error {
	listing, err := exec.CommandContext(ctx, s.rdmacheck, "list", "defects", "--json").Output()
	var defects []struct{ Name string }
	if err == nil {
		err = json.Unmarshal(listing, &defects)
	}
	if err != nil {
		return err
	}
	log.Print("The same hunt with no defect, which must find nothing")
	if _, err := costOf(exec.CommandContext(ctx, s.rdmacheck, "stress", "--duration", (3 * huntTime).String(), "--seed",
		"1", "--out", "")); err != nil {
		return err
	}
	var sizes []int
	for _, defect := range defects {
		out := filepath.Join(scratch, defect.Name)
		hunt := exec.CommandContext(ctx, s.rdmacheck, "stress", "--defect", defect.Name, "--duration",
			huntTime.String(), "--fail-fast", "--seed", "1", "--out", out)
		began := time.Now()
		_ = hunt.Run() // Its report says how it went.
		took := time.Since(began)
		outcome, err := readReport(filepath.Join(out, "report.json"))
		if err != nil {
			return err
		}
		if len(outcome.Findings) == 0 || took > huntTime {
			fmt.Printf("%-36s not found\n", defect.Name)
			continue
		}
		shrink := exec.CommandContext(ctx, s.rdmacheck, "replay", filepath.Join(out, outcome.Findings[0].Replay),
			"--repeat", "1", "--shrink", "--shrink-time", "1m")
		if output, _ := shrink.CombinedOutput(); shrink.ProcessState.ExitCode() != report.ExitFailed {
			return fmt.Errorf("the replay of %s does not show its finding:\n%s", defect.Name, output)
		}
		shrunk, err := replayfile.Load(filepath.Join(out, "replay-1.min.json"))
		if err != nil {
			return err
		}
		sizes = append(sizes, len(shrunk.GetSteps()))
		fmt.Printf("%-36s %4.1f s %5d ops  %s\n", defect.Name, took.Seconds(), len(shrunk.GetSteps()),
			outcome.Findings[0].Title)
	}
	fmt.Printf("\nFound %d of %d defects within %s each: %.0f%% (target: 80%%).\n", len(sizes), len(defects), huntTime,
		100*float64(len(sizes))/float64(len(defects)))
	if len(sizes) > 0 {
		fmt.Printf("Their replays shrink to a median of %d ops (target: 15), and at most %d.\n", median(sizes),
			slices.Max(sizes))
	}
	return nil
}

// measureStressMemory takes the model, which gets through the most episodes in its time.
func measureStressMemory(ctx context.Context, s subject, scratch string) error {
	const short = 20 * time.Second
	// A child's Maxrss starts at our own peak, which an earlier part may have raised far above it.
	debug.FreeOSMemory()
	const resetPeak = "5"
	if err := os.WriteFile("/proc/self/clear_refs", []byte(resetPeak), 0); err != nil {
		return err
	}
	var own, largest [2]float64
	for i, duration := range []time.Duration{short, 10 * short} {
		log.Print("Stress on the model for ", duration)
		command := exec.CommandContext(ctx, s.rdmacheck, "stress", "--plugin", s.plugin, "--duration",
			duration.String(), "--seed", "1", "--out", scratch)
		spent, err := costOf(command)
		if err != nil {
			return err
		}
		own[i], largest[i] = float64(spent.peakKiB)/1024,
			float64(command.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)/1024
	}
	fmt.Printf("\n%-36s %10s %10s %7s %7s\n", "Stress on the model", 10*short, short, "ratio", "target")
	fmt.Printf("%-36s %6.1f MiB %6.1f MiB %7.2f %7.1f\n", "peak memory of the harness", own[1], own[0],
		own[1]/own[0], 1.2)
	fmt.Printf("%-36s %6.1f MiB %6.1f MiB %7.2f %7.1f\n\n", "of it or the plugin, if that is more", largest[1],
		largest[0], largest[1]/largest[0], 1.2)
	return nil
}

// measureCrowd takes off what a crowd of 100 costs, which is mostly the boot and the moves that follow any crowd.
func measureCrowd(ctx context.Context, s subject, scratch string) error {
	var costs [3]cost
	var times [3]float64
	for i, qps := range []int{100, 1_000, 10_000} {
		log.Printf("A crowd of %d QPs on rxe", qps)
		spent, err := costOf(s.command(ctx, "stress", "--phase", "crowd", "--episodes", "1", "--qps", fmt.Sprint(qps),
			"--duration", "1h", "--seed", "1", "--out", scratch))
		if err != nil {
			return err
		}
		outcome, err := readReport(filepath.Join(scratch, "report.json"))
		if err != nil {
			return err
		}
		if live := outcome.Stress[0].MostLiveQPs; live < qps {
			return fmt.Errorf("only %d of %d QPs were live at once", live, qps)
		}
		costs[i], times[i] = spent, outcome.Stress[0].Seconds
	}
	fmt.Printf("\n%-36s %8s %8s %8s %7s %7s %7s\n", "Live QPs on rxe", "100", "1,000", "10,000", "ratio",
		"net", "target")
	row := func(what string, of func(int) float64) {
		// Net of the first, the two have 900 and 9,900 QPs more, so 11 is linear.
		fmt.Printf("%-36s %8.2f %8.2f %8.2f %7.1f %7.1f %7d\n", what, of(0), of(1), of(2), of(2)/of(1),
			(of(2)-of(0))/(of(1)-of(0)), 12)
	}
	row("CPU time of the harness, s", func(i int) float64 { return costs[i].cpu.Seconds() })
	row("peak memory of the harness, MiB", func(i int) float64 { return float64(costs[i].peakKiB) / 1024 })
	row("the episode, with the driver's part, s", func(i int) float64 { return times[i] })
	return nil
}

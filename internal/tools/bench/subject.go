package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func (s subject) command(ctx context.Context, name string, arguments ...string) *exec.Cmd {
	return exec.CommandContext(ctx, s.rdmacheck,
		append([]string{name, "--plugin", s.plugin, "--target", "vm"}, arguments...)...)
}

type wholeRun struct {
	stack   string
	took    time.Duration
	clean   suiteTime
	peakKiB int
}

// A cost is that of a command's own process. What wait reports would include QEMU.
type cost struct {
	peakKiB int
	cpu     time.Duration
}

// costOf runs a command that has to pass, and reads its figures as it runs.
func costOf(command *exec.Cmd) (c cost, err error) {
	var output strings.Builder
	command.Stdout, command.Stderr = &output, &output
	if err := command.Start(); err != nil {
		return c, err
	}
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case err = <-ended:
			if err != nil {
				err = fmt.Errorf("the run did not pass: %w\n%s", err, &output)
			}
			return c, err
		case <-tick:
			c = cost{max(c.peakKiB, peakKiB(command.Process.Pid)), max(c.cpu, cpuTime(command.Process.Pid))}
		}
	}
}

// cpuTime is 0 for a process that has ended.
func cpuTime(pid int) time.Duration {
	const tick = 10 * time.Millisecond
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	return time.Duration(number(`\) (?:\S+ ){11}(\d+)`, stat)+number(`\) (?:\S+ ){12}(\d+)`, stat)) * tick
}

func (s subject) wholeRun(ctx context.Context, out string) (whole wholeRun, err error) {
	spent, err := costOf(s.command(ctx, "run", "--seed", "1", "--out", out))
	if whole.peakKiB = spent.peakKiB; err != nil {
		return whole, err
	}
	outcome, err := readReport(filepath.Join(out, "report.json"))
	whole.stack, whole.took = outcome.Describe(), seconds(outcome.Seconds)
	for _, result := range outcome.Results {
		if result.Fault == run.NoFault && strings.HasPrefix(result.Suite, "srq") {
			whole.clean.took += seconds(result.Seconds)
			if result.Verdict.Judged() {
				whole.clean.executed++
			}
		}
	}
	return whole, err
}

func readReport(path string) (outcome report.Report, err error) {
	data, err := os.ReadFile(path)
	if err == nil {
		err = json.Unmarshal(data, &outcome)
	}
	return outcome, err
}

// peakKiB is 0 for a process that has ended.
func peakKiB(pid int) int {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	return int(number(`VmHWM:\s*(\d+)`, status))
}

func (s subject) firstVerdict(ctx context.Context, out string, flags ...string) (time.Duration, error) {
	return timeToLine(s.command(ctx, "run", append(flags, "--seed", "1", "--out", out)...),
		regexp.MustCompile(`^\[ *1/\d+\] pass`))
}

// timeToLine starts a command, and interrupts it once it has printed the line.
func timeToLine(command *exec.Cmd, line *regexp.Regexp) (time.Duration, error) {
	stdout, err := command.StdoutPipe()
	if err != nil {
		return 0, err
	}
	began := time.Now()
	if err := command.Start(); err != nil {
		return 0, err
	}
	defer func() { _ = command.Wait() }() // It was interrupted, so its status says nothing.
	var output strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); output.WriteString(lines.Text() + "\n") {
		if line.Match(lines.Bytes()) {
			return time.Since(began), command.Process.Signal(os.Interrupt)
		}
	}
	return 0, fmt.Errorf("%s never printed %q:\n%s", command.Path, line, &output)
}

// Debian ships the suite as documentation, with its larger files compressed.
const pythonSuiteDir = "/usr/share/doc/rdma-core/tests"

func (s subject) pythonSuite(ctx context.Context, scratch string) (suiteTime, error) {
	dir := filepath.Join(scratch, "tests")
	if err := os.CopyFS(dir, os.DirFS(pythonSuiteDir)); err != nil {
		return suiteTime{}, err
	}
	if err := exec.CommandContext(ctx, "gunzip", "--recursive", dir).Run(); err != nil {
		return suiteTime{}, fmt.Errorf("gunzip: %w", err)
	}
	// One of its tests fails now and then, which does not change its time.
	output, err := s.command(ctx, "exec", "--", "/usr/bin/python3", filepath.Join(dir, "run_tests.py")).CombinedOutput()
	timed := suiteTime{
		took:     seconds(number(`Ran \d+ tests in ([\d.]+)s`, output)),
		executed: int(number(`Ran (\d+) tests`, output) - number(`skipped=(\d+)`, output)),
	}
	if timed.executed == 0 {
		return timed, errors.Join(fmt.Errorf("the Python suite executed no test:\n%s", output), err)
	}
	return timed, nil
}

// number returns what the pattern's group matches, or 0.
func number(pattern string, text []byte) (n float64) {
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		n, _ = strconv.ParseFloat(string(match[1]), 64)
	}
	return n
}

func seconds(s float64) time.Duration { return time.Duration(s * float64(time.Second)) }

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

func (b bench) plugin(name string) string { return b.bin + "/rdmacheck-plugin-" + name }

func (b bench) command(program string, arguments ...string) *exec.Cmd {
	return exec.CommandContext(b.ctx, program, arguments...)
}

// rdmacheck takes words, which it splits, and then arguments that may have spaces.
func (b bench) rdmacheck(words string, arguments ...string) *exec.Cmd {
	return b.command(b.bin+"/rdmacheck", slices.Concat(strings.Fields(words), arguments)...)
}

// reporting is a command with a fixed seed and a new --out, which it returns too.
func (b bench) reporting(words string, arguments ...string) (command *exec.Cmd, out string) {
	out = must(os.MkdirTemp(b.scratch, ""))
	return b.rdmacheck(words, append(arguments, "--seed", "1", "--out", out)...), out
}

// reportOf runs a command of one plugin that has to pass.
func (b bench) reportOf(words string) (*report.Report, cost) {
	command, out := b.reporting(words)
	spent := costOf(command)
	return must(report.Load(out))[0], spent
}

// output runs a command that has to pass.
func output(command *exec.Cmd) []byte {
	text, err := command.CombinedOutput()
	if err != nil {
		failf("%s: %v\n%s", command, err, text)
	}
	return text
}

// compile builds one of the C baselines in loop/, and returns the program's path.
func (b bench) compile(name string) string {
	program := filepath.Join(b.scratch, name)
	output(b.command("gcc", "-O2", "-pthread", "-o", program, "internal/tools/bench/loop/"+name+".c", "-libverbs"))
	return program
}

// A cost is that of a command's own process. What wait reports would include QEMU.
type cost struct{ peakMiB, cpuSeconds float64 }

// costOf runs a command that has to pass, and reads its figures as it runs.
func costOf(command *exec.Cmd) (c cost) {
	var text strings.Builder
	command.Stdout, command.Stderr = &text, &text
	check(command.Start())
	ended := make(chan error)
	go func() { ended <- command.Wait() }()
	for tick := time.Tick(10 * time.Millisecond); ; {
		select {
		case err := <-ended:
			if err != nil {
				failf("%s: %v\n%s", command, err, &text)
			}
			return c
		case <-tick:
			now := costSoFar(command.Process.Pid)
			c = cost{max(c.peakMiB, now.peakMiB), max(c.cpuSeconds, now.cpuSeconds)}
		}
	}
}

// costSoFar is zero for a process that has ended.
func costSoFar(pid int) cost {
	const ticksPerSecond = 100
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	ticks := number(`\) (?:\S+ ){11}(\d+)`, stat) + number(`\) (?:\S+ ){12}(\d+)`, stat)
	return cost{number(`VmHWM:\s*(\d+)`, status) / 1024, ticks / ticksPerSecond}
}

// secondsToLine starts a command, and interrupts it once it has printed a line that matches.
func secondsToLine(command *exec.Cmd, pattern string) float64 {
	stdout, line, began := must(command.StdoutPipe()), regexp.MustCompile(pattern), time.Now()
	check(command.Start())
	defer func() { _ = command.Wait() }() // It was interrupted, so its status says nothing.
	var text strings.Builder
	for lines := bufio.NewScanner(stdout); lines.Scan(); text.WriteString(lines.Text() + "\n") {
		if line.Match(lines.Bytes()) {
			check(command.Process.Signal(os.Interrupt))
			return time.Since(began).Seconds()
		}
	}
	failf("%s never printed %q:\n%s", command.Path, line, &text)
	return 0
}

// number returns what the pattern's group matches, or 0.
func number(pattern string, text []byte) (n float64) {
	if match := regexp.MustCompile(pattern).FindSubmatch(text); match != nil {
		n, _ = strconv.ParseFloat(string(match[1]), 64)
	}
	return n
}

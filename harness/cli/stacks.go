package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// tellStacks says where each thread of a program and its children is: in the kernel, and in the program itself.
func tellStacks(ctx context.Context, guest lab.Info, process *target.Process, command *agentpb.Command) {
	say := func(format string, arguments ...any) {
		fmt.Fprint(os.Stderr, report.Printable(fmt.Sprintf(format, arguments...)))
	}
	list, err := target.Call(guest.Node, 0, guest.Node.Agent.Halt, &agentpb.Process{Pid: process.Pid})
	if err != nil {
		say("There are no stacks, since the guest does not answer.\n")
		return
	}
	for _, t := range list.GetThreads() {
		say("\n%s, process %d, thread %d, state %s, in the kernel:\n",
			t.GetName(), t.GetPid(), t.GetTid(), t.GetState())
		if t.GetState() == "R" {
			say("  (it runs, and has no stack there that could be trusted)\n")
		} else {
			say("%s", guest.Lines.Annotate(strings.ReplaceAll(t.GetKernelStack(), "[<0>]", " ")))
		}
	}
	// gdb would wait for ever on a process that takes no signal.
	if pids := list.GetStopped(); len(pids) > 0 {
		say("\nIn user space:\n")
		say("  %s\n", userStacks(ctx, guest, pids, command))
	}
}

var stackLine = regexp.MustCompile(`(?m)^(Thread \d|#\d).*`)

// userStacks runs this machine's gdb in the guest. It gives what that has found by the deadline.
func userStacks(ctx context.Context, guest lab.Info, pids []int32, like *agentpb.Command) string {
	gdb, err := exec.LookPath("gdb")
	if err != nil {
		return "(these stacks need gdb, which is not on PATH)"
	}
	// The distribution's debug information would double the time. A program's own is still read.
	argv := []string{gdb, "-batch", "-nx", "-iex", "set auto-load off", "-iex", "set debuginfod enabled off",
		"-iex", "set debug-file-directory /nonexistent"}
	// The youngest process is most often the one that the others wait for.
	for _, pid := range slices.Backward(slices.Sorted(slices.Values(pids))) {
		argv = append(argv, "-ex", fmt.Sprint("attach ", pid), "-ex", "thread apply all backtrace 40", "-ex", "detach",
			"-ex", "file")
	}
	ctx, cancel := context.WithTimeout(ctx, guest.Scale(20*time.Second))
	defer cancel()
	var output tail.Buffer
	command := &agentpb.Command{Argv: argv, Env: like.GetEnv(), HostDir: "/"}
	if process, err := guest.Node.Start(ctx, command, &output, io.Discard); err == nil {
		<-process.Done()
	}
	lines := stackLine.FindAllString(output.Take(), -1)
	if len(lines) == 0 {
		return "(gdb has found no stacks)"
	}
	return strings.Join(lines, "\n  ")
}

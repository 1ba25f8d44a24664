package workload

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// What one run of a case may have, besides its time and the guest's memory.
const (
	mostThreads     = 256
	mostOutputBytes = 16 << 20
)

// Untouched is said of a program that nothing shows to have used RDMA.
const Untouched = "it never touched RDMA: it opened no device, and asked neither netlink nor sysfs about a port"

// An Attempt says how to run a case once. Its zero value will do.
type Attempt struct {
	// Limit and Rest, if not 0, end the program sooner than its timeout: by the clock, and in idle time.
	Limit, Rest time.Duration
	// KillAfter, if not 0, is when it is sent SIGKILL.
	KillAfter time.Duration
	// Around is given the program's own run, without what comes before and after.
	Around func(run func())
	// Meanwhile is called as the program starts, and then every so often.
	Meanwhile func()
	// IsSpoiled is asked after that. Once it says so, the program has a moment more, and how it ends is not its fault.
	IsSpoiled func() bool

	Stdin          io.Reader
	Stdout, Stderr io.Writer
}

// An Outcome is how that went.
type Outcome struct {
	// Verdict is Pass, Fail or Unsupported by the program's own word. It is Error if that could not be run, or has met
	// a limit.
	Verdict report.Verdict
	// Ending says why it is no pass, and Output has the last lines.
	Ending, Output string
	// Wrong is what it has printed and never should.
	Wrong string
	// Killed says that KillAfter has ended it, or that it was spoiled.
	Killed     bool
	Took, Rest time.Duration
	Exit       *agentpb.Exit
}

// Explain gives the ending and the output.
func (o Outcome) Explain() string { return strings.TrimSpace(o.Ending + "\n" + o.Output) }

// Failure is the finding of a case that fails with nothing done to it.
func (c Case) Failure(o Outcome) report.Finding {
	finding := report.NewFinding(report.CheckFinding, FailureTitle(c.Name), "", o.Explain())
	finding.Rule = Rule.ID
	return finding
}

// FailureTitle is that finding's.
func FailureTitle(caseName string) string { return caseName + " fails" }

// Play runs the case in a lab's guest. An error is the lab's, and may have left a finding there.
func (c Case) Play(l lab.Lab, how Attempt) (outcome Outcome, err error) {
	if err := c.serve(l); err != nil {
		return outcome, err
	}
	stopChurn := func() error { return nil }
	if c.Workload.Churn {
		if stopChurn, err = startChurn(l); errors.Is(err, errNoChurn) {
			return Outcome{Verdict: report.Fail, Ending: err.Error()}, c.Reset(l)
		} else if err != nil {
			return outcome, err
		}
	}
	if how.Around == nil {
		how.Around = func(run func()) { run() }
	}
	how.Around(func() { outcome, err = c.run(l, how) })
	if err == nil && outcome.Verdict != report.Pass {
		err = c.Reset(l)
	}
	if err != nil {
		return outcome, err
	}
	return outcome, stopChurn()
}

// Reset has no outcome, since the next run shows if it has not worked.
func (c Case) Reset(l lab.Lab) error {
	if c.Workload.Reset.text == "" {
		return nil
	}
	c.argv = c.Workload.shell(c.Workload.Reset, strings.TrimPrefix(c.Name, c.Workload.String()+"/"))
	_, err := c.run(l, Attempt{})
	return err
}

func (c Case) serve(l lab.Lab) error {
	w, node := c.Workload, l.Info().Node
	if w.Server.text == "" {
		return nil
	}
	command, err := node.Command(w.shell(w.Server)...)
	if err != nil {
		return err
	}
	return node.Serve(w.String(), max(c.timeout, DefaultTimeout), command)
}

func (c Case) run(l lab.Lab, how Attempt) (Outcome, error) {
	node := l.Info().Node
	command, err := node.Command(c.argv...)
	if err != nil {
		return Outcome{}, err
	}
	var output tail.Buffer
	also := func(other io.Writer) io.Writer { return io.MultiWriter(&output, cmp.Or(other, io.Discard)) }
	limits := &agentpb.Limits{TimeNs: int64(cmp.Or(how.Limit, c.timeout)), RestNs: int64(how.Rest),
		Threads: mostThreads, OutputBytes: mostOutputBytes}
	process, err := node.StartWithin(limits, command, also(how.Stdout), also(how.Stderr))
	if err != nil {
		return Outcome{}, err
	}
	defer process.Kill() // Meanwhile may end a spec.
	began := time.Now()
	go process.Feed(cmp.Or[io.Reader](how.Stdin, strings.NewReader("")))
	kill := time.AfterFunc(how.KillAfter, func() {
		if how.KillAfter > 0 {
			process.Kill()
		}
	})
	var spoiled *time.Timer
	for tick, running := time.Tick(l.Info().Scale(20*time.Millisecond)), how.Meanwhile != nil; running; {
		if how.Meanwhile(); spoiled == nil && how.IsSpoiled != nil && how.IsSpoiled() {
			spoiled = time.AfterFunc(l.Info().Scale(100*time.Millisecond), process.Kill)
			defer spoiled.Stop()
		}
		select {
		case <-process.Done():
			running = false
		case <-tick:
		}
	}
	exit, err := node.Wait(process)
	outcome := c.read(exit, output.Take(), time.Duration(limits.GetTimeNs()))
	outcome.Took, outcome.Rest = time.Since(began), time.Duration(exit.GetRestNs())
	killed := !kill.Stop() && how.KillAfter > 0 && exit.GetSignal() == int32(syscall.SIGKILL)
	outcome.Killed = (killed || spoiled != nil) && exit.GetReached() == agentpb.Exit_NONE && outcome.Wrong == ""
	return outcome, err
}

// What a shell, and Automake's tests, mean by these statuses.
const skipped, notExecutable, notFound = 77, 126, 127

func (c Case) read(exit *agentpb.Exit, output string, timeout time.Duration) Outcome {
	const lines, bytes = 25, 4 << 10
	last := tail.Lines(output, lines)
	o := Outcome{Verdict: report.Fail, Exit: exit, Output: report.Printable(last[max(0, len(last)-bytes):])}
	limits := map[agentpb.Exit_Limit]string{
		agentpb.Exit_TIME:    fmt.Sprintf("it had not ended after %s; --timeout gives it longer", timeout),
		agentpb.Exit_REST:    "it was waiting for something that did not come",
		agentpb.Exit_THREADS: fmt.Sprintf("it wanted more than %d processes and threads at once", mostThreads),
		agentpb.Exit_OUTPUT:  fmt.Sprintf("it printed more than %d MiB", mostOutputBytes>>20),
		agentpb.Exit_MEMORY:  "it used up the guest's memory; --memory gives that more",
	}
	code, w := exit.GetCode(), c.Workload
	switch o.Wrong = quoted(w.Never.find(output)); {
	case o.Wrong != "":
		o.Ending = "it prints " + o.Wrong
	case exit.GetReached() != agentpb.Exit_NONE:
		o.Verdict, o.Ending = report.Error, "the program was ended, since "+limits[exit.GetReached()]
	case exit.GetSignal() != 0:
		o.Ending = "it was killed by " + unix.SignalName(syscall.Signal(exit.GetSignal()))
	case code == skipped:
		o.Verdict, o.Ending = report.Unsupported, cmp.Or(tail.Lines(o.Output, 1), "it exits with 77")
	case code == notExecutable, code == notFound:
		o.Verdict, o.Ending = report.Error, fmt.Sprint("a program could not be started: it exits with ", code)
	case code != 0:
		o.Ending = fmt.Sprint("it exits with ", code)
	case w.Fail.find(output) != "":
		o.Ending = "it prints " + quoted(w.Fail.find(output))
	case w.Skip.find(output) != "":
		o.Verdict, o.Ending = report.Unsupported, quoted(w.Skip.find(output))
	default:
		o.Verdict = report.Pass
	}
	return o
}

func quoted(match string) string { return report.Printable(report.Clip(match, 200)) }

package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/tail"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A fake is a target that does as the test has set, and notes what it is asked.
type fake struct {
	agentpb.AgentClient
	*WithT
	lab     Lab
	machine target.Instance
	watch   *monitor.Watch
	console tail.Buffer
	done    chan struct{}
	asked   []string

	// next is what the next look at the machine shows, and silence why there is none.
	next    *agentpb.Observation
	silence error
	device  *wire.DeviceState
	refusal wire.Errno
	ticks   int64
	leaked  []*agentpb.Unreferenced
}

func newFake(t *testing.T, machine target.Instance) *fake {
	f := &fake{WithT: NewWithT(t), machine: machine}
	f.lab = New(t.Context(), f)
	return f
}

// ready has the lab ready, and returns what that took.
func (f *fake) ready() []string {
	f.asked = nil
	f.Expect(f.lab.Ready()).To(BeEmpty())
	f.Expect(f.lab.Begin(1, nil)).To(Succeed())
	asked := f.asked
	f.asked = nil
	return asked
}

func (f *fake) Start(ctx context.Context, watch *monitor.Watch) (*target.Instance, error) {
	f.asked, f.watch, f.done, f.silence = append(f.asked, "start"), watch, make(chan struct{}), nil
	i := f.machine
	i.Done, i.Console, i.Agent = f.done, &f.console, f
	i.Deadline = func(time.Duration) (context.Context, context.CancelFunc) { return context.WithCancel(ctx) }
	i.Diagnose = func(silence error) error { return fmt.Errorf("lost: %w", silence) }
	i.Observe = func(*agentpb.ObserveRequest) (*agentpb.Observation, error) {
		seen := cmp.Or(f.next, &agentpb.Observation{})
		f.next, f.ticks = nil, f.ticks+10
		seen.Counts, seen.Ticks = cmp.Or(seen.GetCounts(), &agentpb.Counts{}), f.ticks
		return seen, f.silence
	}
	i.DeviceState = func(bool) (state *wire.DeviceState, _ error) {
		state, f.device = f.device, nil
		return state, nil
	}
	return &i, nil
}

func (f *fake) StartPlugin(name string) (target.Plugin, error) {
	f.asked = append(f.asked, "start "+name)
	return fakePlugin{f, name}, nil
}

func (f *fake) Stop()  { f.asked = append(f.asked, "stop") }
func (f *fake) Close() { f.asked = append(f.asked, "close") }

func (f *fake) ScanMemory(context.Context, *agentpb.ScanRequest, ...grpc.CallOption) (*agentpb.MemoryScan, error) {
	f.asked = append(f.asked, "scan")
	return &agentpb.MemoryScan{Objects: f.leaked}, nil
}

type fakePlugin struct {
	f    *fake
	name string
}

func (p fakePlugin) Execute(batch []*wire.Op) ([]*wire.Result, error) {
	if p.f.refusal != wire.Errno_OK {
		return []*wire.Result{{Returned: -1, Errno: p.f.refusal}}, nil
	}
	return slices.Repeat([]*wire.Result{{Value: &wire.Result_Device{Device: &wire.Device{}}}}, len(batch)), nil
}

func (p fakePlugin) ExecuteLast(batch []*wire.Op) ([]*wire.Result, error) { return p.Execute(batch) }

func (p fakePlugin) Kill()        { p.f.asked = append(p.f.asked, "kill "+p.name) }
func (fakePlugin) OOMKill() error { return nil }
func (fakePlugin) Wait()          {}
func (fakePlugin) Stderr() string { return "" }

const (
	warning = "[    1.000000] WARNING: CPU: 0 PID: 1 at a.c:1 put+0x1/0x2\n"
	crash   = "[    1.000000] Kernel panic - not syncing: lost\n"
)

func shows(seen *agentpb.Observation) func(*fake) { return func(f *fake) { f.next = seen } }

func leaksAPD(f *fake) {
	f.next = &agentpb.Observation{Counts: &agentpb.Counts{Objects: map[string]int64{"pd": 1}}}
}

func notes(kind string) func(*fake) {
	return func(f *fake) { f.watch.NoteEnding(report.NewFinding(kind, kind, "", "")) }
}

func TestWhatIsReplacedAfterWhat(t *testing.T) {
	const (
		nothing   = ""
		processes = "kill spec, start spec"
		machine   = "stop, start, start spec"
	)
	for name, c := range map[string]struct {
		spec             func(*fake)
		left             Leftovers
		guest, simulated string
		findings, gaps   int
	}{
		"a clean spec":         {shows(nil), Nothing, nothing, nothing, 0, 0},
		"objects were left":    {shows(nil), InProcesses, processes, processes, 0, 0},
		"a fixture was left":   {leaksAPD, InKernel, machine, machine, 0, 0},
		"the provider crashed": {notes(report.ProviderFinding), Nothing, processes, processes, 1, 0},
		"a leak":               {leaksAPD, Nothing, machine, nothing, 1, 0},
		"a warning":            {shows(&agentpb.Observation{KernelLog: warning}), Nothing, machine, nothing, 1, 0},
		"the log overflowed":   {shows(&agentpb.Observation{LogOverflowed: true}), Nothing, machine, nothing, 0, 1},
		"nothing was counted":  {shows(&agentpb.Observation{Uncounted: "why"}), Nothing, machine, nothing, 0, 1},
		"the agent is silent":  {func(f *fake) { f.silence = io.EOF }, Nothing, machine, machine, 0, 1},
		"a hang, whose objects are no leak": {func(f *fake) {
			notes(report.HangFinding)(f)
			leaksAPD(f)
		}, InProcesses, machine, nothing, 1, 1},
		"a violation": {func(f *fake) {
			f.device = &wire.DeviceState{Violations: []*wire.Violation{{Title: "bad"}}}
		}, Nothing, machine, nothing, 1, 0},
		"our device lacks something": {func(f *fake) {
			f.device = &wire.DeviceState{Unmodelled: []string{"windows"}}
		}, Nothing, machine, machine, 0, 1},
	} {
		for simulated, want := range map[bool]string{false: c.guest, true: c.simulated} {
			t.Run(fmt.Sprint(name, ", simulated: ", simulated), func(t *testing.T) {
				f := newFake(t, target.Instance{Source: monitor.Source{Simulated: simulated}})
				f.Expect(f.ready()).To(HaveExactElements("start", "start spec"))
				c.spec(f)
				inspection := f.lab.Inspect(c.left)
				f.Expect(inspection.Replaced).To(Equal(want == machine))
				f.Expect(inspection.Observation(nil)).
					To(And(HaveField("Findings", HaveLen(c.findings)), HaveField("Gaps", HaveLen(c.gaps))))
				asked := f.asked
				f.Expect(strings.Join(append(asked, f.ready()...), ", ")).To(Equal(want))
				f.Expect(f.lab.Inspect(Nothing).Observation(nil)).To(BeZero(), "the next spec starts afresh")
			})
		}
	}
}

func TestTheConsoleSaysWhyAMachineWasLost(t *testing.T) {
	f := newFake(t, target.Instance{})
	f.ready()
	_, _ = io.WriteString(&f.console, warning)
	f.Expect(f.lab.Inspect(Nothing).Findings).To(BeEmpty(), "while the agent answers, it passes the log on")

	_, _ = io.WriteString(&f.console, crash)
	f.silence = io.EOF
	close(f.done)
	o := f.lab.Inspect(InProcesses).Observation(nil)
	f.Expect(o.Findings).To(HaveLen(1))
	f.Expect(o.Gaps).To(HaveExactElements(And(HaveField("Reason", "lost: EOF"), HaveField("Cause", &o.Findings[0]))))
	f.Expect(f.asked).To(HaveExactElements("stop"))
}

func TestNoSpecIsBlamedForAMachineThatDiedBetweenTwo(t *testing.T) {
	f := newFake(t, target.Instance{})
	f.ready()
	_, _ = io.WriteString(&f.console, crash)
	f.silence = io.EOF
	close(f.done)
	f.Expect(f.lab.Ready()).To(HaveExactElements(HaveField("Kind", report.KernelFinding)))
	f.Expect(f.asked).To(HaveExactElements("stop", "start", "start spec"))
	f.Expect(f.lab.Inspect(Nothing).Observation(nil)).To(BeZero())
}

func TestARealMachineLosesItsProcessesInPlaceOfBeingReplaced(t *testing.T) {
	f := newFake(t, target.Instance{Real: true})
	f.ready()
	f.Expect(f.lab.Execute("helper", []*wire.Op{wire.On(1, &wire.Open{})})).To(HaveLen(1))
	f.lab.Inspect(InKernel)
	f.lab.Close()
	f.Expect(f.asked).To(HaveExactElements("start helper", "kill helper", "kill spec", "stop", "close"))
}

func TestADeviceThatCannotBeOpenedIsTheDriversFaultUnlessTheMachinesSettingsMayBe(t *testing.T) {
	for _, c := range []struct {
		real    bool
		refusal wire.Errno
		blamed  bool
	}{{false, wire.Errno_EPERM, true}, {true, wire.Errno_EIO, true}, {true, wire.Errno_EPERM, false}} {
		f := newFake(t, target.Instance{Real: c.real})
		f.refusal = c.refusal
		findings, err := f.lab.Ready()
		f.Expect(err).To(MatchError(ContainSubstring("open fails with " + c.refusal.String())))
		f.Expect(errors.As(err, new(DriverError))).To(Equal(c.blamed), "%+v", c)
		f.Expect(findings).To(HaveLen(map[bool]int{true: 1}[c.blamed]), "%+v", c)
	}
}

func TestAGuestIsScannedBeforeItIsReplacedIfItStillAnswers(t *testing.T) {
	f := newFake(t, target.Instance{Source: monitor.Source{Monitors: []string{agentpb.Kmemleak}}})
	f.ready()
	f.lab.Inspect(Nothing)
	f.leaked = []*agentpb.Unreferenced{{Ticks: f.ticks + 1}, {Ticks: f.ticks + 1000}}
	f.lab.Inspect(Nothing)
	f.lab.Inspect(InKernel)
	f.Expect(f.asked).To(HaveExactElements("scan", "stop"))

	f.ready()
	f.lab.Inspect(Nothing)
	f.silence = io.EOF
	f.lab.Inspect(Nothing)
	f.Expect(f.asked).To(HaveExactElements("stop"))
	scan := f.lab.Leaks().ScanMemory()
	f.Expect(scan.Leaks).To(HaveExactElements(HaveField("Inspection", 2)), "what the fixture holds is no leak")
	f.Expect(scan.Unscanned).To(HaveExactElements(monitor.Unscanned{Inspection: 4, LostIn: 5}))
}

func TestALeakedTaskIsNotBlamedOnTheSpecThatStartedIt(t *testing.T) {
	f := newFake(t, target.Instance{Source: monitor.Source{Monitors: []string{agentpb.Kmemleak}}})
	f.ready()
	for _, stack := range []string{"copy_process+0x5f4/0x6230\n    kernel_clone+0x16c/0x750",
		"prepare_creds+0x28/0x2b0\n    bprm_execve+0x9e/0x1100", "acme_create+0x1/0x2 [acme]"} {
		f.leaked = append(f.leaked, &agentpb.Unreferenced{Report: "  backtrace (crc 1):\n    " + stack + "\n"})
	}
	f.lab.Inspect(Nothing)
	f.lab.Inspect(InKernel)
	task := And(HaveField("Title", "leak: a task that has ended"), HaveField("Inspection", 0))
	f.Expect(f.lab.Leaks().ScanMemory().Leaks).To(HaveExactElements(task, task,
		And(HaveField("Title", "leak: memory from acme_create"), HaveField("Inspection", 1))))
}

package lab

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/shared"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A machine is the site of a real one. It cannot be replaced, so once it is
// lost or damaged, the lab is at an end.
type machine struct {
	lab       *Real
	node      *target.Node
	host      *agentpb.Host
	port      fabric.Choice
	manifest  *wire.Manifest
	dedicated bool
	ration    ration
	damaged   bool
}

func (m *machine) start(context.Context) (*target.Node, error) {
	if m.damaged {
		return nil, fmt.Errorf("the kernel of %s has oopsed or holds a process, and needs a reboot", m.node.Name)
	}
	if lost := context.Cause(m.node.Alive()); lost != nil {
		return nil, lost
	}
	return m.node, nil
}

func (m *machine) release(node *target.Node) {
	if node.Alive().Err() != nil {
		return
	}
	l := m.lab
	l.killPlugins()
	ctx, cancel := choreDeadline(l)
	defer cancel()
	_, err := node.Agent.NvmetStop(ctx, &emptypb.Empty{})
	if err != nil || l.Squeeze(false) != nil {
		node.Close()
	}
	m.damaged = l.stuck || l.findings.fatal != nil
}

func (m *machine) close() { m.node.Close() }

func (m *machine) run(process string, ops []*wire.Op, execute runner) ([]*wire.Result, error) {
	if err := m.ration.admit(ops); err != nil {
		return nil, err
	}
	results, err := execute(m.onPort(ops))
	for _, result := range results {
		if device := result.GetDevice(); device != nil {
			device.Mtu = m.port.MTU
		}
	}
	if err == nil {
		err = m.ration.account(process, ops, results)
	}
	return results, err
}

// onPort has each context use the chosen port. The ops that were given stay as they are.
func (m *machine) onPort(ops []*wire.Op) []*wire.Op {
	ops = slices.Clone(ops)
	for i, op := range ops {
		if op.GetOpen() == nil && op.GetStart() == nil {
			continue
		}
		ops[i] = proto.CloneOf(op)
		if open := ops[i].GetOpen(); open != nil {
			open.Device, open.Port, open.GidIndex = m.port.GetDevice(), m.port.GetNumber(), new(m.port.GID.GetIndex())
		} else {
			ops[i].GetStart().Ops = m.onPort(op.GetStart().GetOps())
		}
	}
	return ops
}

var (
	namedTask    = regexp.MustCompile(`\b(?:[Cc]omm: |task:)(\S+)|INFO: task (.+):\d+ `)
	kernelThread = regexp.MustCompile(`^(kworker|ksoftirqd|swapper|irq)/`)
	// moduleFrame has a "?" before a frame that is only a leftover on the stack.
	moduleFrame = regexp.MustCompile(`(\? )?\S+\+0x\w+/0x\w+ \[(\w+)`)
)

func (m *machine) owns(incident string) bool {
	return m.dedicated || isOurs(incident, m.node.Machine.GetTaskName(), m.manifest)
}

// isOurs takes what names a plugin process of this run, and what the kernel's own threads met in the driver,
// unless they were working for another module, such as IPoIB or NFS.
func isOurs(incident, ours string, manifest *wire.Manifest) bool {
	others := false
	for _, task := range namedTask.FindAllStringSubmatch(incident, -1) {
		name := task[1] + task[2]
		if name == ours {
			return true
		}
		others = others || !kernelThread.MatchString(name)
	}
	var modules []string
	for _, module := range manifest.GetModules() {
		modules = append(modules, image.ModuleName(module.GetName()))
	}
	// The driver is loaded last. Those before it may carry the machine's Ethernet too.
	driver, inDriver := slices.Concat(modules[max(0, len(modules)-1):], []string{"ib_core", "ib_uverbs"}), false
	for _, frame := range moduleFrame.FindAllStringSubmatch(incident, -1) {
		switch {
		case frame[1] != "":
		case slices.Contains(driver, frame[2]):
			inDriver = true
		case !slices.Contains(modules, frame[2]):
			others = true
		}
	}
	return inDriver && !others
}

func (m *machine) describe(stack *report.Stack) {
	stack.RDMACore = m.port.Opened.GetRdmaCore()
	switch {
	case m.manifest.GetLinkType() != "":
	case m.host.GetGuest():
		stack.Evidence = report.EmulatedEvidence
	default:
		stack.Evidence = report.HardwareEvidence
	}
	stack.Machines = []report.Machine{{
		Target: m.node.Name, Hostname: m.host.GetName(), Kernel: stack.Kernel, RDMACore: stack.RDMACore,
		Device: m.port.GetDevice(), Port: m.port.GetNumber(), GIDIndex: m.port.GID.GetIndex(),
		Address: m.port.Address(), MTU: m.port.MTU,
		Root: m.host.GetRoot(), Dedicated: m.dedicated, Monitors: stack.Monitors, Limits: m.limits(),
	}}
}

// limits says what a run here does without.
func (m *machine) limits() (limits []string) {
	if !m.dedicated {
		limits = append(limits, fmt.Sprintf("shared: at most %d QPs, only our own objects count as leaks, and memory "+
			"is not held near reclaim (--dedicated lifts these)", m.ration.mostQPs))
	}
	if lockable := m.ration.lockable; lockable > 0 {
		limits = append(limits, fmt.Sprintf("each process may pin %d MiB", lockable>>20))
	}
	if !m.node.Has(agentpb.KernelLogMonitor) {
		limits = append(limits, "the kernel's log is not watched, which needs root")
	}
	if !m.lab.HasCgroups() {
		limits = append(limits, "rdma.max and the OOM killer are not used, which need root and cgroup v2")
	}
	return limits
}

// leastLockable is what an ordinary spec takes, with room to spare.
const leastLockable = 4 << 20

// attach makes a lab of the visit.
func attach(ctx context.Context, v *target.RealMachine, port fabric.Choice, manifest *wire.Manifest,
	dedicated, besideOurOwn bool) (*machine, error) {
	attaching, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	request := &agentpb.AttachRequest{Device: port.GetDevice(), Address: port.IPv4(), Dedicated: dedicated,
		LockableBytes: sharedLockable, BesideOurOwn: besideOurOwn}
	if err := v.Node.Attach(attaching, request); err != nil {
		return nil, fmt.Errorf("%s: %w", v.Name, err)
	}
	m := &machine{node: v.Node, host: v.Host, port: port, manifest: manifest, dedicated: dedicated}
	m.lab = &Real{ctx: ctx, site: m, profile: manifest.GetProfile()}
	m.ration = ration{lockable: v.Node.Machine.GetLockableBytes(), lift: "root, or a higher `ulimit -l`",
		device: port.Opened, held: map[owned]holding{}}
	if !dedicated {
		m.ration.mostQPs = min(shared.MaxQPs, int(port.Opened.GetMaxQp()/2))
	}
	switch lockable := m.ration.lockable; {
	case lockable == sharedLockable && !dedicated:
		m.ration.lift = "--dedicated"
	case lockable > 0 && lockable < leastLockable:
		return nil,
			fix.By(`there: echo "$USER - memlock unlimited" | sudo tee /etc/security/limits.d/rdmacheck.conf  # and log in again`,
				fmt.Errorf("the user of %s may pin only %d KiB (ulimit -l), and the specs need %d",
					v.Name, lockable>>10,
					leastLockable>>10))
	}
	return m, nil
}

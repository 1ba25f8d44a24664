package lab

import (
	"errors"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/pcap"
)

// Disruptions befall a device or its link. One of each kind can be under way. What a spec leaves under way ends with
// it, and may cost the machine.
type Disruptions interface {
	// Start returns once a loss of the device has reached its users, unless it is aimed at a command.
	Start(*wire.Disruption) error
	// End returns when the device carries traffic again, for which its driver may need the old one's contexts closed.
	// It says how often the disruption has struck.
	End(wire.Disruption_Kind) (uint64, error)
	// Exchange is for the scripted peer.
	Exchange(*agentpb.ExchangeRequest) (*agentpb.Frames, error)
	// Sacrifice runs a last batch in a process and kills that. Neither a crash nor a loop in its library is a finding.
	// There are no results after those.
	Sacrifice(process string, batch []*wire.Op) ([]*wire.Result, error)
}

// WhyNot says why a kind of disruption cannot be had, and is empty if it can.
func (i Info) WhyNot(kind wire.Disruption_Kind) string {
	isReal, inDevice := len(i.Stack.Machines) > 0, slices.Contains(i.Disruptions, kind)
	switch {
	case slices.ContainsFunc(i.Stack.Machines, func(m report.Machine) bool { return !m.Dedicated }):
		return kind.Name() + " would disturb the machine's other users, and so takes --dedicated"
	case i.Node == nil && !inDevice:
		return "the model has no " + kind.Name()
	case kind == wire.Disruption_CORRUPT_RINGS && i.Stack.InKernel:
		return "the kernel's own consumers share no rings with a process"
	case kind == wire.Disruption_CORRUPT_RINGS:
		return ""
	case isReal:
		return kind.Name() + " is only for a guest, whose device and network are ours to rebuild"
	case inDevice:
		return ""
	}
	return i.whyNotInGuest(kind)
}

func (i Info) whyNotInGuest(kind wire.Disruption_Kind) (why string) {
	unless := func(can bool, lack string) string { return map[bool]string{false: lack}[can] }
	switch kind {
	case wire.Disruption_UNBIND, wire.Disruption_UNLOAD:
		return ""
	case wire.Disruption_SLOW_LOOKUPS:
		return unless(i.Injector, kind.Name()+" takes a module of rdmacheck's; give --kernel debug or a source tree")
	case wire.Disruption_INTERFACE_DOWN, wire.Disruption_ADDRESS_CHURN, wire.Disruption_ADDRESS_LOSS,
		wire.Disruption_MAC_CHANGE, wire.Disruption_MTU_CHANGE:
		return unless(i.Node.Machine.GetInterface() != "", "the port has no network interface")
	case wire.Disruption_CARRIER_LOSS, wire.Disruption_NETDEV_DELETION, wire.Disruption_NAMESPACE_DELETION:
		return unless(i.IsSoftware, kind.Name()+" is for the interface under a software driver")
	case wire.Disruption_PACKET_NOISE, wire.Disruption_SCRIPTED_PEER:
		return unless(i.IsSoftware && !i.Device.GetIwarp(), kind.Name()+" is for the wire of a software driver of RoCE")
	}
	if i.IsSoftware {
		return "a software driver has no device for " + kind.Name()
	}
	return "the emulated device has no " + kind.Name()
}

// disruptions are those of one machine.
type disruptions struct {
	underWay []*wire.Disruption
	// hasLost says that the running spec's have taken the device away. frames are what its wire has carried.
	hasLost bool
	frames  []pcap.Frame
}

type disrupter struct{ *single }

func (d disrupter) isInDevice(kind wire.Disruption_Kind) bool {
	return slices.Contains(d.info.Disruptions, kind)
}

// isInGuest is true also of those whose effect the guest only waits for, or of which a device is only told.
func (d disrupter) isInGuest(kind wire.Disruption_Kind) bool {
	return kind.LosesDevice() || kind == wire.Disruption_CARRIER_LOSS || kind == wire.Disruption_MAC_CHANGE ||
		!d.isInDevice(kind) && kind != wire.Disruption_CORRUPT_RINGS
}

func (d disrupter) Start(disruption *wire.Disruption) (err error) {
	kind, node := disruption.GetKind(), d.machine.Node
	if why := d.info.WhyNot(kind); why != "" {
		return status.Error(codes.Unimplemented, why)
	}
	if d.watch.Disruptions = lists.Union(d.watch.Disruptions, kind.Name()); kind.LosesDevice() {
		d.hasLost, err = true, node.ExpectLoss()
	}
	// A blow may end a software driver's QP1. A new MAC costs any port its default GID, if a QP has that in use.
	scars := kind.Spoils() && d.info.IsSoftware || kind == wire.Disruption_MAC_CHANGE
	d.isScarred = !kind.LosesDevice() && (d.isScarred || scars)
	if err == nil && d.isInDevice(kind) {
		ctx, cancel := d.machine.Deadline(0)
		defer cancel()
		_, err = d.machine.SoftDevice.Disrupt(ctx, disruption)
	}
	if err != nil {
		return err
	}
	d.underWay = append(lists.Keep(d.underWay, func(other *wire.Disruption) bool { return other.GetKind() != kind }),
		disruption)
	d.allowForCommands()
	if d.isInGuest(kind) && disruption.GetAt() == nil {
		return node.Disrupt(disruption)
	}
	return nil
}

// allowForCommands lets a verb wait for a command that the device will not answer.
func (l *single) allowForCommands() {
	if l.machine.Node != nil {
		l.machine.Node.CommandsTimeOut = slices.ContainsFunc(l.underWay, mayLoseCommand)
	}
}

func isOwnReset(d *wire.Disruption) bool { return d.GetKind().IsOwnReset() }

func mayLoseCommand(d *wire.Disruption) bool {
	return d.GetKind().LosesDevice() || d.GetKind() == wire.Disruption_COMMAND_TIMEOUT
}

func (d disrupter) End(kind wire.Disruption_Kind) (strikes uint64, err error) {
	i, node := slices.IndexFunc(d.underWay, func(each *wire.Disruption) bool { return each.GetKind() == kind }),
		d.machine.Node
	if i < 0 {
		return 0, nil
	}
	if kind.LosesDevice() {
		err = node.AwaitRemoval(kind)
	}
	if err == nil && d.isInDevice(kind) {
		ctx, cancel := d.machine.Deadline(0)
		defer cancel()
		var counted *wire.Strikes
		counted, err = d.machine.SoftDevice.EndDisruption(ctx, d.underWay[i])
		strikes = counted.GetCount()
	}
	lost := kind.LosesDevice() && (strikes > 0 || !d.isInDevice(kind))
	if err == nil && d.isInGuest(kind) {
		var recovery *agentpb.Recovery
		recovery, err = node.Recover(&agentpb.RecoverRequest{Kind: kind, Lost: lost,
			Retries: kind == wire.Disruption_UNLOAD && slices.ContainsFunc(d.underWay, isOwnReset)})
		if d.capture(recovery.GetFrames()); !d.isInDevice(kind) {
			strikes = recovery.GetStrikes()
		}
	}
	if err != nil {
		return 0, err
	}
	d.underWay = slices.Delete(d.underWay, i, i+1)
	d.allowForCommands()
	if lost {
		err = d.adoptDevice()
	}
	return strikes, err
}

// adoptDevice brings one that has just come to where the baseline was counted.
func (l *single) adoptDevice() error {
	l.watch.Device.Spares = 0
	if err := l.watch.NoteRecovery(l.info.Stack.Unmodelled); err != nil {
		return err
	}
	return l.warmUp()
}

func (d disrupter) capture(frames []*agentpb.Frame) {
	for _, frame := range frames {
		d.frames = append(d.frames, pcap.Frame{Datagram: frame.GetDatagram(), Ns: frame.GetNs()})
	}
}

func (d disrupter) Exchange(request *agentpb.ExchangeRequest) (*agentpb.Frames, error) {
	frames, err := d.machine.Node.Exchange(request)
	if err != nil {
		// What has crashed the guest is what a capture is for.
		var latest int64
		for _, frame := range d.frames {
			latest = max(latest, frame.Ns)
		}
		for _, datagram := range request.GetDatagrams() {
			d.frames = append(d.frames, pcap.Frame{Datagram: datagram, Ns: latest})
		}
	}
	d.capture(slices.Concat(frames.GetSent(), frames.GetReceived()))
	return frames, err
}

func (d disrupter) Sacrifice(process string, batch []*wire.Op) ([]*wire.Result, error) {
	plugin, err := d.plugin(process)
	if err != nil {
		return nil, err
	}
	results, err := plugin.ExecuteLast(batch)
	if d.kill(process)(); err == nil && d.watch.Has(report.HangFinding) {
		err = errors.New("the killed process has not ended")
	}
	return results, err
}

// endDisruptions is for those that a spec has left under way, and reports whether the machine is as before.
func (l *single) endDisruptions() bool {
	if slices.ContainsFunc(l.underWay, mayLoseCommand) || l.watch.Has(report.HangFinding) {
		return len(l.underWay) == 0
	}
	for _, d := range slices.Backward(slices.Clone(l.underWay)) {
		if _, err := (disrupter{l}).End(d.GetKind()); err != nil {
			return false
		}
	}
	return true
}

// markLoss tells the library that its device may have gone.
func markLoss(batch []*wire.Op) []*wire.Op {
	return lists.Map(batch, func(op *wire.Op) *wire.Op {
		return &wire.Op{Handle: op.GetHandle(), StopOnFailure: op.GetStopOnFailure(), Shortage: op.GetShortage(),
			AfterRefusal: op.GetAfterRefusal(), StallNs: op.GetStallNs(), Verb: op.GetVerb(), DeviceLost: true}
	})
}

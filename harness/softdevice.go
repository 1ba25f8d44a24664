package harness

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
)

// A SoftDevice shows what a device on the software NIC saw, and arms its failures.
// Each call first runs the ops that are queued.
type SoftDevice struct {
	session *session.Session
	client  wire.SoftDeviceClient
}

// HasSoftDevice reports whether the device is built on the software NIC.
func (l *Lab) HasSoftDevice() bool { return l.session().Lab.Info().SoftDevice != nil }

// SoftDevice skips the spec if the device is any other.
func (l *Lab) SoftDevice() *SoftDevice {
	if !l.HasSoftDevice() {
		l.Skip("only a device on the software NIC shows what this spec needs")
	}
	return &SoftDevice{l.session(), l.session().Lab.Info().SoftDevice}
}

// State returns the device's capabilities, objects and context memory, whoever owns them.
func (d *SoftDevice) State() *wire.DeviceState {
	return callDevice(d, d.client.Inspect, &wire.InspectRequest{})
}

// Commands returns those that the driver gave during body, with the faults paused.
func (d *SoftDevice) Commands(body func()) (commands []*wire.Command) {
	d.session.Quietly(func() {
		callDevice(d, d.client.Commands, &wire.CommandsRequest{})
		body()
		log := callDevice(d, d.client.Commands, &wire.CommandsRequest{})
		d.requireWhole("command", log.GetForgotten())
		commands = log.GetCommands()
	})
	return commands
}

// Strikes says how often a disruption that is under way has struck so far.
func (d *SoftDevice) Strikes(kind wire.Disruption_Kind) uint64 {
	return callDevice(d, d.client.CountStrikes, &wire.Disruption{Kind: kind}).GetCount()
}

// Refusing has the device fail or delay a command during body, with the faults paused.
// It returns the command that was failed, or nil if none was.
func (d *SoftDevice) Refusing(refusal *wire.Refusal, body func()) *wire.Command {
	commands := d.Commands(func() {
		callDevice(d, d.client.Refuse, &wire.RefuseRequest{Refusal: refusal})
		d.session.Note(fmt.Sprintf("the device will refuse {%s}", refusal))
		body()
		callDevice(d, d.client.Refuse, &wire.RefuseRequest{})
	})
	if i := slices.IndexFunc(commands, (*wire.Command).GetRefused); i >= 0 {
		return commands[i]
	}
	return nil
}

// Impair replaces what is wrong with the link, until the spec ends.
func (d *SoftDevice) Impair(impairment *wire.Impairment) {
	callDevice(d, d.client.Impair, impairment)
	d.session.Note(fmt.Sprintf("the link has {%s}", impairment))
}

// Packets returns, without their payloads, the packets that QPs with these numbers
// have sent since the spec began.
func (d *SoftDevice) Packets(qps ...uint32) []*wire.Flight {
	log := callDevice(d, d.client.Packets, &wire.PacketsRequest{SourceQps: qps})
	d.requireWhole("packet", log.GetForgotten())
	return log.GetFlights()
}

// requireWhole keeps a spec from judging a log with a gap.
func (d *SoftDevice) requireWhole(what string, forgotten uint64) {
	if forgotten > 0 {
		d.session.BreakOn(fmt.Errorf("the device's %s log was full, and lost %d entries", what, forgotten))
	}
}

func callDevice[Request, Reply fmt.Stringer](
	d *SoftDevice, method func(context.Context, Request, ...grpc.CallOption) (Reply, error), request Request,
) Reply {
	d.session.Flush()
	ctx, cancel := d.session.Lab.Info().Deadline(0)
	defer cancel()
	reply, err := method(ctx, request)
	d.session.BreakOn(err)
	return reply
}

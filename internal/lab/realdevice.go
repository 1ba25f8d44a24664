package lab

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor"
)

// mostSpares is how many unused objects a driver may keep in the device before it is
// reloaded. After a spec has filled a table, they would leave the next one no room.
const mostSpares = 256

// An emulation is what the lab knows of a guest's emulated device.
type emulation struct {
	// settings are those that the driver has seen, and stale says that it is to be reloaded anyway.
	settings *wire.DeviceSettings
	stale    bool
	baseline *agentpb.Counts
	// lacked is what the device refused as unmodelled while the driver loaded.
	lacked []string
}

// SoftDevice is nil unless the guest has an emulated device with that service.
func (l *Real) SoftDevice() wire.SoftDeviceClient {
	if l.node == nil || l.node.Device == nil {
		return nil
	}
	return l.node.Device.Service
}

// Begin reloads the driver if it is to see other capabilities.
func (l *Real) Begin(_ uint64, settings *wire.DeviceSettings) error {
	l.struck = nil
	if l.SoftDevice() == nil {
		if settings != nil {
			return status.Error(codes.Unimplemented,
				"only a device on the software NIC can switch a capability off, or size its tables")
		}
		return nil
	}
	ctx, cancel := l.Deadline(0)
	defer cancel()
	if _, err := l.SoftDevice().Configure(ctx, settings); err != nil {
		return err
	}
	if !l.emulation.stale && proto.Equal(settings, l.emulation.settings) {
		return nil
	}
	l.emulation.settings, l.emulation.stale = settings, false
	if err := l.restartDevice(); err != nil {
		return err
	}
	return l.warmUp()
}

func (l *Real) deviceState(take bool) (*wire.DeviceState, error) {
	ctx, cancel := l.Deadline(0)
	defer cancel()
	state, err := l.SoftDevice().Inspect(ctx, &wire.InspectRequest{Take: take})
	if err != nil {
		err = monitor.DeviceError{Cause: fmt.Errorf("the emulated device stopped answering (%s)\n%s",
			status.Convert(err).Message(),
			l.node.Device.Stderr.Take())}
	}
	return state, err
}

// noteLoad takes what the device saw as the driver loaded. A driver that has loaded
// has done without what was unmodelled, so that is no error.
func (l *Real) noteLoad() error {
	if l.SoftDevice() == nil {
		return nil
	}
	state, err := l.deviceState(true)
	l.findings.noteViolations(state)
	l.emulation.lacked = state.GetUnmodelled()
	return err
}

// inspectDevice looks for violations, and for leaks if it is given a ceiling.
func (l *Real) inspectDevice(ceiling *agentpb.Counts) error {
	if l.SoftDevice() == nil {
		return nil
	}
	// The driver takes pages back some time after the device has offered them.
	ticker, deadline := time.NewTicker(5*time.Millisecond), time.Now().Add(l.node.Scale(settleTimeout))
	defer ticker.Stop()
	for ; ; <-ticker.C {
		state, err := l.deviceState(true)
		l.findings.noteViolations(state)
		if lacked := state.GetUnmodelled(); len(lacked) > 0 {
			err = monitor.DeviceError{Cause: fmt.Errorf("the emulated device does not model %s",
				strings.Join(lacked, ", nor "))}
		}
		if census := deviceCounts(state); err != nil || len(census.Above(ceiling)) == 0 || time.Now().After(deadline) {
			if err == nil {
				l.findings.noteDeviceLeaks(census, ceiling)
			}
			l.emulation.stale = len(slices.DeleteFunc(state.GetObjects(),
				func(o *wire.DeviceObject) bool { return !o.GetSpare() })) > mostSpares
			return err
		}
	}
}

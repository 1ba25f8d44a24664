package monitor

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// A DeviceError says that our emulated device broke or lacked something, so that
// only the violations from before that can be held against the driver.
type DeviceError struct{ Cause error }

func (e DeviceError) Error() string { return e.Cause.Error() }

// Device asks a device on the software NIC which of its rules the driver has broken, and what it has left there.
type Device struct {
	// Spares counts the unused objects that the driver kept in the device after the last spec.
	Spares int
	// Harmed says that a violation may have left this machine's device and its driver at odds.
	Harmed   bool
	baseline *agentpb.Counts
}

// Start takes the baseline.
func (d *Device) Start(w *Watch) error {
	*d = Device{Harmed: d.Harmed, baseline: &agentpb.Counts{}}
	if w.DeviceState == nil || w.Simulated {
		return nil
	}
	seen, err := w.observe(nil, false)
	if err != nil {
		return err
	}
	state, err := w.DeviceState(false)
	d.baseline = deviceCounts(state, seen.GetCoreCqs())
	return err
}

// Check waits for leaks to go, since a driver takes pages back some time after the device has offered them.
func (d *Device) Check(w *Watch, end *End) error {
	if w.DeviceState == nil {
		return nil
	}
	ceiling := end.ceiling(d.baseline)
	settling, cancel := w.settling()
	defer cancel()
	for tick := time.Tick(5 * time.Millisecond); ; <-tick {
		state, err := w.takeDeviceState()
		if err != nil {
			return err
		}
		if lacked := state.GetUnmodelled(); len(lacked) > 0 {
			return lackError(lacked)
		}
		if counts := deviceCounts(state, end.GetCoreCqs()); len(counts.Above(ceiling)) == 0 || settling.Err() != nil {
			w.noteLeaks(counts, ceiling, true)
			inUse := func(o *wire.DeviceObject) bool { return !o.GetSpare() }
			d.Spares = len(slices.DeleteFunc(state.GetObjects(), inUse))
			return nil
		}
	}
}

// NoteLoad takes what the device saw as the driver loaded, and returns what it refused as
// unmodelled. A driver that has loaded has done without that, so it is no error.
func (w *Watch) NoteLoad() (unmodelled []string, err error) {
	if w.DeviceState == nil {
		return nil, nil
	}
	state, err := w.takeDeviceState()
	return state.GetUnmodelled(), err
}

// NoteRecovery is NoteLoad in the middle of a spec. What was unmodelled is an error unless the driver has done without
// it as it loaded.
func (w *Watch) NoteRecovery(atLoad []string) error {
	unmodelled, err := w.NoteLoad()
	more := slices.DeleteFunc(unmodelled, func(what string) bool { return slices.Contains(atLoad, what) })
	if len(more) > 0 {
		return lackError(more)
	}
	return err
}

func lackError(lacked []string) error {
	return DeviceError{fmt.Errorf("the emulated device does not model %s", strings.Join(lacked, ", nor "))}
}

func (w *Watch) takeDeviceState() (*wire.DeviceState, error) {
	state, err := w.DeviceState(true)
	w.noteViolations(state)
	w.Unchecked = lists.Union(w.Unchecked, state.GetUnchecked()...)
	return state, err
}

func (w *Watch) noteViolations(state *wire.DeviceState) {
	for _, violation := range state.GetViolations() {
		w.Device.Harmed = w.Device.Harmed || !violation.GetHarmless()
		w.Note(report.NewFinding(report.DeviceFinding, "device: "+violation.GetTitle(), "", violation.GetDetail()))
	}
}

// deviceCounts counts what a device holds, but for the chunks and spare objects that a driver rightly keeps,
// and the CQs of the RDMA core.
func deviceCounts(state *wire.DeviceState, coreCQs int64) *agentpb.Counts {
	counts := map[string]int64{"pages lent to the device": int64(state.GetLentPages()), "cq in the device": -coreCQs}
	for _, object := range state.GetObjects() {
		// A driver may make each vector's EQ at its first use, and keep it.
		if !object.GetSpare() && object.GetKind() != wire.DeviceObject_EQ {
			counts[strings.ToLower(object.GetKind().String())+" in the device"]++
		}
	}
	for _, table := range state.GetTables() {
		if !table.GetRetains() {
			counts[strings.ToLower(table.GetKind().String())+" context chunks"] = int64(len(table.GetChunks()))
		}
	}
	return &agentpb.Counts{Objects: counts}
}

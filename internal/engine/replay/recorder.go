package replay

import (
	"context"

	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// A Recorder is a lab that notes what it has been asked since Begin.
type Recorder struct {
	lab.Lab
	Calls []*replayfile.Step
}

// Begin forgets the calls so far.
func (r *Recorder) Begin(seed uint64, settings *wire.DeviceSettings) error {
	r.Calls = nil
	return r.Lab.Begin(seed, settings)
}

// Execute leaves out the ops that were not reached. Of a batch that never ended, any may have been.
func (r *Recorder) Execute(process string, ops []*wire.Op) ([]*wire.Result, error) {
	results, err := r.Lab.Execute(process, ops)
	if err == nil {
		ops = ops[:len(results)]
	}
	for _, op := range ops {
		r.Calls = append(r.Calls, &replayfile.Step{Process: process, Act: &replayfile.Step_Op{Op: op}})
	}
	return results, err
}

// Kill is noted.
func (r *Recorder) Kill(process string) (wait func()) {
	r.Calls = append(r.Calls, &replayfile.Step{Process: process, Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{}}})
	return r.Lab.Kill(process)
}

// KillByOOM is noted.
func (r *Recorder) KillByOOM(process string) error {
	r.Calls = append(r.Calls,
		&replayfile.Step{Process: process, Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{ByOomKiller: true}}})
	return r.Lab.KillByOOM(process)
}

// Squeeze is noted when it begins.
func (r *Recorder) Squeeze(on bool) error {
	if on {
		r.Calls = append(r.Calls, &replayfile.Step{Act: &replayfile.Step_Squeeze{Squeeze: true}})
	}
	return r.Lab.Squeeze(on)
}

// Starve is noted before and after its body.
func (r *Recorder) Starve(afterBytes uint32, body func()) error {
	r.Calls = append(r.Calls, &replayfile.Step{Act: &replayfile.Step_Starve{Starve: afterBytes}, Cause: true})
	err := r.Lab.Starve(afterBytes, body)
	r.Calls = append(r.Calls, &replayfile.Step{Act: &replayfile.Step_Starve{}})
	return err
}

// Reload is noted.
func (r *Recorder) Reload() error {
	r.Calls = append(r.Calls, &replayfile.Step{Act: &replayfile.Step_Reload{Reload: &replayfile.Empty{}}})
	return r.Lab.Reload()
}

// SoftDevice notes the calls that make the device misbehave.
func (r *Recorder) SoftDevice() wire.SoftDeviceClient {
	if device := r.Lab.SoftDevice(); device != nil {
		return recordedDevice{device, r}
	}
	return nil
}

type recordedDevice struct {
	wire.SoftDeviceClient
	recorder *Recorder
}

func (d recordedDevice) Refuse(ctx context.Context, request *wire.RefuseRequest,
	options ...grpc.CallOption) (*wire.Armed, error) {
	d.recorder.Calls = append(d.recorder.Calls,
		&replayfile.Step{Act: &replayfile.Step_Delay{Delay: request.GetRefusal()}})
	return d.SoftDeviceClient.Refuse(ctx, request, options...)
}

func (d recordedDevice) Impair(ctx context.Context, impairment *wire.Impairment,
	options ...grpc.CallOption) (*wire.Armed, error) {
	for _, mishap := range impairment.GetMishaps() {
		d.recorder.Calls = append(d.recorder.Calls, &replayfile.Step{Act: &replayfile.Step_Mishap{Mishap: mishap}})
	}
	return d.SoftDeviceClient.Impair(ctx, impairment, options...)
}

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
	granted := false
	for i, op := range ops {
		if op.GetShortage() != nil {
			granted = err == nil && !results[i].Failed()
		}
		// A file has what was run, one step after another.
		if op.GetAfterRefusal() && granted {
			continue
		}
		op.AfterRefusal = false
		r.note(&replayfile.Step{Process: process, Act: &replayfile.Step_Op{Op: op}})
	}
	return results, err
}

// Faults are noted too. Memory pressure is noted when it begins, even where the target has none.
func (r *Recorder) Faults() lab.Faults {
	inner := r.Lab.Faults()
	noted := lab.Faults{
		Guest: inner.Guest, Disruptions: recordedDisruptions{inner.Disruptions, r},
		Kill: func(process string) (wait func()) {
			r.note(&replayfile.Step{Process: process, Act: &replayfile.Step_Kill{Kill: &replayfile.Kill{}}})
			return inner.Kill(process)
		},
		OOMKill: func(process string) error {
			kill := &replayfile.Kill{ByOomKiller: true}
			r.note(&replayfile.Step{Process: process, Act: &replayfile.Step_Kill{Kill: kill}})
			return inner.OOMKill(process)
		},
		Pressure: func(on bool) error {
			if on {
				r.note(&replayfile.Step{Act: &replayfile.Step_Squeeze{Squeeze: true}})
			}
			return inner.Pressure.Set(on)
		},
	}
	if inner.Kernel != nil {
		noted.Kernel = recordedKernel{inner.Kernel, r}
	}
	return noted
}

func (r *Recorder) note(step *replayfile.Step) { r.Calls = append(r.Calls, step) }

type recordedKernel struct {
	lab.KernelFaults
	recorder *Recorder
}

// FailSlab is noted before and after its body.
func (k recordedKernel) FailSlab(afterBytes uint32, body func()) error {
	k.recorder.note(&replayfile.Step{Act: &replayfile.Step_Starve{Starve: afterBytes}, Cause: true})
	defer k.recorder.note(&replayfile.Step{Act: &replayfile.Step_Starve{}})
	return k.KernelFaults.FailSlab(afterBytes, body)
}

func (k recordedKernel) Reload() error {
	k.recorder.note(&replayfile.Step{Act: &replayfile.Step_Reload{Reload: &replayfile.Empty{}}})
	return k.KernelFaults.Reload()
}

type recordedDisruptions struct {
	lab.Disruptions
	recorder *Recorder
}

func (d recordedDisruptions) Start(disruption *wire.Disruption) error {
	d.recorder.note(&replayfile.Step{Act: &replayfile.Step_Disruption{Disruption: disruption}, Cause: true})
	return d.Disruptions.Start(disruption)
}

// Info has a device that notes the calls that make it misbehave.
func (r *Recorder) Info() lab.Info {
	info := r.Lab.Info()
	if info.SoftDevice != nil {
		info.SoftDevice = recordedDevice{info.SoftDevice, r}
	}
	return info
}

type recordedDevice struct {
	wire.SoftDeviceClient
	recorder *Recorder
}

func (d recordedDevice) Refuse(ctx context.Context, request *wire.RefuseRequest,
	options ...grpc.CallOption) (*wire.Armed, error) {
	d.recorder.note(&replayfile.Step{Act: &replayfile.Step_Delay{Delay: request.GetRefusal()}})
	return d.SoftDeviceClient.Refuse(ctx, request, options...)
}

func (d recordedDevice) Impair(ctx context.Context, impairment *wire.Impairment,
	options ...grpc.CallOption) (*wire.Armed, error) {
	for _, mishap := range impairment.GetMishaps() {
		d.recorder.note(&replayfile.Step{Act: &replayfile.Step_Mishap{Mishap: mishap}})
	}
	return d.SoftDeviceClient.Impair(ctx, impairment, options...)
}

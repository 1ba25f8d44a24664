package stress

import (
	"google.golang.org/grpc"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/engine/aftermath"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/generator"
	"github.com/rdmacheck/rdmacheck/internal/engine/stress/history"
	"github.com/rdmacheck/rdmacheck/internal/lab"
)

// A target is a lab as the runner sees it.
type target struct {
	lab.Info
	lab    lab.Lab
	onTrip func()
	// holdings is nil unless a disruption may leave the checker in doubt of what exists.
	holdings aftermath.Holdings
}

func (t target) Execute(process string, batch []*wire.Op) ([]*wire.Result, error) {
	t.onTrip()
	results, err := t.lab.Execute(process, batch)
	if t.holdings != nil {
		t.holdings.Record(process, batch, results)
	}
	return results, err
}

func (t target) Apply(r *history.Record) (err error) {
	const wholeLog = 64 << 20
	ctx, cancel := t.Deadline(0)
	defer cancel()
	if r.GetKill() != history.Kill_NONE {
		delete(t.holdings, r.GetProcess())
	}
	switch {
	case r.LastBatch != nil:
		err = t.sacrifice(r.GetProcess(), r.GetLastBatch())
	case r.Disruption != nil:
		err = t.lab.Faults().Disruptions.Start(r.GetDisruption())
	case r.GetKill() == history.Kill_SIGKILL:
		t.lab.Faults().Kill(r.GetProcess())()
	case r.GetKill() == history.Kill_OOM:
		err = t.lab.Faults().OOMKill(r.GetProcess())
	case r.MemoryPressure != nil:
		err = t.lab.Faults().Pressure.Set(r.GetMemoryPressure())
	case r.Delay != nil:
		_, err = t.SoftDevice.Refuse(ctx, &wire.RefuseRequest{Refusal: r.GetDelay()})
	case r.Mishap != nil:
		// It replaces the last, whose count of packets would otherwise start again.
		_, err = t.SoftDevice.Impair(ctx, &wire.Impairment{Mishaps: []*wire.Mishap{r.GetMishap()}})
	case r.View != nil:
		r.View, err = t.SoftDevice.Inspect(ctx, &wire.InspectRequest{})
	case r.Packets != nil:
		r.Packets, err = t.SoftDevice.Packets(ctx, &wire.PacketsRequest{}, grpc.MaxCallRecvMsgSize(wholeLog))
	}
	return err
}

func canFire(info lab.Info, fault string) bool {
	switch fault {
	case generator.DeviceRefusal:
		return info.SoftDevice != nil
	case generator.PacketMishap:
		return info.SoftDevice != nil && info.Device.Advertises(wire.FeatureRC)
	case generator.DeviceDelay:
		return info.SoftDevice != nil && info.Node != nil
	case generator.MemoryPressure:
		return !info.Stack.InKernel || info.FailNth
	case generator.OOMKill:
		return info.Cgroups
	}
	return true
}

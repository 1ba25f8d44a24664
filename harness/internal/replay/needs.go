package replay

import (
	"maps"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/wire"
)

// migrate fills in the fields that a file may lack, from what it has.
func (f *File) migrate() {
	if function, isScanned := strings.CutPrefix(f.GetFinding().GetTitle(), "leak: memory from "); isScanned && f.Finding.Function == "" {
		f.Finding.Function, _, _ = strings.Cut(function, ",")
	}
}

// NeedsScan reports whether only kmemleak can show the finding.
func (f *File) NeedsScan() bool {
	return f.GetFinding().GetKind() == report.LeakFinding && f.GetFinding().GetFunction() != ""
}

// Lacking lists the monitors, features and faults that the file may need to show its finding, and that a ready lab is without.
func (f *File) Lacking(l lab.Lab) []string {
	has := map[string]bool{}
	for _, monitor := range f.monitors() {
		has["the monitor "+monitor] = slices.Contains(l.Stack().Monitors, monitor)
	}
	for _, step := range f.GetSteps() {
		op := step.GetOp()
		for feature, needed := range map[string]bool{
			wire.FeatureDCA:           op.GetOpen().GetDca() != nil || op.GetCreateQp().GetDca(),
			wire.FeaturePacketCredits: op.GetCreateQp().GetPacketCredits(),
			wire.FeatureSRQ:           op.GetCreateSrq() != nil || op.GetCreatePool() != nil,
			wire.FeatureXRC:           op.GetOpenXrcd() != nil,
		} {
			if needed && !slices.Contains(f.GetSettings().GetWithout(), feature) {
				has[feature] = l.Device().Advertises(feature)
			}
		}
		if _, inKernel := op.GetShortage().GetOf().(*wire.Shortage_KernelOperations); inKernel || step.GetStarve() > 0 {
			has["fault injection in the kernel"] = l.FailsInKernel()
		}
	}
	maps.DeleteFunc(has, func(_ string, has bool) bool { return has })
	return slices.Sorted(maps.Keys(has))
}

func (f *File) monitors() []string {
	switch kind := f.GetFinding().GetKind(); {
	case f.NeedsScan():
		return []string{agentpb.Kmemleak}
	case kind == report.DeviceFinding:
		return []string{lab.DeviceMonitor}
	case kind == report.KernelFinding:
		had := f.GetStack().GetMonitors()
		if len(had) == 0 && f.GetStack().GetKernel() == "debug" {
			had = []string{agentpb.KASAN, agentpb.Lockdep}
		}
		checkers := slices.DeleteFunc([]string{agentpb.KASAN, agentpb.Lockdep}, func(monitor string) bool { return !slices.Contains(had, monitor) })
		return append(checkers, agentpb.KernelLogMonitor)
	}
	return nil
}

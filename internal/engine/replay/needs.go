package replay

import (
	"maps"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/ops"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// Lacking lists the monitors, features and faults that the file may need to show its finding, and that a ready lab is
// without.
func Lacking(f *replayfile.File, l lab.Lab) []string {
	has := map[string]bool{}
	for _, monitor := range append(monitors(f), soleWitness(f)...) {
		has["the monitor "+monitor] = slices.Contains(l.Info().Stack.Monitors, monitor)
	}
	for _, step := range f.GetSteps() {
		op := step.GetOp()
		for _, feature := range ops.Features(op) {
			if !slices.Contains(f.GetSettings().GetWithout(), feature) {
				has[feature] = l.Info().Device.Advertises(feature)
			}
		}
		if _, inKernel := op.GetShortage().GetOf().(*wire.Shortage_KernelOperations); inKernel || step.GetStarve() > 0 {
			has["fault injection in the kernel"] = l.Info().FailNth
		}
	}
	maps.DeleteFunc(has, func(_ string, has bool) bool { return has })
	return slices.Sorted(maps.Keys(has))
}

func monitors(f *replayfile.File) []string {
	switch kind := f.GetFinding().GetKind(); {
	case f.NeedsScan():
		return []string{agentpb.Kmemleak}
	case kind == report.DeviceFinding:
		return []string{agentpb.DeviceMonitor}
	case kind == report.KernelFinding:
		checkers, had := []string{agentpb.KASAN, agentpb.Lockdep}, f.GetStack().GetMonitors()
		if len(had) > 0 || f.GetStack().GetKernel() != "debug" {
			checkers = lists.Keep(checkers, func(monitor string) bool { return slices.Contains(had, monitor) })
		}
		return append(checkers, agentpb.KernelLogMonitor)
	}
	return nil
}

// witnesses has the monitor that alone can give a finding with these words in it.
var witnesses = map[string]string{
	"UBSAN: ": agentpb.UBSAN, "ODEBUG: ": agentpb.DebugObjects, "DMA-API: ": agentpb.DMAAPI, "KCSAN: ": agentpb.KCSAN,
	"KFENCE: ": agentpb.KFENCE, "slub: ": agentpb.SlabPoison, "AddressSanitizer: ": agentpb.ASan,
	"not mapped for DMA": agentpb.DeviceDMA,
}

func soleWitness(f *replayfile.File) (names []string) {
	text := f.GetFinding().GetTitle() + "\n" + f.GetFinding().GetDetail()
	for words, monitor := range witnesses {
		if strings.Contains(text, words) && slices.Contains(f.GetStack().GetMonitors(), monitor) {
			names = append(names, monitor)
		}
	}
	return names
}

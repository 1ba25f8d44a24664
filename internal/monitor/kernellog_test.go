package monitor

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func checkLog(log string, switchedOff ...string) *Watch {
	w := NewWatch()
	w.log.WriteString(log)
	_ = kernelLog{}.Check(w, &End{Observation: &agentpb.Observation{SwitchedOff: switchedOff}})
	return w
}

func TestOnlyAFindingThatCanBringABreakdownAboutIsItsCause(t *testing.T) {
	const warning, crash = "WARNING: CPU: 0 PID: 1 at a.c:1 put+0x1/0x2\n", "Kernel panic - not syncing: lost\n"
	const stall = "INFO: task a:1 blocked for more than 30 seconds.\n"
	killed, late := errors.New("the plugin was killed"), status.Error(codes.DeadlineExceeded, "late")
	for _, c := range []struct {
		log       string
		silent    bool
		failure   error
		explained bool
	}{
		{warning, false, killed, false}, {warning, true, late, false}, {crash, false, killed, true},
		{stall, false, killed, false}, {stall, false, late, true}, {stall, true, killed, true},
	} {
		w := checkLog(c.log)
		w.Silent = c.silent
		o := w.Take().Observation(c.failure)
		g := NewWithT(t)
		g.Expect(o.Findings).To(HaveExactElements(HaveField("Kind", report.KernelFinding)))
		g.Expect(o.Gaps[0].Cause != nil).To(Equal(c.explained), "%+v", c)
	}
}

func TestACheckerThatRunsOutOfRoomLeavesAGapAndNoFinding(t *testing.T) {
	w := checkLog("[    1.000000] BUG: MAX_LOCKDEP_CHAINS too low!\n", "lockdep")
	NewWithT(t).Expect(w.Take().Observation(nil)).
		To(And(HaveField("Findings", BeEmpty()), HaveField("Gaps", HaveLen(1))))
}

func TestDMAMappingsThatOutliveTheirDriverAreALeak(t *testing.T) {
	w := checkLog(`[   31.731099] ------------[ cut here ]------------
[   31.731723] DMA-API: pci 0000:00:02.0: device driver has pending DMA allocations while released from device [count=9]
[   31.732672] WARNING: CPU: 0 PID: 45 at kernel/dma/debug.c:862 dma_debug_device_change+0x28e/0x3f0
`)
	NewWithT(t).Expect(w.Take().Findings).
		To(HaveExactElements(And(HaveField("Kind", report.LeakFinding), HaveField("Title", "leak: DMA mappings"))))
}

func TestLockdepIsBlindAfterItsFirstReport(t *testing.T) {
	w := checkLog("[    1.000000] WARNING: possible circular locking dependency detected\n", "lockdep")
	NewWithT(t).Expect(w.Take().Observation(nil).Gaps).
		To(HaveExactElements(HaveField("Cause.Title", HavePrefix("lockdep: circular locking"))))
}

func TestAReportThatIsReadWhileItIsPrintedIsReadToItsEnd(t *testing.T) {
	w := NewWatch()
	w.log.WriteString("INFO: task a:1 blocked for more than 30 seconds.\n")
	w.Observe = func(*agentpb.ObserveRequest) (*agentpb.Observation, error) {
		return &agentpb.Observation{KernelLog: "task:a state:D stack:0 pid:1\nCall Trace:\n <TASK>\n" +
			" schedule+0x27/0xf0\n __rxe_cleanup+0x105/0x140 [rdma_rxe]\n </TASK>\n"}, nil
	}
	w.readWholeReports()
	NewWithT(t).Expect(w.TakeBetweenSpecs()).To(HaveExactElements(HaveField("Title", "hung task in __rxe_cleanup")))
}

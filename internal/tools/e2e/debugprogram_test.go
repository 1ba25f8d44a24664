//go:build debugkernel

package e2e_test

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestDebugSweepOfACommandFindsALeakWhichItsOneCommandRepeats(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_queue.c", `\tkfree\(ip\);`, "")
	sweep := sweepInGuest(t, "--module", module, "--point", "rxe_create_cq", "--",
		"mckey", "-b", "192.0.2.1", "-m", "239.0.0.1", "-s", "-C", "1")
	found := sweep.exits(1).report().Findings
	sweep.Expect(found).To(HaveExactElements(And(
		HaveField("Title", "leak: memory from rxe_create_mmap_info, after a failure in do_mmap_info during create-cq"),
		HaveField("Points", HaveExactElements(HaveField("Case", "command"))))))

	again := typed(t, found[0].Points[0].Repeat).exits(1).report()
	sweep.Expect(again).To(And(HaveField("Sweep", HaveExactElements(HaveField("Points", 1))),
		HaveField("Findings", HaveExactElements(HaveField("Title", found[0].Title)))))
}

func TestDebugSweepReachesWhatAKernelThreadDoesForAProgram(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_verbs.c", `(?s)(static int rxe_create_ah\(.*?;\n\n)`,
		"${1}if (current->flags & PF_WQ_WORKER) { void *p = kmalloc(8, GFP_ATOMIC); WARN_ON(!p); kfree(p); }\n")
	sweep := sweepInGuest(t, "--module", module, "--workload", "rdmacm", "--case", "rping-rejected",
		"--point", "rxe_create_ah").exits(1).says("cm_work_handler")
	sweep.Expect(newTitles(sweep.report())).To(HaveExactElements("WARNING in rxe_create_ah"))
}

func TestDebugAFailedProbeMustLeakNothingAndLetTheNextOneWork(t *testing.T) {
	parallel(t)
	// One failure leaves a mark on an interface, which outlives the module. The other leaks.
	module := brokenRxe(t, "rxe.c", `(?s)(int rxe_add\(.*?\{\n)`, `
		static noinline __noclone int planted(void)
		{
			void *first = kmalloc(64, GFP_KERNEL), *second;

			if (!first) {
				init_net.loopback_dev->group = 7;
				return -ENOMEM;
			}
			second = kmalloc(32, GFP_KERNEL);
			if (!second)
				return -ENOMEM;
			kfree(first);
			kfree(second);
			return init_net.loopback_dev->group ? -EBUSY : 0;
		}
		${1} if (planted()) return -ENOMEM;`)
	sweep := sweepInGuest(t, "--module", module, "--verb", "probe", "--point", "planted").exits(1)
	sweep.Expect(newTitles(sweep.report())).To(ConsistOf(
		"the driver does not probe, after a failure in planted during probe",
		"leak: memory from planted, after a failure in planted during probe"))
}

func TestDebugAStallWidensEachWindowThatHasAnAllocation(t *testing.T) {
	parallel(t)
	// A busy host may hold up one window, but not all three.
	module := brokenRxe(t, "rxe_verbs.c", `(?s)(static int rxe_create_cq\(.*?;\n\n)`, `${1}
		#define WIDE ({ ktime_t t = ktime_get(); kfree(kmalloc(8, GFP_KERNEL)); ktime_ms_delta(ktime_get(), t) >= 4; })
		WARN_ON(WIDE && WIDE && WIDE);`)
	under := func(fault string) *invocation {
		return onAdapter(t, "rxe", "run", "--kernel", "debug", "--module", module, "--workload", "rdmacm",
			"--case", "rping", "--fault", fault)
	}
	under("none").exits(0)
	stalled := under("stall").exits(1)
	stalled.Expect(newTitles(stalled.report())).To(HaveExactElements("WARNING in rxe_create_cq"))
}

// The race is hns's own. The sleep only makes each unload lose it.
func TestDebugMeasureKeepsItsFiguresAfterAKnownCrashInAnUnload(t *testing.T) {
	parallel(t)
	module := brokenDriver(t, "hw/hns", "hns_roce_hw_v2.c", `(?s)(static bool left_sw_wc\(.*?sq_node\) \{)`,
		`${1} msleep(300);`) + "/hns-roce-hw-v2.ko"
	run := onAdapter(t, "hns", "measure", "ctxmem", "--up-to", "10", "--kernel", "debug", "--module", module).exits(0)
	run.Expect(run.report().Findings).To(ContainElement(
		And(HaveField("Title", HaveSuffix("in hns_roce_v2_req_notify_cq")), HaveField("Known", true))))
	run.Expect(run.measured("held").figures("MRs")).To(HaveKey(10))
}

// A whole sweep of each takes hours, and is a part of the benchmark of coverage.
func TestDebugSweepOfRemovalAndOfSomeProgramsFindsOnlyWhatIsKnown(t *testing.T) {
	parallel(t)
	for _, plugin := range plugins {
		removal := onAdapter(t, plugin, "sweep", "--verb", "remove/rdma").exits(0)
		removal.Expect(removal.report().Sweep).To(HaveExactElements(HaveField("Points", BeNumerically(">", 5))))
		programs := onAdapter(t, plugin, "sweep", "--workload", "pyverbs,admin", "--case", "test_pd,resources").exits(0)
		programs.Expect(programs.report().Sweep).To(ContainElement(HaveField("Points", BeNumerically(">", 10))))
	}
}

//go:build debugkernel

package e2e_test

import (
	"errors"
	"os"
	"regexp"
	"runtime"
	"strconv"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/tools/scratchtree"
)

var debugMonitors = ConsistOf("kernel-log", "resources", "kasan", "ubsan", "debug-objects", "dma-api", "lockdep",
	"kmemleak")

func sweepInGuest(t *testing.T, arguments ...string) *invocation {
	t.Helper()
	return rdmacheck(t, append([]string{"sweep", "--plugin", "rxe", "--target", "vm"}, arguments...)...)
}

// debugSource builds the debug kernel if need be.
func debugSource(t *testing.T) string {
	t.Helper()
	build := rdmacheck(t, "exec", "--kernel", "debug", "--", "uname", "-r").exits(0).says("-debug")
	source, err := scratchtree.DebugSource()
	build.Expect(err).NotTo(HaveOccurred())
	return source
}

// editedKernel is for a test that is not parallel, since there is one such tree.
func editedKernel(t *testing.T, edits ...scratchtree.Edit) scratchtree.Tree {
	t.Helper()
	debugSource(t)
	tree, err := scratchtree.Open(t.Context())
	NewWithT(t).Expect(errors.Join(err, tree.Apply(edits...))).To(Succeed())
	return tree
}

func brokenRxe(t *testing.T, file, pattern, replacement string) (module string) {
	t.Helper()
	return brokenDriver(t, "sw/rxe", file, pattern, replacement) + "/rdma_rxe.ko"
}

// brokenDriver builds a driver with one edit, outside the kernel's folder.
func brokenDriver(t *testing.T, driver, file, pattern, replacement string) (dir string) {
	t.Helper()
	source, dir := debugSource(t), t.TempDir()+"/driver"
	build := command(t, "make", "-j"+strconv.Itoa(runtime.NumCPU()), "-C", source, "M="+dir, "modules")
	build.Expect(os.CopyFS(dir, os.DirFS(source+"/drivers/infiniband/"+driver))).To(Succeed())
	edit := scratchtree.Edit{File: file, Pattern: pattern, Replacement: replacement}
	build.Expect(scratchtree.Tree{Dir: dir}.Apply(edit)).To(Succeed())
	build.exits(0)
	return dir
}

func TestDebugSweepOfTheUnchangedDriverFindsOnlyWhatIsKnown(t *testing.T) {
	parallel(t)
	sweep := sweepInGuest(t).exits(0)
	report := sweep.report()
	sweep.Expect(report).
		To(And(HaveField("Monitors", debugMonitors), HaveField("Findings", HaveEach(HaveField("Known", true)))))
	sweep.Expect(report.Sweep).
		To(ContainElement(And(HaveField("Verb", "create-qp/rc"), HaveField("Points", BeNumerically(">", 25)),
			HaveField("Kinds", And(HaveKey("malloc"), HaveKey("slab"), HaveKey("page"), HaveKey("user-copy"))))))
}

func TestDebugSweepOnHnsFindsOnlyWhatIsKnown(t *testing.T)  { testDebugSweepOnAdapter(t, "hns") }
func TestDebugSweepOnMlx5FindsOnlyWhatIsKnown(t *testing.T) { testDebugSweepOnAdapter(t, "mlx5") }

func testDebugSweepOnAdapter(t *testing.T, plugin string) {
	parallel(t)
	sweep := onAdapter(t, plugin, "sweep").exits(0)
	sweep.Expect(sweep.report().Sweep).To(ContainElement(And(HaveField("Verb", "create-srq/basic"),
		HaveField("Kinds", And(HaveKey("malloc"), HaveKey("slab"), HaveKey("user-copy"), HaveKey("command"))))))
}

func TestDebugRunOfTheUnchangedDriverConforms(t *testing.T) {
	parallel(t)
	run := inGuest(t, "--kernel", "debug").exits(0)
	run.Expect(run.report()).To(And(HaveField("Monitors", debugMonitors),
		HaveField("Findings", Not(ContainElement(HaveField("Known", false))))))
}

func TestDebugSweepTracesALeakToItsPoint(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_queue.c", `\tkfree\(ip\);`, "")
	sweep := sweepInGuest(t, "--module", module, "--verb", "alloc-pd,create-cq/small,dealloc-pd").exits(1)
	sweep.Expect(sweep.report().Findings).To(HaveExactElements(And(
		HaveField("Title", HavePrefix("leak: memory from rxe_create_mmap_info")),
		HaveField("Points", HaveExactElements(And(HaveField("Verb", "create-cq/small"),
			HaveField("Point", HavePrefix("user-copy in do_mmap_info"))))))))
	// The leak's own stack, and that of the failure.
	sweep.Expect(sweep.output).To(And(
		MatchRegexp(`rxe_create_mmap_info\+\S+ \[rdma_rxe\] include/linux/slab.h:\d+ .*, `+
			`inlined at \S+/rxe_mmap.c:\d+`),
		MatchRegexp(`  do_mmap_info\+\S+ \[rdma_rxe\] .*/rxe_queue.c:\d+\n`),
		MatchRegexp(`  __x64_sys_ioctl\+\S+ .*fs/ioctl.c:\d+`)))
}

func TestDebugSweepLosesOnlyThePointThatCrashes(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_queue.c", `if \(!q\)`, "if (false)")
	sweep := sweepInGuest(t, "--module", module, "--verb", "create-cq/small").exits(1)
	report := sweep.report()
	sweep.Expect(report.Findings).To(HaveExactElements(And(
		HaveField("Title", HaveSuffix(" in rxe_queue_init")),
		HaveField("Points", HaveExactElements(HaveField("Point", HavePrefix("slab in rxe_queue_init")))))))
	swept := report.Sweep[0]
	sweep.Expect(swept.Points).To(And(BeNumerically(">", 15), Equal(swept.Refused+swept.Absorbed+1)))
}

// The points before this one differ from call to call, with the QP's number.
func TestDebugSweepHitsALatePointWhoseNumberShifts(t *testing.T) {
	parallel(t)
	dir := brokenDriver(t, "hw/hns", "hns_roce_qp.c", `ibdev_err\(ibdev, "copy qp resp failed!\\n"\);`,
		`char *name = kstrdup(ibdev->name, GFP_KERNEL); kfree(name); ibdev_err(ibdev, "%c\n", READ_ONCE(*name));`)
	sweep := rdmacheck(t, "sweep", "--plugin", "hns", "--target", "vm", "--module", dir+"/hns-roce-hw-v2.ko", "--verb",
		"create-qp/rc").exits(1)
	sweep.Expect(newTitles(sweep.report())).
		To(HaveExactElements(HavePrefix("KASAN: use-after-free in hns_roce_create_qp")))
	sweep.Expect(sweep.output).NotTo(ContainSubstring("could not be hit"))
}

func TestDebugSweepIsAnErrorIfAPointInTheDriverCannotBeHit(t *testing.T) {
	parallel(t)
	// Only a dry run arms so large a count.
	module := brokenRxe(t, "rxe_verbs.c", `(?s)(static int rxe_alloc_pd\(.*?;\n\n)`,
		"${1}if (current->fail_nth > 1000) kfree(kzalloc(8, GFP_KERNEL));\n")
	sweepInGuest(t, "--module", module, "--verb", "alloc-pd").exits(3).says("could not be hit", "slab in rxe_alloc_pd")
}

func TestDebugADriverThatCrashesInItsProbeOrRefusesToOpenHasFailed(t *testing.T) {
	parallel(t)
	for title, module := range map[string]string{
		"NULL dereference in rxe_add": brokenRxe(t, "rxe.c", `rxe_set_mtu\(rxe, mtu\);`,
			"rxe_set_mtu(rxe, READ_ONCE(rxe->ib_dev.port_data->cache.lmc));"),
		"the device is unusable: open fails with EIO": brokenRxe(t, "rxe_verbs.c",
			`rxe_add_to_pool\(&rxe->uc_pool, uc\)`, "uc ? -EIO : 0"),
	} {
		run := inGuest(t, "--kernel", "debug", "--module", module, "--rule", "SRQ-3", "--fault", "none", "--bisect").
			exits(1).says("the kernel's log ends")
		run.Expect(newTitles(run.report())).To(ContainElement(title))
	}
}

func TestDebugASpecWhoseGuestDiedUnscannedIsNoPass(t *testing.T) {
	parallel(t)
	debugSource(t)
	arguments := []string{"--kernel", "debug", "--fault", "none", "--rule", "NO-HARM,FAKE-PANIC"}
	run := selftest(t, arguments...).exits(1)
	run.Expect(run.report().verdicts()).To(HaveKeyWithValue("NO-HARM trigger [none]", "error"))
	run = selftest(t, append(arguments, "--known", knownList(t, 1, "title: 'panic: fake'"))...).exits(0).
		says("before kmemleak could scan it")
	run.Expect(run.report().verdicts()).To(And(HaveKeyWithValue("NO-HARM trigger [none]", "skipped"),
		HaveKeyWithValue("FAKE-PANIC recovery [none]", "pass")))
}

func TestDebugSweepReachesWhatOnlyFirstUseAllocates(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_verbs.c", `(?s)(static int rxe_alloc_pd\(.*?;\n\n)`,
		"${1}static int *once;\nif (udata && !once) { once = kmalloc(sizeof *once, GFP_KERNEL); WARN_ON(!once); }\n")
	sweep := sweepInGuest(t, "--module", module, "--verb", "alloc-pd").exits(1).
		says("alloc-pd, at first use: slab in rxe_alloc_pd")
	sweep.Expect(sweep.report().Findings).To(ContainElement(HaveField("Title", "WARNING in rxe_alloc_pd")))
}

func TestDebugStressGoesOnAfterACrashWhichItsProgramReproduces(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_srq.c", `srq->limit = attr->srq_limit;`, "srq->ibsrq.ext.cq->cqe = attr->srq_limit;")
	guest := []string{"--kernel", "debug", "--module", module}
	run := stress(t, 3, append(guest, "--plugin", "rxe", "--target", "vm", "--phase", "calm")...).exits(1)
	report := run.report()
	run.Expect(report.Findings).To(HaveExactElements(HaveField("Title", "NULL dereference in rxe_srq_from_attr")))
	run.Expect(report.Stress).
		To(HaveExactElements(And(HaveField("Episodes", 3), HaveField("Restarts", report.Findings[0].Count))))

	rdmacheck(t, "replay", run.out()+"/replay-1.json", "--repeat", "1", "--shrink", "--emit-c").exits(1).
		says("Hit rate: 1 of 1")
	run.Expect(run.file("out/replay-1-repro/config")).To(ContainSubstring("CONFIG_KASAN=y"))
	build := command(t, "cc", "-o", "repro", run.out()+"/replay-1-repro/repro.c", "-libverbs", "-lpthread").exits(0)
	rdmacheck(t, append(append([]string{"exec"}, guest...), "--", build.Dir+"/repro")...).exits(1).
		says("NULL dereference in rxe_srq_from_attr")
	rdmacheck(t, "exec", "--kernel", "debug", "--", build.Dir+"/repro").exits(0)
}

func TestDebugReplayOfASweepAimsAtItsPoint(t *testing.T) {
	parallel(t)
	module := brokenRxe(t, "rxe_queue.c", `if \(!q\)`, "if (false)")
	sweep := sweepInGuest(t, "--module", module, "--verb", "create-cq/small").exits(1)
	rdmacheck(t, "replay", sweep.out()+"/replay-1.json", "--repeat", "2", "--emit-c").exits(1).says("Hit rate: 2 of 2")
	build := command(t, "cc", "-o", "repro", sweep.out()+"/replay-1-repro/repro.c", "-libverbs", "-lpthread").exits(0)
	rdmacheck(t, "exec", "--kernel", "debug", "--module", module, "--", build.Dir+"/repro").exits(1).
		says(" in rxe_queue_init")
}

func TestDebugTreeFollowsEdits(t *testing.T) {
	g, tree := NewWithT(t), editedKernel(t)
	inGuest(t, "--kernel", tree.Dir, "--rule", "SRQ-8", "--fault", "none", "--bisect").exits(0)

	g.Expect(tree.Apply(scratchtree.Appending("#error a slip\n"))).To(Succeed())
	inGuest(t, "--kernel", tree.Dir, "--bisect").exits(125).
		says("the kernel does not compile", scratchtree.Edited, "#error a slip")

	g.Expect(tree.Apply(scratchtree.Edit{File: scratchtree.Edited, Pattern: "#error a slip",
		Replacement: "static int edited = 42;\nmodule_param(edited, int, 0444);"})).To(Succeed())
	run := rdmacheck(t, "exec", "--kernel", tree.Dir, "--", "cat", "/sys/module/rdma_rxe/parameters/edited").exits(0).
		says("42\n")
	g.Expect(regexp.MustCompile(`compiling drivers/\S+`).FindAllString(run.output, -1)).
		To(ConsistOf(HaveSuffix("/rxe_verbs.o")))
}

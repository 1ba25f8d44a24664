package kernellog_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
)

// The logs in this file are written, not captured; see testdata/README.md.

const (
	fence   = "==================================================================\n"
	cut     = "------------[ cut here ]------------\n"
	task    = "\nCPU: 0 UID: 0 PID: 9 Comm: a Not tainted 7.3.0 #1"
	listed  = "\n memcpy+0x1/0x9\n acme_arm+0x1/0x9 [acme]\n acme_write+0x1/0x9 [acme]\n"
	freedBy = "\nfreed by task 9 on cpu 0 at 1.5s:\n acme_free+0x1/0x9 [acme]\n" + task + "\n" + fence
	racer   = "\nwrite to 0xffff888000817e68 of 4 bytes by interrupt on cpu 1:\n acme_tick+0x1/0x9 [acme]\n"
	worker  = task + "\nCall Trace:\n <TASK>\n dump_stack_lvl+0x1/0x9\n process_one_work+0x1/0x9\n </TASK>\n"
	spinner = task + "\nRIP: 0010:native_queued_spin_lock_slowpath+0x1/0x9\nCall Trace:\n <NMI>\n ? " +
		"watchdog_overflow_callback+0x1/0x9\n </NMI>\n" +
		" <TASK>\n _raw_spin_lock_irqsave+0x1/0x9\n acme_arm+0x1/0x9 [acme]\n </TASK>\n"
	preemptible = "\ncaller is acme_arm+0x1/0x9 [acme]" + task +
		"\nCall Trace:\n <TASK>\n dump_stack_lvl+0x1/0x9\n check_preemption_disabled+0x1/0x9\n acme_arm+0x1/0x9 " +
		"[acme]\n </TASK>\n"
	warning = "WARNING: lib/a.c:1 at acme_arm+0x1/0x9 [acme], CPU#0: a/9\n"
	modules = "Modules linked in: acme" + task + lockingTrace
	trap    = "Oops: invalid opcode: 0000 [#1] SMP" + task + lockingTrace
)

// Each log is one whole report. The traits are those of its Fatal, Stalls and Blinds that are set.
var bugForms = []struct{ log, title, traits string }{
	{fence + "BUG: KFENCE: use-after-free read in memcpy+0x1/0x9\n\nUse-after-free read at 0x00000000c0ffee00 (in " +
		"kfence-#7):" + listed + freedBy, "KFENCE: use-after-free in acme_arm", ""},
	{fence + "BUG: KFENCE: out-of-bounds write in memcpy+0x1/0x9\n\nOut-of-bounds write at 0x00000000c0ffee00 (1B " +
		"right of kfence-#7):" + listed + freedBy, "KFENCE: out-of-bounds in acme_arm", ""},
	{fence + "BUG: KFENCE: memory corruption in acme_arm+0x1/0x9 [acme]\n" + listed + freedBy,
		"KFENCE: memory corruption in acme_arm", ""},
	{fence + "BUG: KFENCE: invalid read in memcpy+0x1/0x9\n" + listed + freedBy,
		"KFENCE: invalid access in acme_arm", ""},
	{"BUG: KFENCE: invalid free in acme_arm+0x1/0x9 [acme]\n", "KFENCE: invalid free in acme_arm", ""},
	{fence + "BUG: KFENCE: invalid free in acme_arm+0x1/0x9 [acme]\n" + listed + freedBy +
		"Kernel panic - not syncing: kfence.fault=panic set ...\n", "KFENCE: invalid free in acme_arm", "fatal"},
	{fence + "BUG: KMSAN: uninit-value in memcpy+0x1/0x9" + listed +
		"\nUninit was created at:\n acme_alloc+0x1/0x9 [acme]\n" + task + "\n" + fence,
		"KMSAN: uninit-value in acme_arm", ""},
	{fence + "BUG: KMSAN: kernel-infoleak in _copy_to_user+0x1/0x9\n _copy_to_user+0x1/0x9\n acme_query+0x1/0x9 " +
		"[acme 0123abcd]\n" + fence, "KMSAN: kernel-infoleak in acme_query", ""},
	{fence + "BUG: KCSAN: data-race in acme_tick [acme] / memcpy\n" + racer + "\nread by task 9:" + listed + fence,
		"KCSAN: data-race in acme_arm", ""},
	{fence + "BUG: KCSAN: data-race in acme_tick [acme] / memcpy\n\nread by task 9:" + listed + racer + fence,
		"KCSAN: data-race in acme_arm", ""},
	{fence + "BUG: KCSAN: assert: race in acme_tick+0x1/0x9 [acme]\n" + racer + fence,
		"KCSAN: assert: race in acme_tick", ""},

	{"BUG: workqueue leaked lock or atomic: kworker/0:1/0x00000001/9\n     last function: acme_work [acme]" + worker,
		"workqueue leaked a lock or atomic in acme_work", ""},
	{"BUG: workqueue leaked atomic, lock or RCU: kworker/0:1[9]\n     preempt=0x00000000 lock=0->1 RCU=0->0 " +
		"workfn=acme_work [acme]" + worker, "workqueue leaked a lock or atomic in acme_work", ""},
	{"BUG: using smp_processor_id() in preemptible [00000000] code: a/9" + preemptible,
		"smp_processor_id() while preemptible in acme_arm", ""},
	{"BUG: using __this_cpu_add() in preemptible [00000000] code: a/9" + preemptible,
		"__this_cpu_add() while preemptible in acme_arm", ""},
	{"BUG: assuming atomic context at a.c:1" + lockingTrace, "assuming atomic context in acme_arm", ""},
	{"BUG: assuming non migratable context at a.c:1" + lockingTrace, "assuming non migratable context in acme_arm", ""},
	{"BUG: scheduling in a non-blocking section: a/9/1" + lockingTrace,
		"scheduling while non-blocking in acme_arm", ""},
	{"BUG: rwlock wrong owner on CPU#0, a/9, ffff888000817e68" + lockingTrace, "rwlock wrong owner in acme_arm", ""},
	{"softirq: huh, entered softirq 6 TASKLET 00000000c0ffee00 with preempt_count 00000100, exited with " +
		"00000101?\n", "TASKLET softirq leaked its preempt count", ""},
	{`irq 11: nobody cared (try booting with the "irqpoll" option)` + lockingTrace, "unhandled interrupt", ""},
	{"WARNING: Nested lock was not taken" + lockingTrace, "lockdep: nested lock not taken in acme_arm", ""},
	{"WARNING: bad contention detected!" + lockingTrace, "lockdep: bad contention in acme_arm", ""},
	{"BUG: looking up invalid subclass: 8" + lockingTrace, "lockdep: invalid subclass in acme_arm", ""},

	{"BUG: Bad rss-counter state mm:00000000c0ffee00 type:MM_ANONPAGES val:1\n", "bad RSS counter", ""},
	{"BUG: Bad rss-counter state mm:00000000c0ffee00 type:MM_FILEPAGES val:-2 Comm:a Pid:9\n", "bad RSS counter", ""},
	{"BUG: non-zero pgtables_bytes on freeing mm: 4096\n", "leaked page tables", ""},
	{"BUG: Bad page cache in process a  pfn:01f73" + lockingTrace, "bad page cache in acme_arm", ""},
	{"BUG: Bad page state: 12 messages suppressed\n", "bad page state", ""},
	{"pagealloc: memory corruption" + lockingTrace, "page poison overwritten", ""},
	{"BUG: mempool element poison mismatch" + lockingTrace, "mempool poison overwritten", ""},
	{"acme 0000:00:01.0: dma_pool_destroy acme_cmd busy\n", "DMA pool: busy", ""},
	{"acme 0000:00:01.0: pool_block_err acme_cmd, dma 0x0000000001000000 already free\n", "DMA pool: already free", ""},
	{"acme 0000:00:01.0: dma_pool_free acme_cmd, 00000000c0ffee00/0x0000000001000000 (bad dma)\n",
		"DMA pool: bad dma", ""},

	{"NMI watchdog: Watchdog detected hard LOCKUP on cpu 1" + spinner, "hard lockup in acme_arm", "stalls"},
	{"watchdog: CPU1: Watchdog detected hard LOCKUP on cpu 1" + spinner + "Kernel panic - not syncing: Hard LOCKUP\n",
		"hard lockup in acme_arm", "fatal stalls"},
	{"rcu: INFO: rcu_preempt detected stall, but suppressed full report due to a stuck CSD-lock.\n",
		"RCU stall", "stalls"},
	{"BUG: workqueue lockup - pool cpus=0 node=0 flags=0x0 nice=0 stuck for 35s!\nShowing busy workqueues and worker " +
		"pools:\nworkqueue events: flags=0x0\n    pending: a\n", "workqueue lockup", "stalls"},
	{"unregister_netdevice: waiting for eth0 to become free. Usage count = 2\n",
		"unregister_netdevice: waiting", "stalls"},
	{"unregister_netdevice: waiting for eth0 to become free. Usage count = 2\nref_tracker: netdev@00000000c0ffee00 " +
		"has 1/1 users at" + listed, "unregister_netdevice: waiting in acme_arm", "stalls"},
	{"INFO: task a:9 blocked for more than 30 seconds." + lockingTrace + "INFO: task a:9 is blocked on a mutex " +
		"likely owned by task b:8.\ntask:b state:S\nCall Trace:\n owner+0x1/0x9\n", "hung task in acme_arm", "stalls"},

	{"BUG: MAX_LOCKDEP_CHAINS too low!\nturning off the locking correctness validator." + lockingTrace,
		"lockdep: MAX_LOCKDEP_CHAINS too low", "blinds"},
	{"WARNING: chain_key collision" + lockingTrace, "lockdep: chain key collision", "blinds"},

	// These come as a WARN, a BUG or a trap, and are titled as that.
	{cut + "DMA-API: acme 0000:00:01.0: device driver tries to free DMA memory it has not allocated\n" + warning +
		modules, "WARNING in acme_arm", ""},
	{cut + "memcpy: detected buffer overflow: 9 byte write of buffer size 8\n" + warning + modules,
		"WARNING in acme_arm", ""},
	{cut + "BUG: Dentry 00000000c0ffee00 still in use (1)\n" + warning + modules, "WARNING in acme_arm", ""},
	{cut + warning + "BUG: Dentry 00000000c0ffee00 still in use (1)\n" + modules, "WARNING in acme_arm", ""},
	{"BUG: key ffff888000817e68 has not been registered!\n" + cut + "DEBUG_LOCKS_WARN_ON(1)\n" + warning + modules,
		"WARNING in acme_arm", ""},
	{"usercopy: Kernel memory exposure attempt detected from SLUB object 'a' (offset 0, size 9)!\n" + cut +
		"kernel BUG at mm/usercopy.c:1!\n" + trap, "kernel BUG in acme_arm", "fatal"},
	{"detected buffer overflow in memcpy\n" + cut + "kernel BUG at lib/string_helpers.c:1!\n" + trap,
		"kernel BUG in acme_arm", "fatal"},
	{"CFI failure at acme_arm+0x1/0x9 [acme] (no target information)\n" + trap, "invalid opcode in acme_arm", "fatal"},

	// No kernel prints these, so far.
	{"BUG: the frobnicator is on fire!\n", "BUG: the frobnicator is on fire", ""},
	{"WARNING: odd state 3 of acme_0" + task + lockingTrace, "WARNING: odd state N of acme_N in acme_arm", ""},
	{"[ BUG: Invalid frob context ]" + task + lockingTrace, "BUG: Invalid frob context in acme_arm", ""},
	{"BUG: a\x1b[2J\tb\n", "BUG: a [N b", ""},
	{"BUG: " + strings.Repeat("x", 999) + "\n", "BUG: " + strings.Repeat("x", 95), ""},
}

func traits(r kernellog.Report) string {
	var set []string
	for name, is := range map[string]bool{"fatal": r.Fatal, "stalls": r.Stalls, "blinds": r.Blinds} {
		if is {
			set = append(set, name)
		}
	}
	slices.Sort(set)
	return strings.Join(set, " ")
}

// stamp puts a time before each line, as the kernel does.
func stamp(log string) string {
	var stamped strings.Builder
	for text := range strings.Lines(log) {
		stamped.WriteString("[    1.000000] " + text)
	}
	return stamped.String()
}

func TestEachFormOfBug(t *testing.T) {
	const before, after = "acme: link up\n", "FAULT_INJECTION: forcing a failure.\nCall Trace:\n bystander+0x1/0x9\n"
	for _, c := range bugForms {
		t.Run(c.title, func(t *testing.T) {
			expectTitles(t, c.log, c.title)
			r := onlyReport(t, stamp(before+c.log+after))
			if r.Title != c.title || traits(r) != c.traits || r.Text != stamp(c.log) ||
				r.Function != "" && !slices.Contains(r.Frames, r.Function) {
				t.Errorf("report = %+v, want %+v", r, c)
			}
		})
	}
}

// If one report took in the next, a known entry for the first would excuse both.
func TestNoBugHidesAnotherTasksNextOne(t *testing.T) {
	for _, first := range []string{warning + modules, trap, "BUG: new\n", "BUG: MAX_LOCKDEP_KEYS too low!" + task +
		lockingTrace, "BUG: scheduling while atomic: a/9/0x2" + task + lockingTrace} {
		first = strings.ReplaceAll(first, "PID: 9", "PID: 8")
		for _, c := range bugForms {
			expectTitles(t, first+c.log+"WARNING: last\n", titles(first)[0], c.title, "WARNING: last")
		}
	}
}

func TestAWrongPreemptCountHidesNoDamage(t *testing.T) {
	const first = "BUG: scheduling while atomic: a/9/0x2" + task + lockingTrace
	for log, want := range map[string]string{
		"BUG: KASAN: use-after-free in acme_arm+0x1/0x9 [acme]" + task +
			lockingTrace: "KASAN: use-after-free in acme_arm",
		cut + "refcount_t: underflow; use-after-free.\n" + warning +
			modules: "refcount: underflow in acme_arm",
		"BUG: Bad rss-counter state mm:0 type:MM_ANONPAGES val:1\n": "bad RSS counter",
		"BUG: new\n": "BUG: new",
	} {
		expectTitles(t, first+log, "scheduling while atomic in acme_arm", want)
	}
}

func TestAnUnknownBugKeepsItsTitleBetweenRuns(t *testing.T) {
	for _, pair := range [][2]string{
		{"at ffff888000817e68 pfn:01f73 (____ptrval____)", "at ffffffffdeadbeef pfn:f0a2c 00000000c0ffee00"},
		{"on CPU#0, kworker/u8:3/99 for 35s", "on CPU#12, rdmacheck-plugi/7 for 120s"},
		{"in process sh val:-1 Comm:sh", "in process plugin val:2 Comm:plugin"},
		{"sh[12] left eth0 at acme_arm.cold+0x1/0x9 [acme]", "plugin[345] left eth12 at acme_arm+0x2f/0x90 [acme]"},
	} {
		if a, b := onlyReport(t, "BUG: frob "+pair[0]+"\n").Title,
			onlyReport(t, "BUG: frob "+pair[1]+"\n").Title; a != b {
			t.Errorf("titles %q and %q differ", a, b)
		}
	}
}

func TestNoticesAreNoBugs(t *testing.T) {
	for _, text := range []string{
		"WARNING: Flushing system-wide workqueues will be prohibited in near future." + task + lockingTrace,
		"WARNING: workqueue cpumask: online intersect > possible intersect",
		"WARNING: kernel stack frame pointer at 00000000c0ffee00 in a:9 has bad value 0000000000000000",
		"WARNING: kernel stack regs at 00000000c0ffee00 in a:9 has bad 'bp' value 0000000000000000",
		"WARNING: can't access registers at asm_common_interrupt+0x1/0x9",
		"WARNING: stack going in the wrong direction? at acme_arm+0x1/0x9 [acme]",
		"WARNING: stack recursion on stack type 4",
		"WARNING: missing R10 value at acme_arm+0x1/0x9 [acme]",
		"WARNING: WARNING: Bad or missing .orc_unwind table.  Disabling unwinder.",
		"WARNING: Underflow in clocksource 'tsc' observed, time update ignored.",
		"WARNING: BIOS bug: CPU MTRRs don't cover all of memory, losing 9MB of RAM.",
		"WARNING: kernel not compiled with MITIGATION_SRSO.",
		"WARNING: The mand mount option has been deprecated and",
		"WARNING: 'bootconfig' found on the kernel command line but CONFIG_BOOT_CONFIG is not set.",
		"ACPI BIOS Warning (bug): Optional FADT field Pm2ControlBlock has valid Length but zero Address",
		"workqueue: acme_work [acme] hogged CPU for >10000us 4 times, consider switching to WQ_UNBOUND",
		"NMI watchdog: Perf NMI watchdog permanently disabled",
		"kfence: initialized - using 2097152 bytes for 255 objects",
		"acme 0000:00:01.0 eth0: NETDEV WATCHDOG: CPU: 0: transmit queue 0 timed out 5000 ms",
		"DEBUG: a driver's own trace",
	} {
		expectTitles(t, stamp(text+"\n"))
	}
	// A program that shares the console prints no time.
	expectTitles(t, stamp("acme: link up\n")+"WARNING: the peak will not be measured\nBUG: in my script\n")
}

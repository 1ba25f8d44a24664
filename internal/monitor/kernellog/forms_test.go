package kernellog_test

import "testing"

// The logs in this file are written, not captured; see testdata/README.md.

const lockingTrace = `
Call Trace:
 <TASK>
 dump_stack_lvl+0x44/0x5c
 ? acme_stale+0x1/0x9 [acme]
 _raw_spin_lock+0x13/0x30
 kref_put.constprop.0+0x1/0x9 [acme]
 acme_arm.isra.0.cold+0x1/0x9 [acme]
 </TASK>
`

func TestWrittenForms(t *testing.T) {
	for _, c := range []struct{ log, want string }{
		{"WARNING: drivers/infiniband/sw/rxe/rxe_pool.c:234 at __rxe_cleanup+0x1/0x9 [rdma_rxe], CPU#0: a/9",
			"WARNING in __rxe_cleanup"},
		{"WARNING: [!q->ready] acme.c:9 at acme_arm+0x1/0x9 [acme], CPU#0: a/9", "WARNING in acme_arm"},
		{"WARNING: at acme_arm+0x1/0x9 [acme], CPU#0: a/9", "WARNING in acme_arm"},
		{"WARNING: CPU: 0 PID: 9 at acme_arm.part.0+0x1/0x9 [acme]", "WARNING in acme_arm"},
		{"WARNING: lib/refcount.c:28 at refcount_warn_saturate+0x1/0x9, CPU#0: a/9\nrefcount_t: underflow; " +
			"use-after-free." + lockingTrace, "refcount: underflow in acme_arm"},
		{"WARNING: CPU: 0 PID: 9 at kernel/workqueue.c:1 __queue_work+0x1/0x9\nCall Trace:\n <IRQ>\n " +
			"call_timer_fn+0x1/0x9\n </IRQ>\n <TASK>\n bystander+0x1/0x9\n </TASK>", "WARNING in __queue_work"},
		{"Kernel BUG at acme_arm+0x1/0x9 [acme] [verbose debug info unavailable]\ninvalid opcode: 0000 [#1] SMP",
			"kernel BUG in acme_arm"},
		{"BUG: KASAN: use-after-free in _raw_spin_lock+0x1/0x9" + lockingTrace, "KASAN: use-after-free in acme_arm"},
		{"BUG: KASAN: slab-out-of", "KASAN"},
		{"WARNING: possible irq lock inversion dependency detected" + lockingTrace,
			"lockdep: irq lock inversion in acme_arm"},
		{"WARNING: SOFTIRQ-safe -> SOFTIRQ-unsafe lock order detected" + lockingTrace,
			"lockdep: irq lock inversion in acme_arm"},
		{"[ BUG: Invalid wait context ]" + lockingTrace, "lockdep: invalid wait context in acme_arm"},
		{"WARNING: a/9 still has locks held!\n #0: ffff888000817e68 (m){+.+.}-{3:3}, at: acme_arm+0x1/0x9 [acme]",
			"lockdep: lock held at exit in acme_arm"},
		{"INFO: trying to register non-static key.", "lockdep: non-static key"},
		{"BUG: spinlock bad magic on CPU#0, a/9" + lockingTrace, "spinlock bad magic in acme_arm"},
		{"BUG: TASK stack guard page was hit at 0000000012345678\nOops: stack guard page: 0000 [#1] SMP" + lockingTrace,
			"stack overflow in acme_arm"},
		{"BUG: Bad page map in process a  pte:1 pmd:2" + lockingTrace, "bad page map in acme_arm"},
		{"[    C0] rcu: INFO: rcu_sched detected stalls on CPUs/tasks:\n[    C1] NMI backtrace for cpu 1\n[    C1] " +
			"RIP: 0010:acme_poll+0x1/0x9 [acme]", "RCU stall in acme_poll"},
		{"BUG: sleeping function called from invalid context at a.c:1\nCPU: 0 PID: 9 Comm: a" + lockingTrace +
			"BUG: scheduling while atomic: a/9/0x00000002\nCPU: 0 PID: 9 Comm: a" + lockingTrace,
			"sleeping while atomic in acme_arm"},
		{"Kernel panic - not syncing: stack-protector: Kernel stack is corrupted in: acme_arm.cold+0x1/0x9 [acme]",
			"panic: stack-protector: Kernel stack is corrupted in: acme_arm"},
	} {
		t.Run(c.want, func(t *testing.T) { expectTitles(t, c.log, c.want) })
	}
}

func TestWrittenHarmlessLines(t *testing.T) {
	for _, text := range []string{
		"hrtimer: interrupt took 4182930 ns",
		"clocksource: timekeeping watchdog on CPU0: Marking clocksource 'tsc' as unstable because the skew is too " +
			"large:",
		"clocksource: Long readout interval, skipping watchdog check: cs_nsec: 1 wd_nsec: 2",
		"RETBleed: WARNING: Spectre v2 mitigation leaves CPU vulnerable to RETBleed attacks, data leaks possible!",
		"Spectre V2 : WARNING: Unprivileged eBPF is enabled with eIBRS on, data leaks possible via Spectre v2 BHB " +
			"attacks!",
		"WARNING: polling idle and HT enabled, performance may degrade",
		"[Firmware Bug]: TSC doesn't count with P0 frequency!",
		"traps: a[9] general protection fault ip:401000 sp:7ffd0000 error:0 in a[401000+1000]",
		"traps: a[9] trap invalid opcode ip:401000 sp:7ffd0000 error:0 in a[401000+1000]",
		"INFO: NMI handler (perf_event_nmi_handler) took too long to run: 1.234 msecs",
		"INFO: lockdep is turned off.",
		"mlx5_core 0000:00:01.0: wait_func:1:(pid 9): CREATE_QP(0x500) timeout. Will cause a leak of a command " +
			"resource",
		"acme: BUG: unexpected state",
	} {
		expectTitles(t, "[    1.234567] "+text+"\r\n")
	}
}

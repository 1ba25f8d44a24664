// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * While it is loaded, holds up each handler of an interrupt or of work that has
 * just found an object by its number. A handler that has no lock and no
 * reference by then loses its race with the destroy of that object.
 */
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/timekeeping.h>

#define STALL_MS 12

static unsigned int stalls;
module_param(stalls, uint, 0444);

static int before_lookup(struct kretprobe_instance *call, struct pt_regs *regs)
{
	/* A probe that is still a breakpoint counts as an NMI, and so as an interrupt. */
	bool in_handler = current->flags & PF_KTHREAD ||
			  (preempt_count() - (in_nmi() ? HARDIRQ_OFFSET : 0)) & HARDIRQ_MASK;

	/* All but 0 leaves its return alone. */
	return !in_handler || *(unsigned long *)regs->sp < MODULES_VADDR;
}

static int after_lookup(struct kretprobe_instance *call, struct pt_regs *regs)
{
	u64 until = ktime_get_mono_fast_ns() + STALL_MS * NSEC_PER_MSEC;

	if (!regs_return_value(regs))
		return 0;
	data_race(stalls++);
	/* Where emulated CPUs take turns, this gives the other one its turn. */
	while (ktime_get_mono_fast_ns() < until)
		cpu_relax();
	return 0;
}

#define AFTER(name) (&(struct kretprobe){ .kp.symbol_name = name, .entry_handler = before_lookup, .handler = after_lookup })

static struct kretprobe *probes[] = { AFTER("xa_load"), AFTER("radix_tree_lookup") };

static int __init start(void)
{
	return register_kretprobes(probes, ARRAY_SIZE(probes));
}
module_init(start);

static void __exit stop(void)
{
	unregister_kretprobes(probes, ARRAY_SIZE(probes));
}
module_exit(stop);

MODULE_DESCRIPTION("Holds up the handlers of modules after each lookup");
MODULE_LICENSE("Dual MIT/GPL");

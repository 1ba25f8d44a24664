// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Lists the calls that RDMA modules make to an allocator or a user copy, in
 * whichever task, and fails one of them or stalls each. The kernel's own
 * fail-nth counts for one thread, and its numbers shift from run to run.
 *
 * A call is a stack, from the frame that leaves the modules to the outermost
 * frame in one that is watched. Its id is a hash of the frames' names, and so
 * outlives a reload and a reboot.
 *
 * Writing "ID ROUND STALL [PID...]" to rdmacheck_fail in debugfs starts a new
 * list, which leaves out those processes. A round of 0 fails nothing. A stall
 * holds each call for so many milliseconds at its first passage, and lists no
 * frames. Reading the file ends the list, and gives for each call, in the order
 * of first passage:
 *
 *	ID ROUNDS INJECTOR kernel|user failed|passed
 *	 FRAME
 *	 ...
 */
#include <linux/debugfs.h>
#include <linux/hash.h>
#include <linux/kallsyms.h>
#include <linux/kprobes.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/stacktrace.h>
#include <linux/timekeeping.h>
#include <linux/vmalloc.h>

#define DEPTH		64
#define FRAME_BITS	15
#define CALL_BITS	13
#define MOST_CALLS	(1 << (CALL_BITS - 1))
#define TEXT_BYTES	(3 << 20)
#define MOST_NAMES	32
/* kvmalloc() and xa_store() each have a second way to get their memory. */
#define MOST_FAILURES	8

static char *watched[MOST_NAMES], *exempt[MOST_NAMES];
static int watched_count, exempt_count;
module_param_array(watched, charp, &watched_count, 0);
MODULE_PARM_DESC(watched, "the modules whose calls count");
module_param_array(exempt, charp, &exempt_count, 0);
MODULE_PARM_DESC(exempt, "prefixes of the functions that allocate for their own ends");

/* Naming an address in a module is a linear search, so names are kept. */
struct frame {
	unsigned long address;
	u64 hash;
	bool named, in_module, watched, exempt;
	char name[108];
};

struct call {
	u64 id;
	/* Passages count as rounds if they take the same way as the first. */
	u64 way;
	unsigned int rounds;
	bool by_user, failed;
	/* The settings of the kernel's injector, whose symbol names it. */
	const void *injector;
	const char *stack;
};

static struct state {
	struct frame frames[1 << FRAME_BITS];
	struct call calls[MOST_CALLS];
	u16 places[1 << CALL_BITS];
	char text[TEXT_BYTES];
} *state;

static struct list {
	bool on, full;
	unsigned int frames, calls, text_bytes;
	pid_t spared[MOST_NAMES];
	unsigned int spared_count;
	u64 aim;
	unsigned int round, failures, stall_ms;
	/* The task whose call is failing. */
	struct task_struct *struck;
} list;

/* Lockdep must not see this lock, which is taken below any other. */
static arch_spinlock_t lock = __ARCH_SPIN_LOCK_UNLOCKED;

static unsigned long enter(void)
{
	unsigned long flags;

	raw_local_irq_save(flags);
	arch_spin_lock(&lock);
	return flags;
}

static void leave(unsigned long flags)
{
	arch_spin_unlock(&lock);
	raw_local_irq_restore(flags);
}

static u64 mix(u64 hash, u64 more)
{
	hash = (hash ^ more) * GOLDEN_RATIO_64;
	return hash ^ hash >> 32;
}

static void name_frame(struct frame *frame)
{
	static char symbol[KSYM_SYMBOL_LEN];
	char *size, *module, *c;
	int i;

	/* This gives "function+0x1a/0x80 [module]". */
	sprint_symbol(symbol, frame->address);
	module = strchrnul(symbol, ' ');
	size = strchr(symbol, '/') ?: module;
	snprintf(frame->name, sizeof(frame->name), "%.*s%s", (int)(size - symbol), symbol, module);

	frame->named = true;
	frame->in_module = *module;
	frame->watched = false;
	frame->exempt = false;
	frame->hash = 0;
	for (c = frame->name; *c; c++)
		frame->hash = mix(frame->hash, *c);
	for (i = 0; *module && i < watched_count; i++)
		frame->watched |= str_has_prefix(module + 2, watched[i]) == strlen(module + 2) - 1;
	for (i = 0; i < exempt_count; i++)
		frame->exempt |= strstarts(symbol + strspn(symbol, "_"), exempt[i]);
}

static struct frame *frame_at(unsigned long address)
{
	u32 i = hash_long(address, FRAME_BITS);

	while (state->frames[i].address && state->frames[i].address != address)
		i = (i + 1) % ARRAY_SIZE(state->frames);
	if (!state->frames[i].address) {
		state->frames[i].address = address;
		list.frames++;
	}
	if (!state->frames[i].named)
		name_frame(&state->frames[i]);
	return &state->frames[i];
}

static struct call *call_of(u64 id, u64 way, struct frame **stack, int depth, const void *injector)
{
	u32 place = hash_64(id, CALL_BITS);
	struct call *call;
	char *text;
	int i;

	for (; state->places[place]; place = (place + 1) % ARRAY_SIZE(state->places))
		if (state->calls[state->places[place] - 1].id == id)
			return &state->calls[state->places[place] - 1];
	if (list.calls == MOST_CALLS || list.text_bytes + DEPTH * sizeof(struct frame) > TEXT_BYTES) {
		list.full = true;
		return NULL;
	}

	text = state->text + list.text_bytes;
	*text = 0;
	call = &state->calls[list.calls++];
	*call = (struct call){ .id = id, .way = way, .injector = injector, .stack = text };
	state->places[place] = list.calls;
	for (i = 0; i < depth && !list.stall_ms; i++)
		text += sprintf(text, " %s\n", stack[i]->name);
	list.text_bytes = text + 1 - state->text;
	return call;
}

static bool fails(struct call *call, u64 way)
{
	/* Whatever else that very call tries fails too, or its caller might never notice. */
	if (list.struck == current && call->id == list.aim && way != call->way && list.failures < MOST_FAILURES)
		return ++list.failures;
	if (list.struck == current)
		list.struck = NULL;
	if (way != call->way || ++call->rounds != list.round || call->id != list.aim)
		return false;
	call->failed = true;
	list.struck = current;
	return ++list.failures;
}

/* This gives true for a call that is to fail, or to stall. */
static bool pass(unsigned long *addresses, int depth, const void *injector)
{
	static struct frame *stack[DEPTH];
	int leaves = -1, enters = -1, i;
	struct call *call;
	u64 id = 0, way = 0;

	/* Each reload brings new addresses. */
	if (list.frames > ARRAY_SIZE(state->frames) * 3 / 4) {
		memset(state->frames, 0, sizeof(state->frames));
		list.frames = 0;
	}
	for (i = 0; i < depth; i++) {
		stack[i] = frame_at(addresses[i]);
		if (leaves < 0 && stack[i]->exempt)
			return false;
		if (leaves < 0 && stack[i]->in_module)
			leaves = i;
		if (stack[i]->watched)
			enters = i;
	}
	if (enters < 0)
		return false;

	for (i = 0; i < leaves; i++)
		way = mix(way, stack[i]->hash);
	for (; i <= enters; i++)
		id = mix(id, stack[i]->hash);
	call = call_of(id, way, stack, depth, injector);
	if (!call)
		return false;
	call->by_user |= !(current->flags & PF_KTHREAD);
	return list.stall_ms ? !call->rounds++ : fails(call, way);
}

/* This is in_task(), but for a probe that is still a breakpoint, which counts as an NMI. */
static bool probed_a_task(void)
{
	unsigned int count = preempt_count() - (in_nmi() ? NMI_OFFSET + HARDIRQ_OFFSET : 0);

	return !(count & (NMI_MASK | HARDIRQ_MASK | SOFTIRQ_OFFSET));
}

/* Where emulated CPUs take turns, each millisecond of an mdelay() lasts for a whole turn of the other. */
static void stall(unsigned int ms)
{
	u64 until = ktime_get_mono_fast_ns() + (u64)ms * NSEC_PER_MSEC;

	while (ktime_get_mono_fast_ns() < until)
		cpu_relax();
}

static void take_call(struct pt_regs *regs, const void *injector)
{
	unsigned long addresses[DEPTH], asker, flags;
	int depth, first = 0, i;
	unsigned int stall_ms;
	bool strikes;

	if (!READ_ONCE(list.on) || !probed_a_task())
		return;
	for (i = 0; i < list.spared_count; i++)
		if (list.spared[i] == current->tgid)
			return;

	/* What is probed has no frame yet, so this is where its caller returns to. */
	asker = ((unsigned long *)regs->bp)[1];
	depth = stack_trace_save(addresses, DEPTH, 0);
	while (first < depth && addresses[first] != asker)
		first++;
	/* A module asks an injector through an allocator, and puts an attribute itself. */
	if (!injector && first > 0)
		addresses[--first] = *(unsigned long *)regs->sp;

	flags = enter();
	strikes = list.on && pass(addresses + first, depth - first, injector);
	stall_ms = list.stall_ms;
	leave(flags);
	if (strikes && stall_ms)
		stall(stall_ms);
	else if (strikes)
		current->fail_nth = 1;
}

static int before_injector(struct kprobe *probe, struct pt_regs *regs)
{
	take_call(regs, (void *)regs->di);
	return 0;
}

/* This is netlink's copy to the user, which cannot fail. */
static int before_attribute(struct kprobe *probe, struct pt_regs *regs)
{
	if (READ_ONCE(list.stall_ms))
		take_call(regs, NULL);
	return 0;
}

static struct kprobe at_injector = { .symbol_name = "should_fail_ex", .pre_handler = before_injector };
static struct kprobe at_attribute = { .symbol_name = "nla_put", .pre_handler = before_attribute };
static struct kprobe *probes[] = { &at_injector, &at_attribute };

/* A module may lie where another one did. */
static int forget_names(struct notifier_block *block, unsigned long event, void *module)
{
	unsigned long flags;
	int i;

	if (event != MODULE_STATE_COMING)
		return NOTIFY_DONE;
	flags = enter();
	for (i = 0; i < ARRAY_SIZE(state->frames); i++)
		if (state->frames[i].named && within_module(state->frames[i].address, module))
			state->frames[i].named = false;
	leave(flags);
	return NOTIFY_OK;
}

static struct notifier_block on_modules = { .notifier_call = forget_names };

static ssize_t start_list(struct file *file, const char __user *from, size_t bytes, loff_t *position)
{
	struct list next = { .on = true };
	unsigned long flags;
	char line[256] = "";
	int at, more;

	if (bytes >= sizeof(line) || copy_from_user(line, from, bytes) ||
	    sscanf(line, "%llx %u %u%n", &next.aim, &next.round, &next.stall_ms, &at) != 3)
		return -EINVAL;
	for (; sscanf(line + at, "%d%n", &next.spared[next.spared_count], &more) == 1; at += more)
		if (++next.spared_count == MOST_NAMES)
			return -E2BIG;

	flags = enter();
	memset(state->places, 0, sizeof(state->places));
	next.frames = list.frames;
	list = next;
	leave(flags);
	return bytes;
}

static void *seek_call(struct seq_file *file, loff_t *position)
{
	unsigned long flags = enter();

	list.on = false;
	leave(flags);
	if (list.full && !list.stall_ms)
		return ERR_PTR(-ENOSPC);
	return *position < list.calls ? &state->calls[*position] : NULL;
}

static void *next_call(struct seq_file *file, void *call, loff_t *position)
{
	++*position;
	return seek_call(file, position);
}

static void stop_reading(struct seq_file *file, void *call)
{
}

static int show_call(struct seq_file *file, void *item)
{
	struct call *call = item;

	seq_printf(file, "%llx %u %ps %s %s\n", call->id, call->rounds, call->injector,
		   call->by_user ? "user" : "kernel", call->failed ? "failed" : "passed");
	seq_puts(file, call->stack);
	return 0;
}

static const struct seq_operations call_list = {
	.start = seek_call, .next = next_call, .stop = stop_reading, .show = show_call,
};

static int open_list(struct inode *inode, struct file *file)
{
	return seq_open(file, &call_list);
}

static const struct file_operations list_file = {
	.owner = THIS_MODULE, .open = open_list, .read = seq_read, .write = start_list, .release = seq_release,
};

/* It goes with its guest, and so has no exit. */
static int __init start(void)
{
	int err;

	state = vzalloc(sizeof(*state));
	if (!state)
		return -ENOMEM;
	err = register_kprobes(probes, ARRAY_SIZE(probes));
	if (err) {
		vfree(state);
		return err;
	}
	register_module_notifier(&on_modules);
	debugfs_create_file(KBUILD_MODNAME, 0600, NULL, NULL, &list_file);
	return 0;
}
module_init(start);

MODULE_DESCRIPTION("Lists, fails and stalls the calls that RDMA modules make for memory");
MODULE_LICENSE("Dual MIT/GPL");

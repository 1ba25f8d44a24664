// A module with one deliberate bug per kind of kernel report. Writing a name
// from acme_bugs to /proc/acme runs it. Load it only in a disposable guest.

#include <linux/completion.h>
#include <linux/delay.h>
#include <linux/dmapool.h>
#include <linux/kfence.h>
#include <linux/kref.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/netdevice.h>
#include <linux/pci.h>
#include <linux/proc_fs.h>
#include <linux/slab.h>
#include <linux/timer.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>
#include <linux/workqueue.h>

// Build with -fno-optimize-sibling-calls, or a tail call takes these off the stack.
#define BUGGY static noinline __noclone void

struct acme_queue {
	struct list_head node;
	struct kref ref;
	spinlock_t lock;
	struct timer_list timer;
	struct work_struct work;
	int slots[4];
	char name[8];
	int last;
};

static DEFINE_MUTEX(acme_mutex_a);
static DEFINE_MUTEX(acme_mutex_b);
static DEFINE_SPINLOCK(acme_spin);
static DECLARE_COMPLETION(acme_never);
static volatile long acme_zero, acme_sink;

// Hides a pointer's origin, so that the compiler neither rejects nor removes the bug.
static noinline void *acme_opaque(void *p)
{
	OPTIMIZER_HIDE_VAR(p);
	return p;
}

static struct acme_queue *acme_new(void)
{
	return acme_opaque(kzalloc(sizeof(struct acme_queue), GFP_KERNEL));
}

static void acme_spin_for(int seconds)
{
	unsigned long end = jiffies + seconds * HZ;

	while (time_before(jiffies, end))
		udelay(100);
}

static void acme_release(struct kref *ref) {}
static void acme_timer(struct timer_list *t) {}

// Oopses and panics.
BUGGY acme_null(void) { acme_sink = *(long *)acme_opaque((void *)8); }
BUGGY acme_null_lock(void) { spin_lock(acme_opaque((void *)16)); }
BUGGY acme_null_copy(void) { memcpy(acme_opaque(NULL), acme_new(), acme_zero + 64); }
BUGGY acme_null_call(void) { ((void (*)(void))acme_opaque(NULL))(); }
BUGGY acme_unmapped(void) { acme_sink = *(long *)acme_opaque((void *)0xffffc9ffffff0000); }
BUGGY acme_poisoned(void) { acme_sink = *(long *)acme_opaque(LIST_POISON1); }
BUGGY acme_divide(void) { acme_sink = acme_sink / acme_zero; }
BUGGY acme_assert(void) { BUG_ON(!acme_zero); }
BUGGY acme_give_up(void) { if (!acme_zero) panic("acme: queue %d at %px is stuck", 17, acme_new()); }
static void acme_tick(struct timer_list *t) { acme_sink = *(long *)acme_opaque(NULL); }

BUGGY acme_null_irq(void)
{
	struct acme_queue *q = acme_new();

	timer_setup(&q->timer, acme_tick, 0);
	mod_timer(&q->timer, jiffies + 2);
	msleep(1000);
}

// Warnings.
BUGGY acme_warn(void) { WARN_ON(!acme_zero); }
BUGGY acme_warn_text(void) { WARN(!acme_zero, "acme: queue %d is still busy\n", 17); }
BUGGY acme_flush(void) { flush_work(&acme_new()->work); }
BUGGY acme_put(void) { kref_put(&acme_new()->ref, acme_release); }
BUGGY acme_get(void) { kref_get(&acme_new()->ref); }

BUGGY acme_hold(void)
{
	struct acme_queue *q = acme_new();

	refcount_set(&q->ref.refcount, INT_MAX);
	kref_get(&q->ref);
}

BUGGY acme_drop(void)
{
	struct acme_queue *q = acme_new();

	kref_init(&q->ref);
	refcount_dec(&q->ref.refcount);
}

BUGGY acme_unlink(void)
{
	struct acme_queue *q = acme_new();
	LIST_HEAD(head);

	list_add(&q->node, &head);
	list_del(&q->node);
	list_del(acme_opaque(&q->node));
}

BUGGY acme_link(void)
{
	struct acme_queue *q = acme_new();
	LIST_HEAD(head);

	list_add(&q->node, &head);
	list_add(acme_opaque(&q->node), &head);
}

// Hangs.
BUGGY acme_wait(void) { wait_for_completion_timeout(&acme_never, 7 * HZ); }
static void acme_slow_work(struct work_struct *w) { msleep_interruptible(7000); }

BUGGY acme_drain(void)
{
	struct acme_queue *q = acme_new();

	INIT_WORK(&q->work, acme_slow_work);
	schedule_work(&q->work);
	flush_work(&q->work);
}

static void acme_slow_holder(struct work_struct *w)
{
	mutex_lock(&acme_mutex_b);
	msleep_interruptible(7000);
	mutex_unlock(&acme_mutex_b);
}

BUGGY acme_lock_wait(void)
{
	static DECLARE_WORK(work, acme_slow_holder);

	schedule_work(&work);
	msleep(100);
	mutex_lock(&acme_mutex_b);
	mutex_unlock(&acme_mutex_b);
}

BUGGY acme_poll(void)
{
	preempt_disable();
	acme_spin_for(8);
	preempt_enable();
}

BUGGY acme_read_forever(void)
{
	rcu_read_lock();
	start_poll_synchronize_rcu(); // Only a pending grace period can stall.
	acme_spin_for(8);
	rcu_read_unlock();
}

// Atomic context.
BUGGY acme_alloc_locked(void)
{
	spin_lock(&acme_spin);
	kfree(acme_opaque(kmalloc(64, GFP_KERNEL)));
	spin_unlock(&acme_spin);
}

BUGGY acme_sleep_locked(void)
{
	spin_lock(&acme_spin);
	msleep(1);
	spin_unlock(&acme_spin);
}

// Lockdep.
BUGGY acme_lock_both(void)
{
	mutex_lock(&acme_mutex_a);
	mutex_lock(&acme_mutex_b);
	mutex_unlock(&acme_mutex_b);
	mutex_unlock(&acme_mutex_a);
}

BUGGY acme_lock_reversed(void)
{
	acme_lock_both();
	mutex_lock(&acme_mutex_b);
	mutex_lock(&acme_mutex_a);
	mutex_unlock(&acme_mutex_a);
	mutex_unlock(&acme_mutex_b);
}

BUGGY acme_lock_twice(void)
{
	struct acme_queue *q[2];
	int i;

	for (i = 0; i < 2 + acme_zero; i++) {
		q[i] = acme_new();
		spin_lock_init(&q[i]->lock);
	}
	spin_lock(&q[0]->lock);
	spin_lock(&q[1]->lock);
	spin_unlock(&q[1]->lock);
	spin_unlock(&q[0]->lock);
}

static void acme_lock_in_timer(struct timer_list *t)
{
	spin_lock(&acme_spin);
	spin_unlock(&acme_spin);
}

BUGGY acme_lock_unmasked(void)
{
	struct acme_queue *q = acme_new();

	timer_setup(&q->timer, acme_lock_in_timer, 0);
	mod_timer(&q->timer, jiffies + 2);
	msleep(200);
	spin_lock(&acme_spin);
	spin_unlock(&acme_spin);
}

BUGGY acme_unlock(void) { mutex_unlock(&acme_mutex_a); }
BUGGY acme_keep_lock(void) { mutex_lock(&acme_mutex_a); }

BUGGY acme_free_locked(void)
{
	struct mutex *m = kmalloc(sizeof(*m), GFP_KERNEL);

	mutex_init(m);
	mutex_lock(m);
	kfree(m);
}

BUGGY acme_lock_unset(void)
{
	struct acme_queue *q = acme_new();

	spin_lock_bh(&q->lock);
	spin_unlock_bh(&q->lock);
}

BUGGY acme_deref(void)
{
	static int __rcu *shared;

	acme_sink = (long)rcu_dereference(shared);
}

// Memory.
BUGGY acme_post_recv(void)
{
	char *p = acme_opaque(kmalloc(64, GFP_KERNEL));

	p[64] = 1;
	kfree(p);
}

BUGGY acme_fill(void)
{
	char *p = acme_opaque(kmalloc(64, GFP_KERNEL));

	memset(p, 1, acme_zero + 66);
	kfree(p);
}

BUGGY acme_use_freed(void)
{
	char *p = kmalloc(2000, GFP_KERNEL);

	kfree(acme_opaque(p));
	p[40] = 1;
}

BUGGY acme_free_twice(void)
{
	char *p = kmalloc(64, GFP_KERNEL);

	kfree(acme_opaque(p));
	kfree(p);
}

BUGGY acme_destroy_cache(void)
{
	struct kmem_cache *c = kmem_cache_create("acme_queue", 72, 0, SLAB_POISON, NULL);

	acme_opaque(kmem_cache_alloc(c, GFP_KERNEL));
	kmem_cache_destroy(c);
}

BUGGY acme_free_page(void)
{
	struct page *page = alloc_page(GFP_KERNEL);

	page->mapping = (void *)acme_new();
	__free_page(page);
}

BUGGY acme_free_armed(void)
{
	struct acme_queue *q = acme_new();

	timer_setup(&q->timer, acme_timer, 0);
	mod_timer(&q->timer, jiffies + 1000 * HZ);
	kfree(q);
}

BUGGY acme_index(void) { acme_sink = acme_new()->slots[acme_zero + 4]; }
BUGGY acme_shift(void) { acme_sink = 1 << (int)(acme_zero + 40); }

BUGGY acme_set_name(void)
{
	struct acme_queue *q = acme_new();

	memcpy(q->name, acme_new(), acme_zero + 10);
}

// Needs a kfence.sample_interval above 0.
BUGGY acme_use_fenced(void)
{
	struct acme_queue *q;

	do {
		msleep(1);
		q = kmalloc(sizeof(*q), GFP_KERNEL);
		kfree(acme_opaque(q));
	} while (!is_kfence_address(q));
	acme_sink = q->last;
}

static void acme_stay_atomic(struct work_struct *work) { preempt_disable(); }
static DECLARE_WORK(acme_atomic_work, acme_stay_atomic);

BUGGY acme_leak_atomic(void) { schedule_work(&acme_atomic_work); }
BUGGY acme_miscount(void) { percpu_counter_add(&current->mm->rss_stat[MM_ANONPAGES], 1); }
BUGGY acme_keep_netdev(void) { acme_sink = !dev_get_by_name(&init_net, "acme0"); }

BUGGY acme_busy_pool(void)
{
	struct dma_pool *pool = dma_pool_create("acme", &pci_get_device(PCI_ANY_ID, PCI_ANY_ID, NULL)->dev, 64, 64, 0);
	dma_addr_t address;

	acme_sink = !dma_pool_alloc(pool, GFP_KERNEL, &address);
	dma_pool_destroy(pool);
}

// Noisy but harmless.
BUGGY acme_huge_pages(void) { while (alloc_pages(GFP_ATOMIC, 10)); }
BUGGY acme_huge_vmalloc(void) { vfree(vmalloc(1UL << 40)); }
BUGGY acme_alloc(void) { kfree(acme_new()); }
BUGGY acme_complain(void) { pr_err("rdma_rxe: qp#17 rxe_qp_from_attr: returned err = %d\n", -EINVAL); }

#define NAMED(f) { #f, acme_##f }

static const struct {
	const char *name;
	void (*run)(void);
} acme_bugs[] = {
	NAMED(null), NAMED(null_lock), NAMED(null_copy), NAMED(null_call), NAMED(null_irq),
	NAMED(unmapped), NAMED(poisoned), NAMED(divide), NAMED(assert), NAMED(give_up),
	NAMED(warn), NAMED(warn_text), NAMED(flush), NAMED(put), NAMED(get), NAMED(hold),
	NAMED(drop), NAMED(unlink), NAMED(link), NAMED(wait), NAMED(drain), NAMED(poll),
	NAMED(read_forever), NAMED(alloc_locked), NAMED(sleep_locked), NAMED(lock_reversed),
	NAMED(lock_twice), NAMED(lock_unmasked), NAMED(unlock), NAMED(keep_lock),
	NAMED(free_locked), NAMED(lock_unset), NAMED(deref), NAMED(post_recv), NAMED(fill),
	NAMED(use_freed), NAMED(free_twice), NAMED(destroy_cache), NAMED(free_page),
	NAMED(free_armed), NAMED(index), NAMED(shift), NAMED(set_name), NAMED(huge_pages),
	NAMED(huge_vmalloc), NAMED(alloc), NAMED(lock_wait), NAMED(complain),
	NAMED(use_fenced), NAMED(leak_atomic), NAMED(miscount), NAMED(keep_netdev), NAMED(busy_pool),
};

static ssize_t acme_write(struct file *file, const char __user *buf, size_t len, loff_t *pos)
{
	char name[32] = "";
	int i;

	if (len >= sizeof(name) || copy_from_user(name, buf, len))
		return -EINVAL;
	for (i = 0; i < ARRAY_SIZE(acme_bugs); i++) {
		if (sysfs_streq(name, acme_bugs[i].name)) {
			acme_bugs[i].run();
			return len;
		}
	}
	return -ENOENT;
}

static const struct proc_ops acme_ops = { .proc_write = acme_write };

static int __init acme_init(void)
{
	return proc_create("acme", 0200, NULL, &acme_ops) ? 0 : -ENOMEM;
}
module_init(acme_init);

MODULE_DESCRIPTION("Deliberate bugs for testing a kernel log parser");
MODULE_LICENSE("GPL");

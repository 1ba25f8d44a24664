package kernellog

import (
	"regexp"
	"slices"
	"strings"
)

// Plumbing is code that reports a bug or trips over it on behalf of its caller.
// In these lists * stands for anything, and leading underscores are ignored.
var (
	// A module can hold its own copy of a header's inline function.
	inlinePlumbing = anyName(`
		refcount_* kref_* atomic_* atomic64_* arch_atomic* raw_atomic* instrument_*
		list_add* list_del* list_move* list_splice* list_empty* hlist_*
		spin_lock* spin_unlock* spin_trylock* rcu_read_* rcu_lock_* srcu_read_* might_*
		kmalloc* kzalloc* kcalloc* kvmalloc* kvzalloc* kvcalloc*
		copy_from_user* copy_to_user* inline_copy_*_user copy_struct_*_user fortify_* put_page get_page folio_put
		xa_* set_bit clear_bit test_bit test_and_*_bit ioread* iowrite* readl writel readq writeq
		ll_sc_* lse_atomic* lse__cmpxchg* cmpxchg_case_* daif_local_* pmr_local_*
		raw_readb raw_readw raw_readl raw_readq raw_writeb raw_writew raw_writel raw_writeq`)

	// Drivers have functions with names like these too, so they count only in the core kernel.
	corePlumbing = anyName(reporting, scheduling, locking, waiting, allocating, library, dispatching, arm64Plumbing)

	reporter = anyName(reporting)
)

const (
	reporting = `
		dump_stack* show_stack sched_show_task warn warn_slowpath* warn_printk report_bug handle_bug
		panic vpanic printk vprintk* dev_printk* print_* kasan_* kmemleak_* asan_* ubsan_* check_memory_region
		check_slab_allocation check_object* check_bytes_and_report check_heap_object check_slab
		object_err slab_err bad_page debug_* stack_trace_* stack_depot_* usercopy_abort
		nmi_* dump_cpu_task check_preemption_disabled this_cpu_preempt_check cant_sleep cant_migrate`

	scheduling = `
		schedule schedule_* io_schedule* preempt_* cond_resched* switch_to* context_switch
		finish_task_switch try_to_wake_up wake_up* default_wake_function autoremove_wake_function
		local_bh_* do_task_dead`

	locking = `
		lock_acquire* lock_release* lock_is_held* lock_sync lockdep_* register_lock_class assign_lock_key
		look_up_lock_class mark_lock* mark_usage mark_held_locks valid_state validate_chain
		check_noncircular check_prev_add check_prevs_add check_deadlock check_irq_usage check_wait_context
		trace_hardirqs_* raw_spin_* raw_read_* raw_write_* do_raw_* spin_bug spin_dump rwlock_bug
		*queued_spin_* queued_read_* queued_write_* pv_wait* kvm_wait osq_*
		mutex_* ww_mutex_* rt_mutex_* rwsem_* down down_* up up_read up_write
		percpu_down_* percpu_up_* percpu_rwsem_* percpu_ref_* mmap_read_* mmap_write_* rtnl_lock*`

	waiting = `
		wait_for_* do_wait_for_common complete complete_all complete_with_flags swake_up*
		prepare_to_wait* finish_wait wait_woken add_wait_queue* remove_wait_queue
		wait_on_bit* out_of_line_wait_on_bit* bit_wait* folio_wait_* futex_* do_futex
		msleep* usleep_range* do_nanosleep hrtimer_* common_nsleep* udelay ndelay const_udelay delay delay_*
		rcu_* srcu_* call_rcu* synchronize_* wait_rcu_gp exp_funnel_lock
		flush_work* flush_delayed_work start_flush_work check_flush_dependency touch_w*_lockdep_map
		drain_workqueue destroy_workqueue cancel_work* cancel_delayed_work* disable_work*
		queue_work* queue_delayed_work* mod_delayed_work* insert_work try_to_grab_pending work_grab_pending
		timer_delete* timer_shutdown* del_timer* try_to_del_timer* mod_timer* add_timer* lock_timer_base
		enqueue_timer detach_if_pending timer_fixup_* work_fixup_* tasklet_* kthread_stop*
		init_work init_timer* timer_init* init_rcu_head* destroy_rcu_head* destroy_*_on_stack`

	allocating = `
		kfree* kvfree* krealloc* kmemdup* kstrdup* ksize kmem_cache_* do_kmalloc* slab_* validate_slab*
		free_to_partial_list free_debug_processing alloc_debug_processing free_large_kmalloc alloc_object create_object
		allocate_slab new_slab get_partial* cache_from_obj memcg_slab_* fs_reclaim_*
		alloc_from_pcs* free_to_pcs* pcs_replace_* alloc_empty_sheaf refill_sheaf refill_objects* sheaf_flush_*
		pcpu_alloc* alloc_vmap_area vm_area_alloc_pages vmalloc* vzalloc* vfree* vunmap* remove_vm_area get_vm_area*
		alloc_pages* alloc_frozen_pages* prepare_alloc_pages get_page_from_freelist get_free_pages
		get_zeroed_page rmqueue* check_new_page* folio_alloc* free_pages* free_frozen_pages free_unref_*
		free_pcp* free_page_is_bad* free_tail_page* folios_put* release_pages
		dma_alloc_* dma_free_* dma_direct_* dma_pool_* dma_map_* dma_unmap_* dma_sync_*
		check_unmap check_sync check_for_stack check_for_illegal_area check_sg_segment dma_debug_*`

	library = `
		memcpy* memmove* memset* memcmp memchr* memdup_user* strlen strnlen strcmp strncmp strcpy strncpy*
		strscpy* sized_strscpy string string_nocheck pointer vsnprintf vscnprintf snprintf scnprintf sprintf
		rep_movs_* rep_stos_* copy_user_* clear_user* check_zeroed_user get_user_* put_user_* iowrite64_copy
		xas_* idr_* ida_* radix_tree_* rb_* bitmap_* find_first_* find_next_* sg_*
		kobject_* get_device put_device`

	// The roots of a stack say only how the kernel got there.
	dispatching = `
		entry_* do_syscall_* x64_sys_* do_sys_* se_sys_* ret_from_fork* kthread smpboot_thread_fn
		worker_thread process_one_work process_scheduled_works
		asm_* exc_* sysvec_* common_interrupt irqentry_* irq_exit* handle_softirqs do_softirq*
		softirqentry_text_start run_ksoftirqd call_timer_fn expire_timers run_timer*
		*safe_halt default_idle* arch_cpu_idle cpuidle_* do_idle cpu_startup_entry
		rest_init arch_call_rest_init start_kernel start_secondary x86_64_start_* *startup_64*`

	// Only names that x86-64 lacks belong here.
	arm64Plumbing = `
		dump_backtrace* hwasan_* report_tag_fault do_tag_recovery do_tag_check_fault
		do_kernel_fault die_kernel_fault do_bad_area do_page_fault do_translation_fault do_mem_abort
		do_debug_exception call_break_hook brk_handler *_brk_handler bug_handler do_el1_*
		bad_stack handle_bad_stack panic_bad_stack cpu_switch_to
		pi_mem* pi_str* pi_clear_page pi_copy_page arch_copy_from_user arch_copy_to_user arch_clear_user
		arch_counter_get_cnt* arch_timer_read_cnt*
		el0_* el0t_* el1_* el1h_* do_el0_* invoke_syscall arm64_sys_* arm64_compat_sys_*
		call_on_irq_stack do_interrupt_handler gic_handle_* cpu_do_idle
		secondary_start_kernel primary_switched secondary_switched`
)

func anyName(lists ...string) *regexp.Regexp {
	names := strings.Join(strings.Fields(strings.Join(lists, " ")), "|")
	return regexp.MustCompile(`^_*(?:` + strings.ReplaceAll(names, "*", `\w*`) + `)$`)
}

// IsPlumbing reports whether a function only acts for its caller.
func IsPlumbing(function string, inModule bool) bool {
	function = strings.TrimSuffix(function, "_noprof")
	return inlinePlumbing.MatchString(function) || !inModule && corePlumbing.MatchString(function)
}

// firstSuspect returns the innermost function that is not plumbing, or "".
func firstSuspect(frames []frame) string {
	for _, f := range frames {
		if !IsPlumbing(f.function, f.inModule) {
			return f.function
		}
	}
	return ""
}

// functions names a stack's frames, but for those that make the report. A heading,
// the registers and the trace may each name the innermost one, which counts once.
func functions(frames []frame) (names []string) {
	for _, f := range frames {
		if f.inModule || !reporter.MatchString(f.function) {
			names = append(names, f.function)
		}
	}
	return slices.Compact(names)
}

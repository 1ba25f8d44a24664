# Seen on Linux 6.1, 6.12 and 7.2 with rdma-core 44, 56 and 65, on the emulated device. Each is traced in docs/findings.md.
version: 2
deviations:
  - rule: CREDIT-5
    check: create with the flag and the type XRC_RECV
    observed: accepted
    function: ib_create_qp_user
    reason: It passes the driver no user data for an XRC_RECV QP, so the flag is dropped and the QP is made without the mode.

  - rule: SRQ-20
    check: create a UC QP with an SRQ
    observed: accepted
    stack: both
    function: check_qp_attr
    reason: It lets a UC QP with an SRQ through to the firmware. Whether real firmware refuses one is not known.
  - rule: SRQ-20
    check: create with the largest max_recv_wr
    observed: EINVAL
    stack: both
    function: set_rq_size
    reason: &too-soon It checks max_recv_wr before it looks whether the QP has a receive queue.
  # Later kernels advertise a max_qp_wr that is below this check's limit.
  - rule: SRQ-20
    check: create with an oversized max_recv_wr
    observed: EINVAL
    kernel: "< 6.12"
    stack: both
    function: set_rq_size
    reason: *too-soon

  - rule: SEND-2
    check: a message into an SRQ's list with an empty entry
    observed: wrong bytes
    function: mlx5_post_srq_recv
    reason: It passes an empty entry on, and a length of 0 stands for 2 GiB, so the rest of the message goes there.
  - rule: SEND-6
    check: the sends of a full queue
    observed: is received with another immediate
    api: extended
    function: _common_wqe_init_op
    reason: On a full queue it leaves the last request as the current one, and the refused one is then written over that.
  - rule: SEND-9
    check: short reads and atomics on such a QP
    observed: wrong bytes
    variant: cqe-128
    rdma_core: "< 64"
    function: mlx5_parse_cqe
    reason: It copies a response out of a CQE of 128 bytes from the wrong place.
  - rule: MEM-4
    check: a call for ibv_reg_mr_ex
    observed: EPROTONOSUPPORT
    kernel: "< 6.17"
    rdma_core: ">= 59, < 64"
    function: ibv_cmd_reg_mr_ex
    reason: It knows only the newer ioctl, and does not fall back to the command that ibv_reg_mr gives.
  - rule: SEND-11
    check: the requests before a refusal of too much inline data
    observed: never completes
    api: classic
    function: _mlx5_post_send
    reason: It rings the doorbell with the refused request, which has no QP number yet, so those before it wait for the next post.
  - rule: SEND-11
    check: a request with an atomic of 4 bytes
    observed: SUCCESS
    api: classic
    function: set_data_ptr_seg_atomic
    reason: It gives each entry of an atomic 8 bytes, so the response is written past a shorter one.

  - rule: MEM-4
    check: a short message by the iova
    observed: wrong bytes
    function: copy_to_scat
    reason: &iova It copies a message out of its completion to the entry's address, which for such a region is none of the process's.
  - rule: MEM-7
    check: &unbindable a bind to a region that does not allow windows
    observed: SUCCESS
    function: set_bind_wr
    reason: &no-such-right It checks the region's rights only in a build with MW_DEBUG, and the device is never told of this one.
  - rule: MEM-8
    check: *unbindable
    observed: SUCCESS
    function: set_bind_wr
    reason: *no-such-right

  - rule: QP-9
    check: free the PD of an address handle
    observed: accepted
    variant: infiniband
    function: mlx5_create_ah
    reason: On InfiniBand it makes a handle without the kernel, and nothing holds the PD.
  - rule: QP-11
    check: the pd of an XRC SRQ is right
    observed: "false"
    rdma_core: "< 58"
    function: ibv_icmd_create_srq
    reason: It never sets the SRQ's pd.

  - rule: LIMIT-2
    check: a huge value for max_inline_data
    observed: less is granted
    function: mlx5_calc_send_wqe
    reason: It keeps the size in an int, where that of 2^31 bytes is below any other.
  - rule: LIMIT-2
    check: a huge value for max_recv_sge
    observed: less is granted
    function: mlx5_calc_rcv_wqe
    reason: It multiplies the entries by 16 in 32 bits.
  # Later kernels refuse the CQ of no entries that it asks for.
  - rule: LIMIT-2
    check: a huge value for the entries of a CQ
    observed: less is granted
    api: extended
    kernel: "< 7.2"
    function: create_cq
    reason: It adds 1 to the entries in 32 bits, so the provider makes a CQ of none.
  - rule: LIMIT-2
    check: a message of 2^31 bytes and a little
    observed: SUCCESS
    stack: both
    function: set_data_ptr_seg
    reason: &looks-inline It passes on the top bit of an entry's length, which marks inline data, so the key and address are sent as that.
  - rule: LIMIT-4
    check: an address handle with a port past the last
    observed: refused with no error set
    function: mlx5_create_ah
    reason: It returns before it sets errno.
  - rule: LIMIT-4
    check: an address handle with a GID past the last
    observed: accepted
    variant: infiniband
    function: mlx5_create_ah
    reason: On InfiniBand it makes a handle without the kernel, and does not check the GID's index.
  - rule: LIMIT-4
    check: a P_Key past the last
    observed: accepted
    variant: "!infiniband"
    stack: both
    function: mlx5_ib_modify_qp
    reason: It compares the index with the table of InfiniBand, and a RoCE port has one entry. Whether real firmware refuses it is not known.

  # The kernel's own verbs.
  - rule: SRQ-2
    check: create above max_srq_sge
    observed: accepted
    stack: kernel
    function: mlx5_ib_create_srq
    reason: &link-entry It allows as many entries as a receive has room for, and forgets the one that links it to the next.
  - &empty-scatter
    rule: SEND-2
    check: messages into lists with empty entries
    observed: wrong bytes
    stack: kernel
    function: mlx5_ib_post_recv
    reason: It passes on an entry of no bytes, which the device takes for 2 GiB. libmlx5 leaves those out.
  - {<<: *empty-scatter, check: "a message into an SRQ's list with an empty entry", function: mlx5_ib_post_srq_recv}
  - rule: SEND-11
    check: the requests before a refusal of too much inline data
    observed: never completes
    stack: kernel
    function: mlx5_ib_post_send
    reason: It rings the doorbell with the request that it has given up, which has no QP number yet.
  - &rounded
    rule: QP-2
    check: max_recv_wr is the one granted
    observed: "false"
    stack: kernel
    function: set_rq_size
    reason: It rounds the receive queue up, and only a query tells of that.
  - {<<: *rounded, check: max_recv_sge is the one granted}
  - &overflows
    rule: LIMIT-2
    check: a huge value for max_send_wr
    observed: less is granted
    stack: kernel
    function: calc_sq_size
    reason: &narrow It works out the queue's bytes in 32 bits, and checks only what is left of them.
  - {<<: *overflows, rule: SRQ-12, check: create a QP with an oversized send queue, observed: accepted}
  - {<<: *overflows, check: a huge value for max_inline_data, function: calc_send_wqe}
  - {<<: *overflows, check: a huge value for max_recv_sge is written back as granted, observed: "true", function: set_rq_size}

  - rule: RESET-4
    check: arming tells of the flushes that are left
    observed: "false"
    stack: kernel
    function: mlx5_ib_arm_cq
    reason: It does not count the flushes that the poll of a dead device makes up among the completions that were missed.

findings:
  - title: "provider crash: SIGSEGV"
    disruption: events-at-create
    intermittent: true
    function: UVERBS_METHOD_CQ_CREATE
    reason: It notes the library's name for a CQ only once the device has made that, so an early event names NULL.
  - title: "lockdep: circular locking"
    caller: [rdma_umap_open, uverbs_user_mmap_disassociate]
    kernel: "6.12"
    intermittent: true
    function: uverbs_user_mmap_disassociate
    reason: It takes a process's mmap_lock under disassociation_lock, and a fork takes the two the other way round.
  - title: "lockdep: non-static key in mlx5_ib_handle_sys_error_event"
    stack: both
    intermittent: true
    function: create_xrc_tgt_qp
    reason: It lists the QP for the flush of a dead device, which takes two locks that it has not set up.
  # The sweep's message fits only in the larger CQE.
  - title: "provider crash: SIGSEGV"
    verb: reg-mr/iova
    failure: none
    variant: cqe-128
    function: copy_to_scat
    reason: *iova
  - title: "provider crash: SIGSEGV"
    rule: QP-13
    function: mlx5_wq_overflow
    reason: It takes a queue that an XRC_RECV QP does not have for a full one, and locks the CQ that it does not have either.
  - title: "device: a send request is malformed"
    rule: LIMIT-2
    stack: both
    function: set_data_ptr_seg
    reason: *looks-inline
  - title: "device: CREATE_QP has too few pages"
    rule: LIMIT-2
    function: set_rq_size
    reason: It takes a receive of less than 16 bytes from the library, whose stride underflows into a queue larger than its buffer.

  - title:
      - "leak: qp in the device"
      # The device then refuses to destroy what that QP uses,
      - destroy fails with EINVAL
      - "device: DESTROY_CQ destroys what is in use"
      - "device: DESTROY_RMP destroys what is in use"
      - "device: DEALLOC_PD destroys what is in use"
      - "device: DEALLOC_XRCD destroys what is in use"
      # and the core gives up on it.
      - WARNING in uverbs_destroy_ufile_hw
      - WARNING in ib_free_cq
      - WARNING in ib_mad_port_close
      - "KASAN: use-after-free in fill_res_cq_entry"
      - NULL dereference in fill_res_cq_entry
      - "leak: cq"
      - "leak: pd"
      - "leak: srq"
      - "leak: pinned pages"
      - "leak: pinned KiB"
      - "leak: cq in the device"
      - "leak: pd in the device"
      - "leak: srq in the device"
      - "leak: xrcd in the device"
      - "leak: mr in the device"
      - "leak: memory from alloc_uobj"
      - "leak: memory from ib_alloc_xrcd_user"
    verb: destroy-qp
    failure: [mlx5_alloc_cmd_msg, cmd_exec]
    stack: both
    function: destroy_qp_common
    reason: It reports success although DESTROY_QP was never sent, so the QP stays in the device and holds its CQ for good.

  - title: "leak: memory from mlx5_ib_resize_cq"
    verb: resize-cq
    failure: [mlx5_ib_resize_cq, mlx5_alloc_cmd_msg, cmd_exec, MODIFY_CQ]
    stack: kernel
    function: mlx5_ib_resize_cq
    reason: &resize-leak When it fails, it frees the pages of a kernel CQ's new buffer, and not the structure that lists them.
  - title: "leak: memory from mlx5_ib_resize_cq"
    rule: CQ-6
    stack: kernel
    intermittent: true
    function: mlx5_ib_resize_cq
    reason: *resize-leak
  - title: max_sge past the limit is accepted
    verb: create-srq
    failure: bad arguments
    stack: kernel
    function: mlx5_ib_create_srq
    reason: *link-entry

  - title: [destroy fails with EBUSY, WARNING in uverbs_destroy_ufile_hw, "leak: xrcd in the device", "leak: memory from ib_alloc_xrcd_user", "leak: memory from ib_uverbs_open_xrcd"]
    verb: create-qp/xrc-recv
    failure: [__ib_open_qp, ib_create_qp_user]
    function: create_xrc_qp_user
    reason: It keeps its reference to the XRC domain when it fails, so the domain can never be closed.

  - title: WARNING in uverbs_destroy_ufile_hw
    verb: close-xrcd
    failure: [DEALLOC_XRCD, mlx5_alloc_cmd_msg, cmd_exec]
    function: ib_uverbs_dealloc_xrcd
    reason: After a failure it gives back a reference that it never dropped, so the XRC domain can never be closed.

  - title:
      - WARNING in uverbs_destroy_ufile_hw
      # The core gives up on the QP's CQ, which then points into its closed context.
      - general protection fault in fill_res_cq_entry
      - NULL dereference in fill_res_cq_entry
      - "KASAN: use-after-free in fill_res_cq_entry"
      - "KFENCE: use-after-free in fill_res_cq_entry"
    verb: detach-mcast
    failure: [DETACH_FROM_MCG, mlx5_alloc_cmd_msg, cmd_exec]
    function: ib_uverbs_detach_mcast
    reason: It forgets the group before the driver has left it, so after a failure the QP can never be detached or destroyed.

  # The warning comes from whichever function first locks the old region as the context closes.
  - title:
      - destroy fails with EBUSY
      - WARNING in __uverbs_cleanup_ufile
      - WARNING in mlx5_ib_ufile_hw_cleanup
      - "leak: memory from alloc_uobj"
    verb: rereg-mr
    failure: [DESTROY_MKEY, mlx5_alloc_cmd_msg, cmd_exec]
    variant: no-umr
    function: rdma_assign_uobject
    reason: It ignores a failure to destroy the region that is replaced, which stays locked and holds its PD.

  - title: a message is lost
    verb: resize-cq
    failure: uverbs_copy_to
    function: ib_uverbs_resize_cq
    reason: It reports an error after the ring has been replaced, so the provider goes on polling the old one.

  - title: create_cq fails with EINVAL
    verb: open
    failure: [malloc, mmap, ib_uverbs_ioctl, ib_uverbs_cmd_verbs, alloc_uobj, uverbs_copy_to, mlx5_ib_handler_MLX5_IB_METHOD_UAR_OBJ_ALLOC, mlx5_alloc_cmd_msg, cmd_exec, ALLOC_UAR]
    function: mlx5_set_singleton_nc_uar
    reason: The provider opens a context although it got no UAR, and that context can create no CQ.

  - title:
      - WARNING in ib_free_cq
      - WARNING in ib_dealloc_pd_user
      - WARNING in ib_mad_port_close
      - WARNING in mlx5r_umr_cleanup
      - WARNING in mlx5_ib_dev_res_cleanup
      - WARNING in rdma_restrack_clean
      - "device: DEALLOC_PD destroys what is in use"
      - "leak: pd"
      - "leak: memory from mlx5_ib_get_dma_mr"
    verb: [remove, netlink, other, dealloc-pd, dereg-mr]
    failure: [mlx5_alloc_cmd_msg, cmd_exec, DESTROY_CQ, DESTROY_MKEY, DESTROY_RMP, DESTROY_XRC_SRQ, DEALLOC_PD]
    stack: both
    function: cmd_exec
    reason: It needs memory even for a destroy, and the driver passes any error on, where the core demands that no destroy of a kernel object fails.

  # An error pointer plus a field's offset may lie on either side of 0.
  - title: [NULL dereference in mlx5_fc_query, page fault in mlx5_fc_query]
    caller: mlx5_ib_get_hw_stats
    intermittent: true
    function: mlx5_ib_modify_stat
    reason: It keeps the error pointer of an optional counter that it could not create, and the next reading of the port's counters follows that.

  - title: ["KASAN: use-after-free in mlx5_mkey_cache_cleanup", page fault in mlx5_mkey_cache_cleanup]
    verb: probe
    failure: mlx5r_cache_create_ent_locked
    kernel: "< 7.2"
    stack: both
    function: mlx5_mkey_cache_init
    reason: When it fails, it destroys its workqueue and keeps the pointer, so the probe's unwinding flushes and destroys that again.

  - title: NULL dereference in mlx5_fs_core_alloc
    verb: probe/adapter
    failure: [mlx5_ft_pool_init, mlx5_fs_core_alloc]
    stack: both
    function: mlx5_fs_core_free
    reason: It reads the steering structure, although the probe may have failed before that was allocated.

  - title: "leak: memory from give_pages"
    verb: probe/adapter
    failure: [give_pages, mlx5_alloc_cmd_msg, cmd_exec, MANAGE_PAGES]
    stack: both
    function: mlx5_function_enable
    reason: When the boot pages cannot be given, it skips the step that frees the root of their tree.

  - title:
      - "device: an EQ reaches memory that is not mapped for DMA"
      - "device: DEALLOC_UAR destroys what is in use"
      - "device: EQ is left behind at unload"
      - "device: UAR is left behind at unload"
    verb: probe/adapter
    failure: add_res_tree
    stack: both
    function: create_async_eqs
    reason: It allows no command but CREATE_EQ while it sets up the first EQ, so a failure frees that EQ's buffer and leaves the EQ in the device.

  - title: WARNING in mlx5_reclaim_startup_pages
    verb: remove/adapter
    failure: [reclaim_pages, mlx5_alloc_cmd_msg, cmd_exec, MANAGE_PAGES]
    stack: both
    function: mlx5_reclaim_root_pages
    reason: It needs memory to take the firmware's pages back, and gives them up for good at the first failure.

  - title: "leak: memory from uapi_add_get_elm"
    verb: probe
    failure: uapi_add_get_elm
    stack: both
    function: uverbs_destroy_api
    reason: It empties its radix tree slot by slot, and so leaves the empty nodes of an insertion that ran out of memory.

  - title: the device is gone
    verb: other
    failure: rdma_dev_change_netns
    function: rdma_dev_exit_net
    reason: It ignores a failure to bring the device back from a namespace that ends, so the device is in none.

  - title: WARNING in rdma_restrack_clean
    verb: probe
    failure: rdma_restrack_add
    stack: both
    function: rdma_restrack_clean
    reason: It takes an XArray for leaked objects, although that has only the empty nodes of an insertion that ran out of memory.

  # kmemleak sees a task only once no stale pointer leads to it.
  - title: "leak: a task that has ended"
    kernel: ">= 7.2"
    intermittent: true
    function: ib_uverbs_handler_UVERBS_METHOD_GET_CONTEXT
    reason: When the driver refuses a context, it frees that and keeps its reference to the calling task.

  - title: WARNING in srpt_cache_put
    rule: STORE-4
    stack: both
    function: srpt_release_channel_work
    reason: It gives back a channel's cache of receive buffers, although a channel on the SRQ has none.

  - title: the wait for DISCONNECTED fails with ETIMEDOUT
    verb: rdma-cm/disconnect
    stack: both
    failure: [ucma_disconnect, rv_cm_call]
    function: rdma_disconnect
    reason: When it cannot allocate the request, it returns success, and the other end never hears of the disconnect.

  # Lockdep names whichever side closes the circle.
  - title: ["lockdep: circular locking in nvmet_find_get_subsys", "lockdep: circular locking in nvmet_alloc_ctrl", "lockdep: circular locking in rdma_destroy_id"]
    caller: nvmet_rdma_cm_handler
    intermittent: true
    stack: both
    function: nvmet_rdma_queue_established
    reason: It runs an early connect command under the CM's handler_mutex, which takes nvmet_config_sem in the wrong order.

  - title: "device: CREATE_QP has too few pages"
    rule: LIMIT-2
    stack: kernel
    function: set_rq_size
    reason: *narrow
  - &wraps
    title: "UBSAN: shift-out-of-bounds in set_rq_size"
    rule: LIMIT-2
    stack: kernel
    intermittent: true
    function: set_rq_size
    reason: *narrow
  - <<: *wraps
    title: ["UBSAN: shift-out-of-bounds in calc_sq_size", "UBSAN: shift-out-of-bounds in mlx5_ib_create_qp"]
    function: calc_sq_size
  - title: "lockdep: inconsistent lock state in mlx5_ib_poll_cq"
    rule: KERN-10
    stack: kernel
    intermittent: true
    function: mlx5_alloc_integrity_descs
    reason: It locks the table of signed keys with interrupts on, and a poll in a softirq locks it for a signature error.

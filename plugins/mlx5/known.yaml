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
    function: check_qp_attr
    reason: It lets a UC QP with an SRQ through to the firmware. Whether real firmware refuses one is not known.
  - rule: SRQ-20
    check: create with the largest max_recv_wr
    observed: EINVAL
    function: set_rq_size
    reason: &too-soon It checks max_recv_wr before it looks whether the QP has a receive queue.
  # Later kernels advertise a max_qp_wr that is below this check's limit.
  - rule: SRQ-20
    check: create with an oversized max_recv_wr
    observed: EINVAL
    kernel: "< 6.12"
    function: set_rq_size
    reason: *too-soon

findings:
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
      - "leak: memory from alloc_uobj"
      - "leak: memory from ib_alloc_xrcd_user"
    verb: destroy-qp
    failure: [mlx5_alloc_cmd_msg, cmd_exec]
    function: destroy_qp_common
    reason: It reports success although DESTROY_QP was never sent, so the QP stays in the device and holds its CQ for good.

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
    function: mlx5_mkey_cache_init
    reason: When it fails, it destroys its workqueue and keeps the pointer, so the probe's unwinding flushes and destroys that again.

  - title: NULL dereference in mlx5_fs_core_alloc
    verb: probe/adapter
    failure: [mlx5_ft_pool_init, mlx5_fs_core_alloc]
    function: mlx5_fs_core_free
    reason: It reads the steering structure, although the probe may have failed before that was allocated.

  - title: "leak: memory from give_pages"
    verb: probe/adapter
    failure: [give_pages, mlx5_alloc_cmd_msg, cmd_exec, MANAGE_PAGES]
    function: mlx5_function_enable
    reason: When the boot pages cannot be given, it skips the step that frees the root of their tree.

  - title:
      - "device: an EQ reaches memory that is not mapped for DMA"
      - "device: DEALLOC_UAR destroys what is in use"
      - "device: EQ is left behind at unload"
      - "device: UAR is left behind at unload"
    verb: probe/adapter
    failure: add_res_tree
    function: create_async_eqs
    reason: It allows no command but CREATE_EQ while it sets up the first EQ, so a failure frees that EQ's buffer and leaves the EQ in the device.

  - title: WARNING in mlx5_reclaim_startup_pages
    verb: remove/adapter
    failure: [reclaim_pages, mlx5_alloc_cmd_msg, cmd_exec, MANAGE_PAGES]
    function: mlx5_reclaim_root_pages
    reason: It needs memory to take the firmware's pages back, and gives them up for good at the first failure.

  - title: "leak: memory from uapi_add_get_elm"
    verb: probe
    failure: uapi_add_get_elm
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
    function: rdma_restrack_clean
    reason: It takes an XArray for leaked objects, although that has only the empty nodes of an insertion that ran out of memory.

  # kmemleak sees a task only once no stale pointer leads to it.
  - title: "leak: a task that has ended"
    kernel: ">= 7.2"
    intermittent: true
    function: ib_uverbs_handler_UVERBS_METHOD_GET_CONTEXT
    reason: When the driver refuses a context, it frees that and keeps its reference to the calling task.

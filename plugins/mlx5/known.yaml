# Seen on Linux 6.1 and 6.12 with rdma-core 44, on the emulated device. Each is traced in docs/findings.md.
version: 1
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
  - title: WARNING in uverbs_destroy_ufile_hw
    after: mlx5_alloc_cmd_msg during destroy-qp
    function: destroy_qp_common
    reason: &qp-stays It reports success although DESTROY_QP was never sent, so the QP stays in the device and holds its CQ for good.
  - title: WARNING in uverbs_destroy_ufile_hw
    after: cmd_exec during destroy-qp
    function: destroy_qp_common
    reason: *qp-stays
  - title: "KASAN: use-after-free in fill_res_cq_entry"
    after: mlx5_alloc_cmd_msg during destroy-qp
    function: destroy_qp_common
    reason: *qp-stays
  - title: "KASAN: use-after-free in fill_res_cq_entry"
    after: cmd_exec during destroy-qp
    function: destroy_qp_common
    reason: *qp-stays

  - title: WARNING in uverbs_destroy_ufile_hw
    after: __ib_open_qp during create-qp
    function: create_xrc_qp_user
    reason: It keeps its reference to the XRC domain when it fails, so the domain can never be closed.

  - title: WARNING in uverbs_destroy_ufile_hw
    after: DEALLOC_XRCD during close-xrcd
    function: ib_uverbs_dealloc_xrcd
    reason: &xrcd After a failure it gives back a reference that it never dropped, so the XRC domain can never be closed.
  - title: WARNING in uverbs_destroy_ufile_hw
    after: mlx5_alloc_cmd_msg during close-xrcd
    function: ib_uverbs_dealloc_xrcd
    reason: *xrcd
  - title: WARNING in uverbs_destroy_ufile_hw
    after: cmd_exec during close-xrcd
    function: ib_uverbs_dealloc_xrcd
    reason: *xrcd

  - title: a message is lost, after a failure in uverbs_copy_to during resize-cq
    function: ib_uverbs_resize_cq
    reason: It reports an error after the ring has been replaced, so the provider goes on polling the old one.

  - title: create_cq fails with EINVAL, after a failure in malloc during open
    function: mlx5_set_singleton_nc_uar
    reason: &no-uar The provider opens a context although it got no UAR, and that context can create no CQ.
  - title: create_cq fails with EINVAL, after a failure in ib_uverbs_cmd_verbs during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in mlx5_alloc_cmd_msg during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in uverbs_copy_to during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in mmap during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in alloc_uobj during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in ib_uverbs_ioctl during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in mlx5_ib_handler_MLX5_IB_METHOD_UAR_OBJ_ALLOC during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in cmd_exec during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar
  - title: create_cq fails with EINVAL, after a failure in ALLOC_UAR during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar

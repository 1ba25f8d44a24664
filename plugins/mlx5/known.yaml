# Seen on Linux 6.12 with rdma-core 44, on the emulated device. Each is traced in docs/findings.md.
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
    reason: It checks max_recv_wr before it looks whether the QP has a receive queue.

findings:
  - title: WARNING in uverbs_destroy_ufile_hw
    after: DEALLOC_XRCD during close-xrcd
    function: ib_uverbs_dealloc_xrcd
    reason: After a failure it gives back a reference that it never dropped, so the XRC domain can never be closed.

  - title: create_cq fails with EINVAL, after a failure in malloc during open
    function: mlx5_set_singleton_nc_uar
    reason: &no-uar The provider opens a context although it got no UAR, and that context can create no CQ.
  - title: create_cq fails with EINVAL, after a failure in ALLOC_UAR during open
    function: mlx5_set_singleton_nc_uar
    reason: *no-uar

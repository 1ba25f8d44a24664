# Seen on the emulated device: Linux 6.12 with rdma-core 44, and for DCA openEuler's OLK-6.6 with the
# libhns of rdma-core pull request 1046, which calls itself 37. Each is traced in docs/findings.md.
version: 1
deviations:
  - rule: SRQ-19
    check: "ibv_post_recv on an attached QP: errno"
    observed: EINVAL
    rdma_core: "< 47"
    function: check_qp_recv
    reason: It refuses a QP that has an SRQ before it counts the entries. Later libraries leave that to the count.
  - rule: SRQ-20
    check: create with an oversized max_recv_sge
    observed: EINVAL
    function: verify_qp_create_cap
    reason: &too-soon It checks the sizes of the receive queue before it looks whether the QP has one.
  - rule: SRQ-20
    check: create with an oversized max_recv_wr
    observed: EINVAL
    function: verify_qp_create_cap
    reason: *too-soon
  - rule: SRQ-20
    check: create with the largest max_recv_wr
    observed: EINVAL
    function: verify_qp_create_cap
    reason: *too-soon
  - rule: SRQ-21
    check: the source QP number
    observed: "0"
    rdma_core: ">= 38, < 56"
    function: parse_cqe_for_srq
    reason: It leaves out the sender and the GRH flag of a datagram that came through an SRQ.

  - rule: CTX-8
    check: how a message ends for which no receive was posted
    observed: "[SUCCESS]"
    function: hns_roce_init_qp_indices
    reason: &records It leaves the doorbell records as they were at a RESET, so the old requests count as posted again.
  - rule: CTX-8
    check: completions of a QP that has posted nothing
    observed: "3"
    function: hns_roce_init_qp_indices
    reason: *records

  - rule: DCA-16
    check: a prime QP has lost its buffer with sends outstanding
    observed: "true"
    kernel: "6.6"
    function: hns_roce_v2_chk_dca_buf_inactive
    reason: &prime It compares the device's progress with the index of the last release request, and a prime QP posts on without telling the driver.
  - rule: DCA-16
    check: a prime QP has lost its buffer to a release that it raced
    observed: "true"
    kernel: "6.6"
    function: hns_roce_v2_chk_dca_buf_inactive
    reason: *prime
  - rule: DCA-16
    check: any other QP has lost its buffer to a release that it raced
    observed: "true"
    intermittent: true
    kernel: "6.6"
    function: process_aging_dca_mem
    reason: It holds no lock between finding a QP idle and freeing its pages, and an attach meanwhile is told that it still has them.
  - rule: DCA-18
    check: the error of a post that needs a failed QP's pages
    observed: ENOMEM
    kernel: "6.6"
    function: hns_roce_modify_dca
    reason: &no-udata Called from the flush worker, it has no user data, and so frees a user QP's pages and slot in the kernel's own pool.
  - rule: DCA-19
    check: writes from such pages carry wrong bytes
    observed: "true"
    rdma_core: "37"
    function: set_rc_wqe
    reason: It never clears a request's inline flag, which a page that last held receives may have set.

findings:
  - title: "device: a DCA buffer is moved while sends are outstanding"
    kernel: "6.6"
    function: hns_roce_v2_chk_dca_buf_inactive
    reason: *prime
  - title: WARNING in hns_roce_modify_dca
    kernel: "6.6"
    function: hns_roce_modify_dca
    reason: *no-udata

  - title: destroy_qp fails with EBUSY beside other threads
    function: hns_roce_flush_cqe
    reason: A poll that meets an error completion modifies that QP, and the kernel refuses a destroy while that call holds it.

  - title: "lockdep: inconsistent lock state in hns_roce_v2_exit"
    function: hns_roce_init_qp_table
    reason: Its two XArrays share one lock class, and only one is locked in interrupts. They are two locks, so there is no deadlock.

  - title: no error is set, after a failure in malloc during create-cq
    function: create_cq
    reason: When its first allocation fails, it sets errno and then overwrites that with 0.
  - title: no error is set, after a failure in malloc during create-srq
    rdma_core: "< 58"
    function: create_srq
    reason: &no-errno When its buffers or its doorbell record cannot be allocated, it sets errno to 0.
  - title: no error is set, after a failure in mmap during create-srq
    rdma_core: "< 58"
    function: create_srq
    reason: *no-errno
  - title: no error is set, after a failure in sendmsg during create-ah
    function: hns_roce_u_create_ah
    reason: It drops the error of the route lookup, which comes as a netlink message and so never reaches errno.

  - title: destroy fails with EBUSY, after a failure in malloc during create-ah
    function: hns_roce_u_create_ah
    reason: &ah-stays When it cannot resolve the MAC address, it leaves the kernel's address handle, so the PD can never be freed.
  - title: destroy fails with EBUSY, after a failure in ib_uverbs_ioctl during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in ib_uverbs_cmd_verbs during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in uverbs_copy_to during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in socket during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in setsockopt during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in bind during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in getsockname during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in sendmsg during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in recvmsg during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in sendto during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays
  - title: destroy fails with EBUSY, after a failure in ioctl during create-ah
    function: hns_roce_u_create_ah
    reason: *ah-stays

  - title: "hang: a verb did not return, after a failure in sendmsg during create-ah"
    function: link_request_update
    reason: libnl reports success for a request that it could not send, and then waits for the answer.

  - title: hang in free_cqc
    after: hns_roce_create_cq during create-cq
    function: hns_roce_create_cq
    reason: &too-late If it cannot copy its answer, it waits for ever on a reference count and a completion that it has not yet set up.
  - title: hung task in free_cqc
    after: hns_roce_create_cq during create-cq
    function: hns_roce_create_cq
    reason: *too-late
  - title: "refcount: underflow in free_cqc"
    after: hns_roce_create_cq during create-cq
    function: hns_roce_create_cq
    reason: *too-late
  - title: "lockdep: non-static key in free_cqc"
    after: hns_roce_create_cq during create-cq
    function: hns_roce_create_cq
    reason: *too-late
  - title: list corruption in free_cqc
    after: hns_roce_create_cq during create-cq
    function: hns_roce_create_cq
    reason: *too-late
  - title: hang in free_srqc
    after: hns_roce_create_srq during create-srq
    function: hns_roce_create_srq
    reason: *too-late
  - title: hung task in free_srqc
    after: hns_roce_create_srq during create-srq
    function: hns_roce_create_srq
    reason: *too-late
  - title: "refcount: underflow in free_srqc"
    after: hns_roce_create_srq during create-srq
    function: hns_roce_create_srq
    reason: *too-late
  - title: "lockdep: non-static key in free_srqc"
    after: hns_roce_create_srq during create-srq
    function: hns_roce_create_srq
    reason: *too-late
  - title: list corruption in free_srqc
    after: hns_roce_create_srq during create-srq
    function: hns_roce_create_srq
    reason: *too-late
  - title: hang in free_srqc
    after: hns_roce_create_srq during pool-init
    function: hns_roce_create_srq
    reason: *too-late
  - title: hung task in free_srqc
    after: hns_roce_create_srq during pool-init
    function: hns_roce_create_srq
    reason: *too-late
  - title: "refcount: underflow in free_srqc"
    after: hns_roce_create_srq during pool-init
    function: hns_roce_create_srq
    reason: *too-late
  - title: "lockdep: non-static key in free_srqc"
    after: hns_roce_create_srq during pool-init
    function: hns_roce_create_srq
    reason: *too-late
  - title: list corruption in free_srqc
    after: hns_roce_create_srq during pool-init
    function: hns_roce_create_srq
    reason: *too-late

  - title: sleeping while atomic in hns_roce_create_cq
    function: hns_roce_init_cq_table
    reason: &xarray Its XArray lacks XA_FLAGS_LOCK_IRQ, so a store that must wait for memory sleeps with interrupts off.
  - title: sleeping while atomic in hns_roce_create_qp
    function: hns_roce_init_qp_table
    reason: *xarray
  - title: sleeping while atomic in hns_roce_create_srq
    function: hns_roce_init_srq_table
    reason: *xarray

  - title: "device: DESTROY_CQC destroys what is in use, after a failure in hns_roce_v2_modify_qp during destroy-qp"
    function: hns_roce_v2_destroy_qp
    reason: &qp-stays It frees the QP and reports success although its RESET was never sent, so the QP goes on working in the device.
  - title: "device: DESTROY_SRQ destroys what is in use, after a failure in hns_roce_v2_modify_qp during destroy-qp"
    function: hns_roce_v2_destroy_qp
    reason: *qp-stays
  - title: "leak: qp in the device, after a failure in hns_roce_v2_modify_qp during destroy-qp"
    function: hns_roce_v2_destroy_qp
    reason: *qp-stays
  - title: "device: DESTROY_CQC destroys what is in use, after a failure in hns_roce_alloc_cmd_mailbox during destroy-qp"
    function: hns_roce_v2_destroy_qp
    reason: *qp-stays
  - title: "device: DESTROY_SRQ destroys what is in use, after a failure in hns_roce_alloc_cmd_mailbox during destroy-qp"
    function: hns_roce_v2_destroy_qp
    reason: *qp-stays
  - title: "leak: qp in the device, after a failure in hns_roce_alloc_cmd_mailbox during destroy-qp"
    function: hns_roce_v2_destroy_qp
    reason: *qp-stays

  - title: "device: DESTROY_SRQC_BT0 withdraws a root that has chunks, after a failure in hns_roce_alloc_cmd_mailbox during destroy-srq"
    function: hns_roce_table_mhop_put
    reason: &chunk-stays It frees a chunk of context memory although the command that withdraws it was never sent.
  - title: "leak: srq context chunks, after a failure in hns_roce_alloc_cmd_mailbox during destroy-srq"
    function: hns_roce_table_mhop_put
    reason: *chunk-stays
  - title: "device: DESTROY_SRQC_BT0 withdraws a root that has chunks, after a failure in hns_roce_alloc_cmd_mailbox during pool-destroy"
    function: hns_roce_table_mhop_put
    reason: *chunk-stays
  - title: "leak: srq context chunks, after a failure in hns_roce_alloc_cmd_mailbox during pool-destroy"
    function: hns_roce_table_mhop_put
    reason: *chunk-stays

  - title: WARNING in uverbs_destroy_ufile_hw
    after: __ib_open_qp during create-qp
    function: create_xrc_qp_user
    reason: It keeps its reference to the XRC domain when it fails, so the domain can never be closed.

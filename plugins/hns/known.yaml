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

  - title: no error is set, after a failure in malloc during create-cq
    function: create_cq
    reason: When its first allocation fails, it sets errno and then overwrites that with 0.
  - title: no error is set, after a failure in malloc during create-srq
    rdma_core: "< 58"
    function: create_srq
    reason: When its buffers or its doorbell record cannot be allocated, it sets errno to 0.
  - title: destroy fails with EBUSY, after a failure in malloc during create-ah
    function: hns_roce_u_create_ah
    reason: When it cannot resolve the MAC address, it leaves the kernel's address handle, so the PD can never be freed.

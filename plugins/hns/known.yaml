# Seen on the emulated device: Linux 6.12 and 7.2 with rdma-core 44, 56 and 65, and for DCA openEuler's OLK-6.6 with the
# libhns of rdma-core pull request 1046, which calls itself 37. docs/findings.md traces each, and explains the ranges.
version: 2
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
    reason: &no-sender It leaves out the sender and the GRH flag of a datagram that came through an SRQ.

  - rule: SEND-3
    check: inline data of the granted length
    observed: refused
    rdma_core: "< 45"
    function: fill_ext_sge_inl_data
    reason: &inline-room It bounds inline data by the QP's gather entries, and the create has granted more than those hold.
  - rule: SEND-4
    check: a whole queue of inline data
    observed: refused
    rdma_core: "< 45"
    function: fill_ext_sge_inl_data
    reason: *inline-room
  - rule: SEND-4
    check: a whole queue of inline data
    observed: wrong bytes
    rdma_core: "< 45"
    function: fill_ext_sge_inl_data
    reason: It counts the two entries inside an RC request as room among the extra ones, so later requests overwrite earlier ones.
  - rule: SEND-5
    check: the longest inline data, for more than a round
    observed: wrong bytes
    rdma_core: "< 46"
    function: fill_ext_sge_inl_data
    reason: It takes the start of the ring of extra entries for its end, and so copies on past that.
  - rule: SEND-13
    check: the source QP is the sender
    observed: "false"
    api: classic
    rdma_core: ">= 38, < 56"
    function: parse_cqe_for_srq
    reason: *no-sender
  - rule: SEND-13
    check: the completion has the GRH flag
    observed: "false"
    api: classic
    rdma_core: ">= 38, < 56"
    function: parse_cqe_for_srq
    reason: *no-sender
  - rule: MEM-4
    check: a short message by the iova
    observed: wrong bytes
    variant: "!no-inline-receive"
    rdma_core: ">= 45"
    function: handle_recv_inl_data
    reason: It copies a short message to the address in the receive's entry, which in such a region is no address of the process.
  - rule: MEM-7
    check: a bind after a long gather list
    observed: MW_BIND_ERR
    rdma_core: "< 58"
    function: set_rc_wqe
    reason: &bind-length It writes the index of the next extra entry over the upper half of a bind's length.
  - rule: MEM-8
    check: a bind after a long gather list
    observed: MW_BIND_ERR
    rdma_core: "< 58"
    function: set_rc_wqe
    reason: *bind-length
  - rule: MEM-8
    check: a write by an offset into the window
    observed: REM_ACCESS_ERR
    rdma_core: "< 58"
    function: set_bind_mw_seg
    reason: It drops IBV_ACCESS_ZERO_BASED, so the bind succeeds with the region's addresses.
  - rule: MEM-9
    check: a local invalidate
    observed: LOC_QP_OP_ERR
    rdma_core: "< 46"
    function: check_rc_opcode
    reason: &no-invalidate It posts a local invalidate, which neither HIP08 nor HIP09 can carry out.
  - rule: LIMIT-5
    check: more windows are granted than the limit
    observed: "true"
    function: hns_roce_query_device
    reason: It reports neither max_mw nor a flag for windows, although the driver makes them.
  - rule: CQ-4
    check: fewer entries are granted than were asked for
    observed: "true"
    stack: both
    function: set_cq_param
    reason: &cq-mask It reports the mask of the ring as the CQ's size, which is one less than a power of two that was asked for.
  - rule: LIMIT-1
    check: the entries of a CQ at its limit
    observed: less is granted
    stack: both
    function: set_cq_param
    reason: *cq-mask
  - rule: LIMIT-1
    check: max_inline_data
    observed: less is granted
    stack: both
    function: get_max_inline_data
    reason: &inline-cut It cuts max_inline_data down to the device's limit, and the create succeeds.
  - rule: LIMIT-1
    check: the most inline data
    observed: refused
    rdma_core: "< 45"
    function: fill_ext_sge_inl_data
    reason: *inline-room
  - rule: LIMIT-2
    check: a huge value for max_inline_data
    observed: less is granted
    stack: both
    function: get_max_inline_data
    reason: *inline-cut
  - rule: QP-2
    check: traffic_class in a query
    observed: "42"
    stack: both
    function: hns_roce_v2_query_qp
    reason: &dscp For RoCEv2 the context has only the DSCP, and it returns that without shifting it back.
  - rule: QP-2
    check: traffic_class in a query
    observed: "21"
    stack: both
    function: hns_roce_v2_query_qp
    reason: *dscp
  - rule: QP-2
    check: max_send_sge is the one granted
    observed: "false"
    rdma_core: ">= 45"
    function: set_user_sq_size
    reason: It gives a QP with inline data more gather entries, and only a query tells of those.
  - &late-state
    rule: QP-5
    check: a send that races a move to ERR
    observed: not all complete
    rdma_core: "< 50"
    intermittent: true
    function: hns_roce_u_v2_modify_qp
    reason: It unlocks the queues before the QP's state says ERR, so a post in between does not ask for its flush.
  - {<<: *late-state, check: a receive that races a move to ERR}
  - rule: QP-5
    check: the state of a QP that is used again
    observed: ERR
    stack: kernel
    intermittent: true
    function: flush_work_handle
    reason: It moves the QP to ERR for an earlier post, although that has been reset since.
  - rule: CQ-7
    check: a CQ takes as many completions as it has room for
    observed: never completes
    variant: "!no-record-doorbells"
    rdma_core: "< 62"
    function: __hns_roce_v2_cq_clean
    reason: It rings a register and leaves the CQ's record as it was, so the device finds no room where entries were taken out.
  - rule: CQ-7
    check: a poll beside a destroy
    observed: ENOENT
    intermittent: true
    function: hns_roce_u_v2_destroy_qp
    reason: &unlisted-early It takes the QP out of its table before it locks and cleans the CQs, so a poll in between cannot find it.
  - rule: QP-8
    check: the state after a failed send
    observed: ERR
    function: hns_roce_flush_cqe
    reason: It moves any QP to ERR when it polls a failed request, and the driver knows no way out of SQE.
  - rule: QP-11
    check: the pd of an XRC SRQ is right
    observed: "false"
    rdma_core: "< 58"
    function: ibv_icmd_create_srq
    reason: It leaves the SRQ's pd unset, which only ibv_create_srq makes up for.
  - rule: QP-12
    check: free a parent domain that has a QP
    observed: accepted
    rdma_core: ">= 53, < 58"
    function: hns_roce_free_pad
    reason: &pad It frees a parent domain without looking at its count of users.
  - rule: QP-12
    check: free a parent domain that has an extended CQ
    observed: accepted
    api: extended
    rdma_core: ">= 53, < 58"
    function: hns_roce_free_pad
    reason: *pad

  - rule: SEND-3
    check: fewer inline bytes are granted than were asked for
    observed: "true"
    variant: hip08
    function: get_max_inline_data
    reason: *inline-cut
  - rule: SEND-3
    check: inline bytes granted for 60
    observed: "32"
    variant: hip08
    function: get_max_inline_data
    reason: *inline-cut
  - rule: QP-2
    check: min_rnr_timer in a query
    observed: "1"
    variant: hip08
    stack: both
    function: hns_roce_v2_set_opt_fields
    reason: &rnr On a HIP08 it gives the device the shortest RNR timer, whatever was asked for.
  - rule: QP-3
    check: min_rnr_timer in the device
    observed: "1"
    variant: hip08
    stack: both
    function: hns_roce_v2_set_opt_fields
    reason: *rnr
  - rule: QP-6
    check: it gives up too soon on a peer with no receive
    observed: "true"
    variant: hip08
    stack: both
    function: hns_roce_v2_set_opt_fields
    reason: *rnr
  - rule: SEND-11
    check: the requests around a refusal of an atomic of 4 bytes
    observed: LOC_LEN_ERR
    api: classic
    variant: direct-wqe
    rdma_core: "< 47"
    function: hns_roce_u_v2_post_send
    reason: &second When the second request of a chain is bad, it hands the device that one in place of the first.
  - rule: SEND-11
    check: the requests around a refusal of too much inline data
    observed: LOC_QP_OP_ERR
    api: classic
    variant: direct-wqe
    rdma_core: "< 47"
    function: hns_roce_u_v2_post_send
    reason: *second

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
  - &rereg
    rule: CTX-12
    check: rereg with new memory
    observed: EIO
    function: hns_roce_v2_rereg_write_mtpt
    reason: &hops It keeps the region's old number of table levels, though the new memory may have another.
  # Memory of the same size has another when only one of the two happens to be contiguous.
  - {<<: *rereg, rule: MEM-6, intermittent: true}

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
    reason: &aging It holds no lock between finding a QP idle and freeing its pages, and an attach meanwhile is told that it still has them.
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

  - rule: STORE-3
    check: the sessions that have failed at their login
    observed: "1"
    stack: both
    function: set_rc_opcode
    reason: &no-srp It refuses a local invalidate, which the driver advertises with fast registration, and SRP's host needs for each command.

  # The kernel's own verbs.
  - &recv-opcode
    rule: SEND-1
    check: a receive with an immediate has the right opcode
    observed: "false"
    stack: kernel
    function: to_ib_wc_recv_op
    reason: Its table is indexed by the opcodes of sends and holds a flag, so an immediate comes as RDMA_READ or RECV, and an invalidate as none.
  - {<<: *recv-opcode, rule: SEND-2}
  - {<<: *recv-opcode, rule: SEND-3}
  - {<<: *recv-opcode, rule: SEND-4}
  - {<<: *recv-opcode, rule: SEND-5}
  - {<<: *recv-opcode, rule: SEND-6}
  - {<<: *recv-opcode, rule: SEND-7}
  - {<<: *recv-opcode, rule: SEND-9}
  - {<<: *recv-opcode, rule: SEND-10}
  - {<<: *recv-opcode, rule: CQ-2}
  - {<<: *recv-opcode, rule: KERN-6}
  - {<<: *recv-opcode, rule: SRQ-18, check: "the completion's opcode", observed: WC_RDMA_READ}
  - {<<: *recv-opcode, rule: SRQ-18, check: "the completion's opcode", observed: WC_RECV}
  - {<<: *recv-opcode, rule: KERN-4, check: that receive has the opcode RECV}
  - rule: CQ-7
    check: a whole SRQ of receives after that
    observed: ENOMEM
    stack: kernel
    function: clear_qp
    reason: If a QP has one CQ for both queues, it takes the receives out of that without giving the SRQ their places back.
  - rule: QP-2
    check: max_send_sge is the one granted
    observed: "false"
    stack: kernel
    function: set_ext_sge_param
    reason: It gives a QP with inline data more gather entries, and only a query tells of those.
  - rule: QP-8
    check: the state after a failed send
    observed: ERR
    stack: kernel
    function: get_cqe_status
    reason: It moves any QP to ERR when it polls a failed request, and the driver knows no way out of SQE.
  - rule: KERN-1
    check: ib_map_mr_sg of an sg_offset of 3 maps
    observed: nothing
    stack: kernel
    function: hns_roce_map_mr_sg
    reason: It returns 0, and no error, for an sg_offset that is no multiple of 128, which the adapter cannot take.
  - rule: KERN-4
    check: a LOCAL_INV
    observed: refused
    stack: kernel
    function: set_rc_opcode
    reason: The driver advertises fast registration, and refuses the local invalidate that belongs to it with a warning.
  - &ud-inline
    rule: SEND-3
    check: inline data of the granted length
    observed: LOC_PROT_ERR
    stack: kernel
    function: set_ud_wqe
    reason: It ignores IB_SEND_INLINE, although the QP was granted inline data, and gives the device the kernel's address for DMA.
  - {<<: *ud-inline, check: inline data of each length}
  - {<<: *ud-inline, check: inline data from a list}
  - {<<: *ud-inline, check: more inline data than was granted}
  - {<<: *ud-inline, rule: SEND-4, check: a whole queue of inline data}
  - {<<: *ud-inline, rule: SEND-5, check: "requests of all kinds, round after round"}
  - {<<: *ud-inline, rule: SEND-5, check: "single requests, round after round"}
  - {<<: *ud-inline, rule: SEND-5, check: "the longest inline data, for more than a round"}
  - &inline-entries
    rule: SEND-3
    check: inline data of each length
    observed: wrong bytes
    stack: kernel
    function: fill_ext_sge_inl_data
    reason: &rounds-down It rounds the entries that inline data takes down, and moves on by the length of the next entry of a list.
  - {<<: *inline-entries, check: inline data from a list}
  - {<<: *inline-entries, rule: SEND-5, check: "requests of all kinds, round after round", intermittent: true}

  - &port-events
    rule: LINK-1
    check: a context gets PORT_ERR
    observed: "false"
    kernel: "< 6.14"
    stack: both
    function: handle_en_event
    reason: It raises no event when its port goes down or comes up.
  - {<<: *port-events, check: a context gets PORT_ACTIVE}

findings:
  - title: &half-made ["refcount: addition on 0", "refcount: underflow", "KASAN: use-after-free", NULL dereference, hang, hung task]
    caller: [hns_roce_cq_event, hns_roce_destroy_cq]
    disruption: events-at-create
    stack: both
    intermittent: true
    function: hns_roce_create_cq
    reason: &too-early It lists the object, and has the device make it, before it sets up what an event uses of that.
  - title: *half-made
    caller: [hns_roce_srq_event, hns_roce_destroy_srq]
    disruption: events-at-create
    stack: both
    intermittent: true
    function: hns_roce_create_srq
    reason: *too-early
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
  - title: [page fault in __hns_roce_cmq_send, general protection fault in __hns_roce_cmq_send]
    disruption: surprise-removal
    stack: both
    intermittent: true
    function: __hns_roce_cmq_send_one
    reason: After a timeout it takes the device's index for its own unchecked, and a device that has gone reads as all ones.
  - title: [WARNING in __ib_drain_sq, WARNING in __ib_drain_rq]
    rule: RESET-4
    kernel: "< 7.0"
    stack: kernel
    function: hns_roce_v2_post_send
    reason: It refuses all posts once a reset or its removal has begun, and has no drain of its own, so a drain returns at once.

  - title: "provider: ibv_post_send releases a lock that it has not taken"
    rule: QP-13
    rdma_core: "< 53"
    function: wr_start
    reason: It takes no lock for a QP that is not ready, and ibv_wr_complete unlocks all the same.
  - title: "device: a send request has a wrong count of entries"
    rule: SEND-2
    rdma_core: "< 64"
    function: wr_set_sge_ud
    reason: It counts an entry of no bytes, which the adapter fails.
  - title: "device: a send request has the owner bit of another lap"
    rule: SEND-5
    rdma_core: "< 52"
    function: enable_wqe
    reason: &owner The ibv_wr_set_* calls give it the next request's index, so the last of each lap gets the next lap's bit.
  # So does whatever else goes round a send queue through ibv_wr_*.
  - title: "device: a send request has the owner bit of another lap"
    intermittent: true
    rdma_core: "< 52"
    function: enable_wqe
    reason: *owner

  - title: "device: a direct WQE runs on past its end"
    variant: direct-wqe
    intermittent: true
    function: hns_roce_write512
    reason: It asks a copy that counts down by 64 bytes for 32, which ends only on arm64.
  - title: "device: a direct WQE differs from the request in its place"
    rule: SEND-11
    variant: direct-wqe
    rdma_core: "< 47"
    function: hns_roce_u_v2_post_send
    reason: *second

  - title: "the device is unusable: open fails with EINVAL"
    kernel: ">= 7.2"
    rdma_core: "< 44.2"
    function: hns_roce_alloc_ucontext
    reason: It demands 8 bytes of input, and these libraries send none.

  - title: ["device: CREATE_MPT has too few hops for its pages", "device: CREATE_MPT has a bad address"]
    rule: CTX-12
    function: hns_roce_v2_rereg_write_mtpt
    reason: *hops
  - title: &wrong-hops
      - "device: CREATE_MPT has too few hops for its pages"
      - "device: CREATE_MPT has a bad address"
      - "device: CREATE_MPT reaches memory that is not mapped for DMA"
    rule: [MEM-6, CTX-12]
    intermittent: true
    function: hns_roce_v2_rereg_write_mtpt
    reason: *hops
  # The Python suite meets that whenever only one of its two buffers crosses a page.
  - title:
      - "device: CREATE_MPT has too few hops for its pages"
      - "device: CREATE_MPT has a bad address"
      - pyverbs/test_mr/MRTest/test_mr_rereg_addr fails
    rule: WORKLOAD
    intermittent: true
    function: hns_roce_v2_rereg_write_mtpt
    reason: *hops
  - title: *wrong-hops
    verb: other
    failure: none
    intermittent: true
    function: hns_roce_v2_rereg_write_mtpt
    reason: *hops

  - title: [pyverbs/test_mr/MWTest/test_mw_type1 fails, pyverbs/test_mr/MWTest/test_invalidate_mw_type1 fails]
    rule: WORKLOAD
    rdma_core: "< 58"
    function: hns_roce_u_bind_mw
    reason: It refuses a bind with local write, which means nothing for a window, and which the suite asks for.
  - title: pyverbs/test_mr/MWTest/test_mw_type2_invalidate_local fails
    rule: WORKLOAD
    rdma_core: "< 46"
    function: check_rc_opcode
    reason: *no-invalidate

  - title: "device: a DCA buffer is moved while sends are outstanding"
    rule: DCA-16
    kernel: "6.6"
    function: hns_roce_v2_chk_dca_buf_inactive
    reason: *prime
  - title: "device: a send request of a DCA QP belongs to another"
    rule: DCA-16
    intermittent: true
    kernel: "6.6"
    function: process_aging_dca_mem
    reason: *aging
  - title: WARNING in hns_roce_modify_dca
    caller: flush_work_handle
    intermittent: true
    kernel: "6.6"
    function: hns_roce_modify_dca
    reason: *no-udata

  - title: destroy_qp fails with EBUSY beside other threads
    rule: STRESS
    function: hns_roce_flush_cqe
    reason: A poll that meets an error completion modifies that QP, and the kernel refuses a destroy while that call holds it.
  - title: poll fails with ENOENT beside other threads
    rule: STRESS
    function: hns_roce_u_v2_destroy_qp
    reason: *unlisted-early

  - title:
      - general protection fault in hns_roce_v2_req_notify_cq
      - "KASAN: use-after-free in hns_roce_v2_req_notify_cq"
      - "KFENCE: use-after-free in hns_roce_v2_req_notify_cq"
    caller: ib_cq_poll_work
    intermittent: true
    stack: both
    function: left_sw_wc
    reason: While the device is removed, it walks a CQ's QPs without the CQ's lock, and so may stand on one that is destroyed.

  - title: "lockdep: inconsistent lock state in hns_roce_v2_exit"
    caller: hns_roce_qp_lookup
    intermittent: true
    stack: both
    function: hns_roce_init_qp_table
    reason: &one-class Its two XArrays share one lock class, and only one is locked in interrupts. They are two locks, so there is no deadlock.
  - title: "lockdep: irq lock inversion in hns_roce_v2_exit"
    caller: hns_roce_qp_remove
    intermittent: true
    stack: both
    function: hns_roce_init_qp_table
    reason: *one-class
  # The lock that interrupts never take is first used by a DIP, or by the removal that a reset brings.
  - title: &one-class-later
      - "lockdep: inconsistent lock state in hns_roce_qp_lookup"
      - "lockdep: irq lock inversion in hns_roce_qp_remove"
      - "lockdep: irq lock inversion in hns_roce_v2_poll_cq"
    caller: hns_roce_v2_exit
    intermittent: true
    stack: both
    function: hns_roce_init_qp_table
    reason: *one-class
  - title: *one-class-later
    variant: no-dcqcn
    intermittent: true
    stack: both
    function: hns_roce_init_qp_table
    reason: *one-class

  - title: no error is set
    verb: create-cq
    failure: malloc
    function: create_cq
    reason: When its first allocation fails, it sets errno and then overwrites that with 0.
  - title: no error is set
    verb: create-srq
    failure: [malloc, mmap]
    rdma_core: "< 58"
    function: create_srq
    reason: When its buffers or its doorbell record cannot be allocated, it sets errno to 0.
  - title: no error is set
    verb: create-ah
    failure: sendmsg
    rdma_core: "< 50"
    function: hns_roce_u_create_ah
    reason: It drops the error of the route lookup, which comes as a netlink message and so never reaches errno.

  - title: destroy fails with EBUSY
    verb: create-ah
    failure: [malloc, ib_uverbs_ioctl, ib_uverbs_cmd_verbs, uverbs_copy_to, socket, setsockopt, bind, getsockname, sendmsg, recvmsg, sendto, ioctl]
    rdma_core: "< 50"
    function: hns_roce_u_create_ah
    reason: When it cannot resolve the MAC address, it leaves the kernel's address handle, so the PD can never be freed.

  - title: "hang: a verb did not return"
    verb: create-ah
    failure: sendmsg
    rdma_core: "< 50"
    function: link_request_update
    reason: libnl reports success for a request that it could not send, and then waits for the answer.

  - title: [hang in free_cqc, hung task in free_cqc, "refcount: underflow in free_cqc", "lockdep: non-static key in free_cqc", list corruption in free_cqc]
    verb: create-cq
    failure: hns_roce_create_cq
    function: hns_roce_create_cq
    reason: &too-late If it cannot copy its answer, it waits for ever on a reference count and a completion that it has not yet set up.
  - title: [hang in free_srqc, hung task in free_srqc, "refcount: underflow in free_srqc", "lockdep: non-static key in free_srqc", list corruption in free_srqc]
    verb: [create-srq, pool-init]
    failure: hns_roce_create_srq
    kernel: "< 7.2"
    function: hns_roce_create_srq
    reason: *too-late

  - title: NULL dereference in ib_umem_release
    caller: hns_roce_dereg_mr
    verb: rereg-mr/memory
    failure: ib_umem_get
    kernel: "< 7.2"
    function: mtr_alloc_bufs
    reason: It leaves an error pointer in place of the memory that it could not pin, and the deregistration releases that.

  - title: the QP has changed its state
    verb: modify-qp
    failure: hns_roce_modify_qp
    rdma_core: ">= 52"
    function: hns_roce_modify_qp
    reason: &answer It copies its answer after the QP has moved, and reports an error if that fails.
  - title: the QP has changed its state
    verb: modify-qp
    failure: uverbs_copy_to
    rdma_core: ">= 52"
    function: ib_uverbs_ex_modify_qp
    reason: *answer

  # Any shortage of memory may bring these about, but only when the XArray needs a new node.
  - title: sleeping while atomic in hns_roce_create_cq
    caller: __xas_nomem
    intermittent: true
    stack: both
    function: hns_roce_init_cq_table
    reason: &xarray Its XArray lacks XA_FLAGS_LOCK_IRQ, so a store that must wait for memory sleeps with interrupts off.
  - title: sleeping while atomic in hns_roce_create_qp
    caller: __xas_nomem
    intermittent: true
    stack: both
    function: hns_roce_init_qp_table
    reason: *xarray
  - title: sleeping while atomic in hns_roce_create_srq
    caller: __xas_nomem
    intermittent: true
    stack: both
    function: hns_roce_init_srq_table
    reason: *xarray

  - title: ["device: DESTROY_CQC destroys what is in use", "device: DESTROY_SRQ destroys what is in use", "leak: qp in the device"]
    verb: destroy-qp
    failure: [hns_roce_v2_modify_qp, hns_roce_alloc_cmd_mailbox]
    stack: both
    function: hns_roce_v2_destroy_qp
    reason: It frees the QP and reports success although its RESET was never sent, so the QP goes on working in the device.

  - title: ["device: DESTROY_SRQC_BT0 withdraws a root that has chunks", "leak: srq context chunks"]
    verb: [destroy-srq, pool-destroy]
    failure: hns_roce_alloc_cmd_mailbox
    stack: both
    function: hns_roce_table_mhop_put
    reason: &chunk It frees a chunk of context memory although the command that withdraws it was never sent.
  # The core's own CQ and region are the last of their kinds when a device leaves a namespace.
  - title:
      - "device: DESTROY_CQC_BT0 withdraws a root that has chunks"
      - "device: WRITE_CQC_BT0 replaces a root that has chunks"
      - "device: DESTROY_MPT_BT0 withdraws a root that has chunks"
      - "device: WRITE_MPT_BT0 replaces a root that has chunks"
    verb: [netlink, other, dealloc-pd]
    failure: hns_roce_alloc_cmd_mailbox
    stack: both
    function: hns_roce_table_mhop_put
    reason: *chunk

  - title: [destroy fails with EBUSY, WARNING in uverbs_destroy_ufile_hw, "leak: memory from ib_alloc_xrcd_user", "leak: memory from ib_uverbs_open_xrcd"]
    verb: create-qp/xrc-recv
    failure: [__ib_open_qp, ib_create_qp_user]
    function: create_xrc_qp_user
    reason: It keeps its reference to the XRC domain when it fails, so the domain can never be closed.

  - title: ["lockdep: recursive locking in rdma_destroy_id", hang in rdma_destroy_id, hang in _cma_cancel_listens, hung task in rdma_destroy_id, hung task in _cma_cancel_listens, "leak: cm_id"]
    verb: cm
    failure: ucma_create_uevent
    function: ucma_connect_event_handler
    reason: When it cannot allocate the event of a connect request, it destroys the new ID under that ID's own handler_mutex, and never returns.
  # The compiler may or may not inline the destroy.
  - title: ["lockdep: recursive locking in cma_ib_req_handler", "lockdep: recursive locking in rdma_destroy_id"]
    verb: cm
    failure: cma_ib_req_handler
    stack: both
    function: cma_ib_new_conn_id
    reason: When it fails, it destroys the new ID under the listener's handler_mutex with no nesting. They are two locks, so there is no deadlock.

  - title: the device is gone
    verb: other
    failure: rdma_dev_change_netns
    function: rdma_dev_exit_net
    reason: It ignores a failure to bring the device back from a namespace that ends, so the device is in none.

  - title: "leak: memory from hclge_set_vlan_filter"
    verb: probe/adapter
    failure: [hclge_comm_rss_init_cfg, hclge_devlink_init]
    stack: both
    function: hclge_init_ae_dev
    reason: When it fails after it has set up the VLANs, it keeps the entry for VLAN 0.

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

  - title: ["lockdep: suspicious RCU usage in hns_roce_map_mr_sg", sleeping while atomic in hns_roce_map_mr_sg]
    intermittent: true
    stack: both
    function: hns_roce_map_mr_sg
    reason: It allocates with GFP_KERNEL, and nvme-rdma calls it under the block layer's RCU lock.

  # Lockdep names whichever side closes the circle.
  - title: ["lockdep: circular locking in nvmet_find_get_subsys", "lockdep: circular locking in nvmet_alloc_ctrl", "lockdep: circular locking in rdma_destroy_id"]
    caller: nvmet_rdma_cm_handler
    intermittent: true
    stack: both
    function: nvmet_rdma_queue_established
    reason: It runs an early connect command under the CM's handler_mutex, which takes nvmet_config_sem in the wrong order.

  - title: WARNING in srpt_cache_put
    rule: STORE-4
    stack: both
    function: srpt_release_channel_work
    reason: It gives back a channel's cache of receive buffers, although a channel on the SRQ has none.

  - title: WARNING in hns_roce_v2_post_send
    caller: [srp_unmap_data, rv_post_send]
    rule: [STORE-3, KERN-4]
    stack: both
    function: set_rc_opcode
    reason: *no-srp

  # That broken session is what brings ib_srp to its own faults.
  - title: "device: a request reaches memory that is not mapped for DMA"
    rule: STORE-3
    intermittent: true
    stack: both
    function: srp_terminate_io
    reason: It unmaps the buffers of a command that the target still serves, whose key the driver has refused to invalidate.
  - title: WARNING in srp_unmap_data
    caller: srp_terminate_io
    rule: STORE-3
    intermittent: true
    stack: both
    function: __rport_fail_io_fast
    reason: It ends a session's commands without waiting for srp_queuecommand, so one is unmapped before it is mapped.
  - title: page fault in scsi_host_busy_iter
    caller: srp_stop_rport_timers
    rule: STORE-3
    kernel: ">= 7.2"
    intermittent: true
    stack: both
    function: srp_remove_target
    reason: It stops a blocked port's timers, which walks the host's tags, after scsi_remove_host has freed those.

  - title: "device: a send request has a wrong count of entries for its inline data"
    rule: [SEND-3, SEND-4, SEND-5]
    stack: kernel
    function: fill_ext_sge_inl_data
    reason: *rounds-down

  - title: the wait for DISCONNECTED fails with ETIMEDOUT
    verb: rdma-cm/disconnect
    stack: both
    failure: [ucma_disconnect, rv_cm_call]
    function: rdma_disconnect
    reason: When it cannot allocate the request, it returns success, and the other end never hears of the disconnect.

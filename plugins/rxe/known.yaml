# Seen on Linux 6.1, 6.12 and 7.2 with rdma-core 44, 56 and 65. What 6.1 alone has is listed for
# everything before 6.12, since the kernels in between have not been run.
version: 2
deviations:
  - rule: SRQ-1
    check: receives taken beyond the reported max_wr
    observed: "5"
    kernel: "< 6.12"
    function: rxe_srq_from_init
    reason: It rounds the depth up to 2^k-1, and reports the depth that was asked for.

  - rule: SRQ-3
    check: the limit after a create with 4
    observed: "4"
    function: rxe_srq_from_init
    reason: &armed It arms the limit that is given at create.
  - rule: SRQ-3
    check: events without arming
    observed: "[SRQ_LIMIT_REACHED]"
    function: rxe_srq_from_init
    reason: *armed

  - rule: SRQ-14
    check: the last-WQE event is raised
    observed: "false"
    kernel: "< 6.12"
    function: check_resource
    reason: &silent It lets a QP in ERR go idle without raising QP_LAST_WQE_REACHED.
  - rule: SRQ-15
    check: the last-WQE event is raised
    observed: "false"
    kernel: "< 6.12"
    function: check_resource
    reason: *silent

  - rule: SRQ-19
    check: bad_wr
    observed: not set
    function: rxe_post_recv
    reason: The provider returns EINVAL for a QP with no receive queue before it sets bad_wr.

  - rule: SRQ-20
    check: create a UC QP with an SRQ
    observed: accepted
    function: rxe_qp_chk_init
    reason: It lets a UC QP have an SRQ.

  - rule: SRQ-23
    check: a receive with a key of the SRQ's PD
    observed: refused
    function: send_data_in
    reason: &qp-pd It checks a receive's keys against the QP's PD, and not the SRQ's.
  - rule: SRQ-23
    check: a receive with a key of the QP's PD
    observed: filled
    function: send_data_in
    reason: *qp-pd

# Traced in docs/findings.md.
findings:
  - title: the QP has changed its state
    verb: modify-qp
    failure: rxe_qp_from_attr
    function: rxe_qp_from_attr
    reason: It enters RTR before it allocates the responder's resources, and stays there when that fails.

  - title: "provider crash: SIGSEGV"
    verb: resize-srq
    failure: mmap
    function: rxe_modify_srq
    reason: The provider leaves the SRQ with no ring if the new one cannot be mapped, and the next post follows the null pointer.
  - title: "provider crash: SIGSEGV"
    verb: resize-cq
    failure: mmap
    function: rxe_resize_cq
    reason: The provider leaves the CQ with no ring if the new one cannot be mapped, and the next poll follows the null pointer.

  - title: a message is lost
    verb: resize-cq
    failure: uverbs_copy_to
    function: ib_uverbs_resize_cq
    reason: It reports an error after the ring has been replaced, so the provider goes on polling the old one.

  - title: [WARNING in rxe_completer, a message is corrupted]
    verb: [traffic/read, other]
    failure: [rxe_init_packet, rxe_find_route]
    function: read_reply
    reason: If it cannot allocate a first response, it answers the retry with a last one, and the read succeeds with no data.

  - title: "KCSAN: data-race in rxe_requester"
    caller: rxe_skb_tx_dtor
    intermittent: true
    function: rxe_requester
    reason: It sets need_req_skb after it has counted the packets in flight, with no lock, so the last one freed may not wake it.

  # Lockdep names whichever side closes the circle.
  - title: ["lockdep: circular locking in nvmet_find_get_subsys", "lockdep: circular locking in nvmet_alloc_ctrl", "lockdep: circular locking in rdma_destroy_id"]
    caller: nvmet_rdma_cm_handler
    intermittent: true
    function: nvmet_rdma_queue_established
    reason: It runs an early connect command under the CM's handler_mutex, which takes nvmet_config_sem in the wrong order.

  - title: the program does not pass again
    verb: other
    failure: [rxe_init_packet, rxe_find_route]
    function: rxe_requester
    reason: A packet that it cannot build puts even QP1 in ERR, and not in SQE, so the port has no connection manager from then on.

  - title: ["lockdep: recursive locking in rdma_destroy_id", hang in rdma_destroy_id, hang in _cma_cancel_listens, hung task in rdma_destroy_id, hung task in _cma_cancel_listens, "leak: cm_id"]
    verb: cm
    failure: ucma_create_uevent
    function: ucma_connect_event_handler
    reason: When it cannot allocate the event of a connect request, it destroys the new ID under that ID's own handler_mutex, and never returns.
  # The compiler may or may not inline the destroy.
  - title: ["lockdep: recursive locking in cma_ib_req_handler", "lockdep: recursive locking in rdma_destroy_id"]
    verb: cm
    failure: cma_ib_req_handler
    function: cma_ib_new_conn_id
    reason: When it fails, it destroys the new ID under the listener's handler_mutex with no nesting. They are two locks, so there is no deadlock.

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

# Seen on Linux 6.1, 6.12 and 7.2 with rdma-core 44, 56 and 65. What 6.1 alone has is listed for
# everything before 6.12, since the kernels in between have not been run.
version: 2
deviations:
  - rule: SRQ-1
    check: receives taken beyond the reported max_wr
    observed: "5"
    kernel: "< 6.12"
    stack: both
    function: rxe_srq_from_init
    reason: It rounds the depth up to 2^k-1, and reports the depth that was asked for.

  - rule: SRQ-3
    check: the limit after a create with 4
    observed: "4"
    stack: both
    function: rxe_srq_from_init
    reason: &armed It arms the limit that is given at create.
  - rule: SRQ-3
    check: events without arming
    observed: "[SRQ_LIMIT_REACHED]"
    stack: both
    function: rxe_srq_from_init
    reason: *armed

  - rule: SRQ-14
    check: the last-WQE event is raised
    observed: "false"
    kernel: "< 6.12"
    stack: both
    function: check_resource
    reason: &silent It lets a QP in ERR go idle without raising QP_LAST_WQE_REACHED.
  - rule: SRQ-15
    check: the last-WQE event is raised
    observed: "false"
    kernel: "< 6.12"
    stack: both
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
    stack: both
    function: rxe_qp_chk_init
    reason: It lets a UC QP have an SRQ.

  - rule: SRQ-23
    check: a receive with a key of the SRQ's PD
    observed: refused
    stack: both
    function: send_data_in
    reason: &qp-pd It checks a receive's keys against the QP's PD, and not the SRQ's.
  - rule: SRQ-23
    check: a receive with a key of the QP's PD
    observed: filled
    stack: both
    function: send_data_in
    reason: *qp-pd

  - rule: CQ-9
    check: the completions of a poll that runs dry
    observed: there are too many
    api: extended
    rdma_core: "< 55"
    function: cq_next_poll
    reason: At the end of the CQ it moves on as ibv_end_poll then does again, so that the consumer overtakes the producer.
  - rule: CQ-9
    check: the locks held after a poll that runs dry
    observed: "-1"
    api: extended
    poll_singly: true
    rdma_core: "< 59"
    function: cq_next_poll
    reason: &unlocks At the end of the CQ it unlocks, as ibv_end_poll then does again.

  - &gather
    rule: SEND-2
    check: lists of each length
    observed: completes with another length
    api: extended
    rdma_core: "< 64"
    function: wr_set_sge_list
    reason: It takes each entry of a list to be as long as the first.
  - {<<: *gather, observed: is received with another length}
  - {<<: *gather, check: lists and atomics in turn, observed: wrong bytes}
  - {<<: *gather, check: lists with empty entries, observed: WR_FLUSH_ERR, kernel: ">= 6.12"}
  - {<<: *gather, check: lists with empty entries, observed: LOC_QP_OP_ERR, kernel: "< 6.12"}
  - {<<: *gather, rule: CTX-8, check: "the completion's length", observed: "96"}
  - {<<: *gather, rule: CTX-8, check: "the completion's length", observed: "99"}
  - {<<: *gather, rule: CTX-8, check: wrong bytes in the payload, observed: "4"}
  - {<<: *gather, rule: CTX-8, check: wrong bytes in the payload, observed: "1"}
  - {<<: *gather, rule: SEND-5, check: "single requests, round after round", observed: wrong bytes}
  - {<<: *gather, rule: SEND-9, check: short reads and atomics on such a QP, observed: completes with another length}
  - {<<: *gather, rule: MEM-7, check: a write from a list, observed: wrong bytes}
  - {<<: *gather, rule: MEM-8, check: a write from a list, observed: wrong bytes}
  - {<<: *gather, rule: QP-4, check: requests after a reset, observed: wrong bytes}
  - {<<: *gather, rule: QP-4, check: requests before, observed: wrong bytes}
  - {<<: *gather, rule: LIMIT-1, check: requests with max_send_sge at its limit, observed: WR_FLUSH_ERR, kernel: ">= 6.12"}
  - {<<: *gather, rule: LIMIT-1, check: requests with max_send_sge at its limit, observed: LOC_QP_OP_ERR, kernel: "< 6.12"}
  - {<<: *gather, rule: LIMIT-1, check: a read into max_sge_rd entries, observed: LOC_PROT_ERR}

  - &inline-list
    rule: SEND-3
    check: inline data from a list
    observed: is received with another length
    api: extended
    rdma_core: "< 64"
    function: wr_set_inline_data_list
    reason: It never adds up the lengths, so it sends no bytes with success, and takes more than the QP has room for.
  - {<<: *inline-list, check: more inline data than was granted}
  - {<<: *inline-list, rule: SEND-5, check: "requests of all kinds, round after round"}
  - {<<: *inline-list, rule: SEND-5, check: "single requests, round after round"}
  - {<<: *inline-list, rule: SEND-12, check: requests after a chain that was aborted}
  - {<<: *inline-list, rule: SEND-12, check: chains of both APIs in turn}

  - &no-flag
    rule: SEND-3
    check: inline data with no flag
    observed: WR_FLUSH_ERR
    kernel: ">= 6.12"
    api: extended
    function: wr_set_inline_data
    reason: It does not set IBV_SEND_INLINE, so the kernel takes the data for a gather list unless the program has set that.
  - {<<: *no-flag, observed: LOC_QP_OP_ERR, kernel: "< 6.12"}

  - rule: SEND-6
    check: "a post to a full send queue: errno"
    observed: ENOSPC
    api: extended
    function: check_qp_queue_full
    reason: It gives another error than ibv_post_send does.

  - rule: SEND-8
    check: the completion has the flag
    observed: "false"
    stack: both
    function: do_complete
    reason: It gives programs the kernel's IB_WC_WITH_INVALIDATE, which is their IBV_WC_IP_CSUM_OK, and not IBV_WC_WITH_INV.

  - rule: SEND-10
    check: a fenced send that has waited for its receive
    observed: never completes
    stack: both
    function: rxe_wqe_is_fenced
    reason: It counts the reads after a fenced request too, so one that has to be sent again waits for them for ever.

  - rule: SEND-13
    check: a datagram with its QP's own Q_Key
    observed: completes no receive
    stack: both
    function: init_req_packet
    reason: It sends a Q_Key that has the high bit as it is.
  - rule: SEND-13
    check: the header's flow label
    observed: "0"
    stack: both
    function: prepare_ipv6_hdr
    reason: It leaves out the flow label of the address.

  - &flushed
    rule: MEM-1
    check: a write from the key of another PD
    observed: WR_FLUSH_ERR
    kernel: ">= 6.12"
    stack: both
    function: rxe_requester
    reason: It puts the QP in ERR before the completer has run, which then flushes the request that failed, and those before it.
  - {<<: *flushed, rule: MEM-2, check: a local entry one byte over}
  - {<<: *flushed, rule: QP-4, check: the requests before one that has a bad entry}
  - {<<: *flushed, rule: QP-8, check: "the sender's completions", observed: "[WR_FLUSH_ERR]"}
  - &bad-key
    rule: MEM-1
    check: a write from the key of another PD
    observed: LOC_QP_OP_ERR
    kernel: "< 6.12"
    stack: both
    function: copy_data
    reason: It gives EINVAL for a bad key, and the requester takes only EFAULT for a protection error.
  - {<<: *bad-key, rule: QP-4, check: a request that has a bad entry}
  - {<<: *bad-key, rule: QP-8, check: "the sender's completions", observed: "[LOC_QP_OP_ERR]"}
  - rule: QP-8
    check: the state after a failed send
    observed: ERR
    stack: both
    function: rxe_requester
    reason: It puts a UC or UD QP in ERR, and never in SQE.

  - &window-bounds
    rule: MEM-7
    check: a read past the window
    observed: SUCCESS
    function: check_rkey
    reason: It holds a request against the bounds of the region, and not of the window whose key that has.
  - {<<: *window-bounds, check: a write before the window}
  - {<<: *window-bounds, rule: MEM-8}
  - {<<: *window-bounds, rule: MEM-8, check: a write before the window}
  - &bound-again
    rule: MEM-7
    check: a send that has waited before a bind
    observed: WR_FLUSH_ERR
    kernel: ">= 6.12"
    function: rxe_do_local_ops
    reason: It carries a bind out again with each retry of a request before it, and then fails it for its old key.
  - {<<: *bound-again, observed: never completes, kernel: "< 6.12"}
  - rule: MEM-8
    check: a bind to a region of another PD
    observed: SUCCESS
    kernel: ">= 7.2"
    function: rxe_check_bind_mw
    reason: It does not look at the PD of the region.

  - &on-demand
    rule: MEM-11
    check: requests for untouched pages
    observed: wrong bytes
    kernel: ">= 7.2"
    function: __rxe_odp_mr_copy
    reason: It copies at the start of each page and of the packet, whatever the offset, and succeeds.
  - {<<: *on-demand, check: a message into untouched pages}
  - {<<: *on-demand, check: requests after advice}
  - {<<: *on-demand, check: requests while the pages are dropped}
  - {<<: *on-demand, check: requests after the pages were dropped}

  - rule: CQ-2
    check: events for a receive that fails
    observed: none
    stack: both
    function: rxe_cq_post
    reason: It does not count a failed completion as solicited.

  - rule: QP-2
    check: sl in a query
    observed: "0"
    stack: both
    function: rxe_av_from_attr
    reason: It does not keep the service level.
  - &depth
    rule: QP-2
    check: max_send_wr is the one granted
    observed: "false"
    kernel: "< 6.12"
    stack: both
    function: rxe_qp_init_req
    reason: It rounds the depth up to 2^k-1, and only a query tells of that.
  - {<<: *depth, check: max_recv_wr is the one granted, function: rxe_qp_init_resp}

  - &no-doorbell
    rule: QP-5
    check: receives that are posted in ERR
    observed: not all complete
    function: rxe_post_recv
    reason: The provider writes them to the ring and rings no doorbell, so they wait until the QP is destroyed.
  - {<<: *no-doorbell, check: a receive that races a move to ERR, intermittent: true}
  - rule: QP-5
    check: a move to INIT after that RESET
    observed: EINVAL
    stack: both
    intermittent: true
    function: rxe_requester
    reason: It moves the QP to ERR for a send that it flushes, although a RESET has come since it has read the state.

  - rule: QP-13
    check: a message after sends that were refused
    observed: completes under another id
    function: rxe_post_send
    reason: The provider leaves a send in the ring when the kernel refuses its doorbell, so it is sent once the QP is in RTS.

  - rule: QP-7
    check: the sends that were posted in SQD
    observed: never completes
    stack: both
    function: rxe_qp_from_attr
    reason: It does not wake the requester when the QP goes back to RTS.

  - &wraps
    rule: LIMIT-2
    check: a message whose entries add up to 2^32 and a little
    observed: SUCCESS
    api: classic
    function: init_send_wqe
    reason: The provider keeps 32 bits of the sum, and so sends the little.
  - {<<: *wraps, api: extended, rdma_core: ">= 64", function: wr_set_sge_list}

  - &unchecked
    rule: LIMIT-3
    check: max_dest_rd_atomic past its limit
    observed: less is granted
    stack: both
    function: rxe_qp_chk_attr
    reason: It checks neither max_dest_rd_atomic nor the P_Key index, nor that a path MTU is at least 256.
  - {<<: *unchecked, rule: LIMIT-4, check: a P_Key past the last, observed: accepted}
  - {<<: *unchecked, rule: LIMIT-4, check: a path MTU that is none, observed: accepted}

  - rule: PEER-8
    check: completions after an ACK of a PSN that was never sent
    observed: "[SUCCESS]"
    stack: both
    function: check_psn
    reason: It takes any later PSN for an ACK of all that is pending, whether or not it has sent that.
  - rule: PEER-10
    check: the first request after a RESET
    observed: WRITE_ONLY 0
    kernel: ">= 6.12"
    stack: both
    function: rxe_qp_reset
    reason: It rewinds the requester before it empties the send queue, so the next life starts by sending a zeroed entry.
  - rule: PEER-10
    check: packets when the old wait would have ended
    observed: SEND_ONLY 0
    stack: both
    intermittent: true
    function: rxe_qp_reset
    reason: It leaves the RNR timer running, which then has the QP's next life send its requests again.
  - &bare-ack
    rule: PEER-12
    check: success after a bare ACK of a read
    observed: "true"
    stack: both
    function: check_ack
    reason: It ends a read or an atomic with success on an ACK that brings no data.
  - {<<: *bare-ack, check: success after a bare ACK of an atomic}
  - &no-status
    rule: PEER-12
    check: success after a last response with no first
    observed: "true"
    stack: both
    function: check_ack
    reason: &sets-no-status It fails a request for a response that is out of place and sets no status, so that ends with success.
  - {<<: *no-status, check: success after an atomic's response to a read}
  - &repeated-read
    rule: PKT-1
    check: reads among messages over a bad link
    observed: WR_FLUSH_ERR
    stack: both
    intermittent: true
    function: check_ack
    reason: It takes a late response to a read that it has asked for again for one out of place, and ends the QP.
  - {<<: *repeated-read, observed: wrong bytes}
  - rule: PEER-13
    check: the message after those that are dropped
    observed: "[]"
    stack: both
    function: check_op_seq
    reason: After a gap on UC it still waits for the rest of the old message, and so drops the next whole one too.
  - rule: PEER-6
    check: the answer to a write that says that it is empty, and is not
    observed: NAK 2 of 0
    stack: both
    function: check_rkey
    reason: &empty-write It skips all checks of a write whose length is 0, and its payload is then copied to no region.
  - rule: LINK-2
    check: a request of rdma_cm reaches its listener
    observed: ETIMEDOUT
    kernel: "6.12"
    stack: both
    function: rxe_flush_qps
    reason: When the interface goes down it moves QP1 to ERR with all others, and nothing brings that back.
  - rule: LINK-2
    check: a request of rdma_cm reaches its listener
    observed: ETIMEDOUT
    stack: both
    intermittent: true
    function: rxe_requester
    reason: A packet that finds no route puts even QP1 in ERR, and not in SQE, so the port has no connection manager from then on.

# Traced in docs/findings.md.
findings:
  - title: WARNING in rxe_completer
    rule: PEER-10
    kernel: ">= 6.12"
    stack: both
    intermittent: true
    function: rxe_qp_reset
    reason: The RNR timer that it leaves running gives the next life's requests other PSNs, so their answers do not fit.
  - title: WARNING in rxe_completer
    rule: PEER-12
    stack: both
    intermittent: true
    function: check_ack
    reason: *sets-no-status
  - title: WARNING in rxe_completer
    disruption: packet-noise
    stack: both
    intermittent: true
    function: check_ack
    reason: *sets-no-status
  - &endless-queue
    title: [hang in __rxe_cleanup, hung task in __rxe_cleanup, WARNING in __rxe_cleanup]
    disruption: corrupt-rings
    intermittent: true
    function: queue_get_producer
    reason: It does not mask the user's index, so the requester never comes to the end of its queue, nor lets go of the QP.
  - {<<: *endless-queue, title: [soft lockup, RCU stall], caller: [rxe_sender, do_task]}
  - title: [page fault, general protection fault]
    caller: rxe_requester
    disruption: corrupt-rings
    intermittent: true
    function: wr_opcode_mask
    reason: It takes the opcode that the user has written for an index into its table.
  - title: [page fault, general protection fault]
    caller: copy_data
    disruption: corrupt-rings
    intermittent: true
    function: copy_data
    reason: It starts at the entry that the user has named in the request, which nothing checks in a receive.
  - title: [page fault in rxe_receiver, general protection fault in rxe_receiver, "KASAN: slab-out-of-bounds in rxe_receiver"]
    disruption: corrupt-rings
    kernel: "7.2"
    intermittent: true
    function: rxe_get_recv_wqe
    reason: It checks a receive's count of entries, and then copies that from the user's ring anew. So does get_srq_wqe.
  - title: WARNING in rxe_mr_copy
    disruption: scripted-peer
    stack: both
    intermittent: true
    function: check_rkey
    reason: *empty-write

  - title: "provider: ibv_poll_cq releases a lock that it has not taken"
    rule: CQ-9
    rdma_core: "< 59"
    function: cq_next_poll
    reason: *unlocks

  - title: WARNING in __alloc_mr_page_info
    kernel: ">= 6.12"
    rule: MEM-5
    function: __alloc_mr_page_info
    reason: It asks kmalloc for 16 bytes a page in one piece, which that warns of and refuses for a region above 1 GiB.

  - title: the QP has changed its state
    verb: modify-qp
    failure: rxe_qp_from_attr
    stack: both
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
    stack: both
    function: read_reply
    reason: If it cannot allocate a first response, it answers the retry with a last one, and the read succeeds with no data.

  - title: "KCSAN: data-race in rxe_requester"
    caller: rxe_skb_tx_dtor
    intermittent: true
    stack: both
    function: rxe_requester
    reason: It sets need_req_skb after it has counted the packets in flight, with no lock, so the last one freed may not wake it.

  # Lockdep names whichever side closes the circle.
  - title: ["lockdep: circular locking in nvmet_find_get_subsys", "lockdep: circular locking in nvmet_alloc_ctrl", "lockdep: circular locking in rdma_destroy_id"]
    caller: nvmet_rdma_cm_handler
    intermittent: true
    stack: both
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
    stack: both
    function: cma_ib_new_conn_id
    reason: When it fails, it destroys the new ID under the listener's handler_mutex with no nesting. They are two locks, so there is no deadlock.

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

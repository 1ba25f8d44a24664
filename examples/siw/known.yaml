# Seen on Linux 6.12 with rdma-core 44.
version: 2
deviations:
  - rule: SRQ-1
    check: receives taken beyond the reported max_wr
    observed: "6"
    function: siw_create_srq
    reason: &rounds It rounds the depth up to a power of two, and reports the depth that was asked for.
  - rule: SRQ-4
    check: post to a full SRQ
    observed: accepted
    function: siw_create_srq
    reason: *rounds
  - rule: SRQ-5
    check: bad_wr
    observed: request 16
    function: siw_create_srq
    reason: *rounds

  - rule: SRQ-5
    check: post a chain with a bad request
    observed: accepted
    function: push_recv_wqe
    reason: &entries The provider holds a receive to the device's limit on scatter entries, and not to the SRQ's.
  - rule: SRQ-5
    check: bad_wr
    observed: not set
    function: push_recv_wqe
    reason: *entries
  - rule: SRQ-5
    check: the room after the refusal
    observed: "14"
    function: push_recv_wqe
    reason: *entries
  - rule: SRQ-6
    check: post too many entries
    observed: accepted
    function: push_recv_wqe
    reason: *entries

  - rule: SRQ-20
    check: create with an oversized max_recv_wr
    observed: EINVAL
    function: siw_create_qp
    reason: &unused It checks the sizes of the receive queue before it looks for an SRQ.
  - rule: SRQ-20
    check: create with the largest max_recv_wr
    observed: EINVAL
    function: siw_create_qp
    reason: *unused
  - rule: SRQ-20
    check: create with an oversized max_recv_sge
    observed: EINVAL
    function: siw_create_qp
    reason: *unused

  - &carrier
    rule: LINK-1
    check: a context gets PORT_ERR
    observed: "false"
    kernel: "< 6.14"
    function: siw_netdev_event
    reason: It raises no event when its interface loses or finds the carrier.
  - {<<: *carrier, check: a context gets PORT_ACTIVE}

findings:
  # The kernel looks for hung tasks only now and then.
  - title: [hung task in __ib_drain_srq, hung task in nvmet_port_release]
    rule: [POOL-10, POOL-11]
    intermittent: true
    function: siw_qp_modify
    reason: It never raises QP_LAST_WQE_REACHED, so the core waits 60 s to drain each QP that has an SRQ.

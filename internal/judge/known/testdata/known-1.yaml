# A known list of version 1, with every key. Users have such files, so this one is never edited.
version: 1
deviations:
  - rule: SRQ-19
    check: bad_wr
    observed: not set
    intermittent: true
    kernel: ">= 6.1, < 6.5"
    rdma_core: "44"
    function: acme_post_recv
    reason: It returns before it sets bad_wr.
findings:
  - title: WARNING in acme_put
    after: cmd_exec during destroy-qp
    kernel: "6.12"
    rdma_core: ">= 50"
    function: acme_put
    reason: It drops a reference twice.

# Every key of version 2 that version 1 lacks.
version: 2
findings:
  - title: [WARNING in acme_put, "leak: pd"]
    caller: acme_close
    rule: SWEEP
    verb: destroy-qp/rc
    failure: [cmd_exec, malloc]
    intermittent: true
    function: acme_put
    reason: It drops a reference twice.

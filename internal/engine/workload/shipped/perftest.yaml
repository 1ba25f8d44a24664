version: 1
name: perftest
summary: short runs of perftest's benchmarks, between two processes
needs:
  ib_send_bw: perftest
prelude: |
  # pair runs both ends of a benchmark. A client gives up at once if nothing listens.
  pair() {
    set -- "$@" --ib-dev "$RDMACHECK_DEVICE" --CPU-freq --iters 5
    "$@" &
    until listens; do kill -0 $!; sleep 0.05; done
    "$@" "${RDMACHECK_ADDRESS:-127.0.0.1}"
    wait $!
  }
  listens() { grep -q ':4853 0*:0000 0A' /proc/net/tcp /proc/net/tcp6; }
  through_cm() {
    [ "$RDMACHECK_ADDRESS" ] || { echo "the port has no IP address, which rdma_cm needs"; exit 77; }
    listens() { rdma resource show cm_id | grep -q LISTEN; }
    pair "$@" --rdma_cm
  }
cases:
  send-bw: pair ib_send_bw --size 4096
  send-bw-srq: pair ib_send_bw --size 4096 --use-srq --qp 2
  send-bw-events: pair ib_send_bw --size 64 --events
  send-bw-ud: pair ib_send_bw --size 256 --connection UD
  send-lat-inline: pair ib_send_lat --size 16 --inline_size 16
  write-bw: pair ib_write_bw --size 65536
  write-bw-both-ways: pair ib_write_bw --size 4096 --bidirectional
  read-bw: pair ib_read_bw --size 65536
  read-lat: pair ib_read_lat --size 64
  atomic-add: pair ib_atomic_bw --atomic_type FETCH_AND_ADD
  atomic-swap: pair ib_atomic_lat --atomic_type CMP_AND_SWAP
  send-bw-cm: through_cm ib_send_bw --size 4096

version: 1
name: rdmacm
summary: the examples of librdmacm, between two processes
needs:
  rping: rdmacm-utils
  rdma: iproute2
prelude: |
  address=$RDMACHECK_ADDRESS
  [ "$address" ] || { echo "the port has no IP address, which rdma_cm needs"; exit 77; }
  # serve returns when its program listens.
  serve() {
    "$@" &
    until rdma resource show cm_id | grep -q LISTEN; do kill -0 $!; done
  }
  # refused succeeds if its program fails.
  refused() { if "$@"; then echo "$1 has succeeded"; return 1; fi; }
fail: data mismatch.*
cases:
  rping: |
    serve rping -s -a $address -C 3 -V
    rping -c -a $address -C 3 -V
    wait $!
  rping-any-address: |
    serve rping -s -a 0.0.0.0 -C 1
    rping -c -I $address -a $address -C 1
    wait $!
  rping-own-qp: |
    serve rping -s -a $address -C 1 -q
    rping -c -a $address -C 1 -q
    wait $!
  rping-rejected: refused rping -c -a $address -C 1
  rping-no-route: refused rping -c -a 198.51.100.1 -C 1
  ucmatose: |
    serve ucmatose -b $address -c 2 -C 2 -S 64
    ucmatose -s $address -c 2 -C 2 -S 64
    wait $!
  ucmatose-options: |
    serve ucmatose -C 1 -t 8 -a 14 -m
    ucmatose -s $address -C 1 -t 8 -a 14 -m
    wait $!
  udaddy: |
    serve udaddy -b $address -c 2 -C 2
    udaddy -s $address -c 2 -C 2
    wait $!
  mckey: mckey -b $address -m 239.0.0.1 -s -C 2
  mckey-send-only: mckey -b $address -m 239.0.0.1 -s -o -C 2

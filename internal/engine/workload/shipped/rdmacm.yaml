version: 1
name: rdmacm
summary: the examples of librdmacm, between two processes
needs:
  rping: rdmacm-utils
  rdma: iproute2
  ip: iproute2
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
  # Each of these addresses has a route, and an interface that is no RDMA port.
  plain_interface() {
    ip -b - <<END
  link add plain up type veth peer name plain-peer
  link set plain-peer up
  address add 203.0.113.1/24 dev plain
  address add 2001:db8::1/64 dev plain nodad
  neighbour add 203.0.113.2 lladdr 02:00:00:00:00:02 dev plain
  END
  }
never: data mismatch.*
reset: "ip link delete plain || :"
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
  rping-no-device: |
    plain_interface
    for peer in 203.0.113.1 203.0.113.2 2001:db8::1; do refused rping -c -a $peer -C 1; done
    refused rping -c -I $address -a 203.0.113.2 -C 1
    refused rping -s -a 203.0.113.1 -C 1
    ip link delete plain
  rping-no-neighbour: refused rping -c -a ${address%.*}.200 -C 1
  rping-loopback: for peer in 127.0.0.1 ::1 0.0.0.0; do refused rping -c -a $peer -C 1; done
  rping-address-in-use: |
    serve rping -s -a $address -C 1
    refused rping -s -a $address -C 1
    refused rping -s -a 0.0.0.0 -C 1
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

version: 1
name: admin
summary: what an administrator does to a device, beside QP churn
needs:
  rdma: iproute2
  ip: iproute2
  ibv_devinfo: ibverbs-utils
  perl: perl-base
churn: true
# The contexts of qp-churn would not outlive a move between namespaces.
faults: [memory-pressure, kill, stall]
without:
  resources/raw-qp-dip: dcqcn
never: a refusal has lost .*
prelude: |
  device=$RDMACHECK_DEVICE port=$RDMACHECK_DEVICE/1 sys=/sys/class/infiniband/$RDMACHECK_DEVICE
  lacks() { echo "$*"; exit 77; }
  # refused succeeds if its program fails.
  refused() { if "$@"; then echo "this was accepted: $*"; return 1; fi; }
  # optional is for what a driver may lack, which the kernel may also say with the error $lack.
  lack="not supported"
  optional() {
    said=$("$@" 2>&1) && return
    case $said in *"not supported"* | *"$lack"*) lacks "the driver lacks this: $*" ;; *) echo "$said"; return 1 ;; esac
  }
  # keeping TEXT SHOW PROGRAM... has SHOW still print TEXT if the program fails.
  keeping() {
    text=$1 show=$2; shift 2
    "$@" || { $show | grep -q "$text" || echo "a refusal has lost $text: $*"; return 1; }
  }
  # batch COUNT FLAGS LINE... gives rdma so many lines, in turn. It keeps a socket for each, so a batch is short.
  batch() {
    count=$1 flags=$2; shift 2
    yes "$(printf '%s\n' "$@")" | head -n $count | rdma -f $flags -b - >/dev/null 2>&1 || :
  }
  # again FLAGS LINE... goes on with them. A first batch uses up their stalls, so that they can meet those of the case.
  again() {
    rdma -f $1 -b /dev/null
    batch $# "$@"
    while :; do batch 400 "$@"; done &
  }
  keep_listing() {
    again -r "resource show qp" "resource show cq" "resource show mr"
    again -dd "resource show qp" "resource show cq" "resource show mr" "resource show pd" "resource show ctx" \
      "resource show srq" "resource show cm_id" "statistic qp show" "statistic show" "link show"
  }
  # The churn's first two QPs stay.
  nth_qp() { rdma resource show qp link $port type RC | sed -n "$1s/.* lqpn \([0-9]*\).*/\1/p"; }
  first_qp() { nth_qp 1; }
  first_counter() { rdma statistic qp show link $port | sed -n '1s/.* cntn \([0-9]*\).*/\1/p'; }
  # Many files refuse to be read, such as those of a GID that is not in use. What counts is what the kernel does then.
  read_all() { find "$@" -type f -perm -u=r -exec head -c 65536 {} + >/dev/null 2>&1 || :; }
  # The kernel moves a device only while each belongs to one namespace.
  in_namespace() {
    rdma system set netns exclusive
    ip netns add rdmacheck
    optional rdma dev set $device netns rdmacheck
    ip netns exec rdmacheck rdma dev show $device
    refused rdma dev show $device
  }
  # A namespace goes some time after its name, and the device comes back then. A rename waits for all its clients.
  share_again() {
    ip netns delete rdmacheck
    until rdma dev set $device name $device && rdma system set netns shared; do sleep 0.1; done
  }
reset: |
  set +e
  case $1 in
  rename*) rdma dev set renamed name $device ;;
  netns/*) share_again
    # A device that has come back may lack a client, such as uverbs, until it moves again.
    ibv_devinfo -d $device || { in_namespace; share_again; } ;;
  link/*) rdma link delete second; ip link delete second; rdma dev set renamed name $device ;;
  counters/auto* | counters/bind*) rdma statistic qp set link $port auto off ;;
  counters/optional) rdma statistic unset link $port optional-counters ;;
  addresses) ip link delete vlan7; ip address flush dev $RDMACHECK_INTERFACE to 203.0.113.0/24
    ip address flush dev $RDMACHECK_INTERFACE to 2001:db8::/32 ;;
  esac
cases:
  show: |
    rdma -d -b - <<END
    dev show
    dev show $device
    link show
    link show $port
    system show
    END
    ibv_devinfo -v -d $device
  resources/summary: rdma resource show && rdma resource show $device
  resources/list: |
    for kind in qp cm_id cq mr pd ctx srq; do echo resource show $kind; done | rdma -dd -b -
  resources/one: |
    first() { rdma resource show $1 dev $device | sed -n "\$s/.* $1n \([0-9]*\).*/\1/p"; }
    rdma -dd -b - <<END
    resource show qp link $port lqpn $(first_qp)
    resource show pd dev $device pdn $(first pd)
    resource show mr dev $device mrn $(first mr)
    resource show cq dev $device cqn $(first cq)
    resource show ctx dev $device ctxn $(first ctx)
    END
  resources/raw-qp: lack="Invalid argument"; optional rdma -r -j resource show qp link $port
  # The churn's QPs have one destination, and so share a congestion context.
  resources/raw-qp-dip: rdma -r -j resource show qp link $port
  resources/raw-cq: lack="Invalid argument"; optional rdma -r -j resource show cq dev $device
  resources/raw-mr: lack="Invalid argument"; optional rdma -r -j resource show mr dev $device
  counters/show: |
    rdma -b - <<END
    statistic show
    statistic qp show
    statistic qp mode
    statistic mode
    statistic mode supported
    statistic show mr
    END
  counters/port: rdma statistic show link $port
  counters/auto: |
    optional rdma statistic qp set link $port auto type on
    rdma statistic qp mode link $port | grep 'type on'
    read_all $sys/ports/1/hw_counters
    rdma statistic qp show link $port
    rdma statistic qp set link $port auto off
  counters/bind: |
    qp=$(first_qp) lack="Cannot allocate memory"
    optional rdma statistic qp bind link $port lqpn $qp
    counter=$(first_counter)
    rdma statistic qp show link $port cntn $counter | grep $qp
    rdma statistic qp unbind link $port cntn $counter lqpn $qp
    # This one stays bound, and goes with its QP.
    rdma statistic qp bind link $port lqpn $qp
    refused rdma statistic qp bind link $port lqpn $qp cntn $(first_counter)
  counters/share: |
    one=$(nth_qp 1) other=$(nth_qp 2) lack="Cannot allocate memory"
    optional rdma statistic qp bind link $port lqpn $one
    counter=$(first_counter) show="rdma statistic qp show link $port"
    [ "$counter" ]
    keeping "cntn $counter " "$show" rdma statistic qp bind link $port lqpn $other cntn $counter
    keeping "cntn $counter " "$show" rdma statistic qp unbind link $port cntn $counter lqpn $one
    rdma statistic qp unbind link $port cntn $counter lqpn $other
  counters/bind-beside-listings: |
    qp=$(first_qp) lack="Cannot allocate memory"
    again "" "statistic qp show"
    for round in 1 2 3; do
      optional rdma statistic qp bind link $port lqpn $qp
      rdma statistic qp unbind link $port cntn $(first_counter) lqpn $qp
    done
  counters/auto-beside-listings: |
    optional rdma statistic qp set link $port auto type on
    yes "statistic qp show" | head -n 40 | rdma -b - >/dev/null
    rdma statistic qp set link $port auto off
  counters/unknown: |
    refused rdma statistic qp bind link $port lqpn 16777000
    refused rdma statistic qp bind link $port lqpn $(first_qp) cntn 4000
    refused rdma statistic qp unbind link $port cntn 4000 lqpn $(first_qp)
  counters/optional: |
    counter=$(rdma statistic mode supported link $port | sed -n 's/.*optional-counters \([^, ]*\).*/\1/p')
    [ "$counter" ] || lacks "the port has no optional counters"
    # A refusal must leave the others readable too.
    rdma statistic set link $port optional-counters $counter || :
    rdma statistic show link $port
    lack="temporarily unavailable"
    optional rdma statistic set link $port optional-counters $counter
    rdma statistic unset link $port optional-counters
  # The rdma tool sends nothing malformed. The numbers are those of rdma_netlink.h.
  malformed: |
    perl - $(rdma dev show $device | cut -d: -f1) $(first_qp) <<'END'
    use strict;
    my ($index, $qp) = @ARGV;
    socket(my $kernel, 16, 3, 20) or die "netlink: $!";
    sub attribute { pack("SSa* x!4", 4 + length $_[1], @_) }
    sub ask {
      my ($command, $body) = (shift, join "", @_);
      send($kernel, pack("LSSLL", 16 + length $body, 5 << 10 | $command, 5, 0, 0) . $body, 0) or die "send: $!";
      while (defined recv($kernel, my $reply, 65536, 0)) {
        my ($type, $error) = unpack("x4 S x10 l", $reply);
        return $! = -$error if $type == 2;
      }
      die "recv: $!";
    }
    sub refused { ask(@_); $!{EINVAL} || $!{ERANGE} || $!{EOPNOTSUPP} or die "command $_[0] takes a short attribute: $!\n" }
    # Each request is a command, and the type and value of each number in it.
    my @port = ([1, $index], [3, 1]);
    for ([1, $port[0]], [5, @port], [9, $port[0]], [10, @port, [21, $qp]], [19, @port, [21, $qp]],
        (map { [$_->[0], $port[0], [$_->[1], 1]] } [12, 61], [13, 62], [14, 60], [22, 64], [23, 90]),
        [17, @port, [75, 10]], [24, @port], [16, @port, [75, 10], [74, 1], [76, 0]],
        [18, @port, [75, 10], [79, 200], [21, $qp]]) {
      my ($command, @numbers) = @$_;
      my @whole = map { attribute($_->[0], pack("L", $_->[1])) } @numbers;
      for my $i (0 .. $#numbers) {
        my @others = @whole[grep { $_ != $i } 0 .. $#whole];
        ask($command, @others);
        refused($command, @others, attribute($numbers[$i][0], chr($numbers[$i][1] % 256)));
      }
    }
    # No policy covers what is nested: the optional counters to switch on.
    refused(16, (map { attribute($_->[0], pack("L", $_->[1])) } @port), attribute(0x8000 | 80, attribute(94, chr))) for 0 .. 63;
    END
  moderation: |
    optional rdma dev set $device adaptive-moderation on
    rdma dev set $device adaptive-moderation off
  # A sweep pays for a point in the first case that passes it, so the quick ones come first.
  sysfs/device: |
    cat $sys/node_guid $sys/ports/1/state
    read_all $sys/ /sys/class/infiniband_*/*/ -maxdepth 1
    [ ! -e $sys/device ] || read_all $sys/device/ -maxdepth 1 ! -name 'resource*' ! -name config ! -name rom
  sysfs/port: |
    cat $sys/ports/1/state
    # A table has up to 1,024 files that are all alike.
    read_all $sys/ports ! -name '[0-9][0-9]*'
  sysfs/write: |
    cat $sys/ports/1/state
    for file in $sys/node_desc $sys/ports/1/hw_counters/lifespan $sys/hw_counters/lifespan; do
      was=$(cat $file) || continue
      # A driver may refuse any of these.
      for value in 1 -1 "$was"; do printf %s "$value" >$file || :; done
    done
  debugfs: |
    cat $sys/ports/1/state
    adapter=$(basename "$(readlink -f $sys/device)")
    # Slab caches are named for the adapter too.
    folders=$(find /sys/kernel/debug -maxdepth 2 \( -name slab -o -name tracing \) -prune -o \
      -type d \( -name "*$device*" -o -name "$adapter" \) -print) || :
    [ "$folders" ] || lacks "the device has no folder in debugfs"
    read_all $folders
  rename: |
    rdma dev set $device name renamed
    rdma link show renamed/1
    read_all /sys/class/infiniband/renamed/ -maxdepth 1
    rdma dev set renamed name $device
  rename-beside-listings: |
    keep_listing
    while :; do read_all /sys/class/infiniband/*/ -maxdepth 1; done &
    for name in renamed $device renamed $device renamed $device; do echo dev set $device name $name; done | rdma -b -
  netns/shared: |
    ip netns add rdmacheck
    ip netns exec rdmacheck sh -ec "rdma link show $port; find $sys/ -type f ! -path '*/gid*' -exec cat {} + || :" >/dev/null 2>&1
    refused rdma system set netns exclusive
    ip netns delete rdmacheck
  netns/move-and-return: |
    in_namespace
    [ -e /run/netns/first ] || ip netns attach first 1
    ip netns exec rdmacheck rdma dev set $device netns first
    ibv_devinfo -d $device
    share_again
  netns/move-and-delete: |
    in_namespace
    share_again
    ibv_devinfo -d $device
  netns/move-beside-listings: |
    keep_listing
    in_namespace
    share_again
    ibv_devinfo -d $device
  link/add-and-delete: |
    [ -e $sys/parent ] || lacks "only a software driver has links to add"
    ip link add second type veth peer name second-peer
    ip link set second up
    rdma link add second type ${device%0} netdev second
    refused rdma link add third type ${device%0} netdev second
    rdma link show second/1
    rdma link delete second
    ip link delete second
  link/loses-its-interface: |
    [ -e $sys/parent ] || lacks "only a software driver has links to add"
    ip link add second type veth peer name second-peer
    rdma link add second type ${device%0} netdev second
    ip -b - <<END
    link set second up mtu 9000
    link set second-peer up
    link set second down
    link delete second
    END
    while rdma link show second/1; do :; done
  link/add-beside-renames: |
    [ -e $sys/parent ] || lacks "only a software driver has links to add"
    ip link add second type veth peer name second-peer
    # This uses up the stalls of a rename, which must be quick when the link comes.
    printf "dev set $device name %s\n" renamed $device | rdma -b -
    {
      until rdma dev show second; do :; done >/dev/null 2>&1
      while :; do batch 400 "" "dev set second name third" "dev set second name second"; done
    } &
    rdma link add second type ${device%0} netdev second
    ip link delete second
    while [ $(rdma dev show | wc -l) != 1 ]; do :; done
  addresses: |
    [ "$RDMACHECK_INTERFACE" ] || lacks "the port has no network interface"
    rdma link show $port
    ip -b - <<END
    address add 203.0.113.1/24 dev $RDMACHECK_INTERFACE
    address add 2001:db8::1/64 dev $RDMACHECK_INTERFACE nodad
    link add link $RDMACHECK_INTERFACE name vlan7 up type vlan id 7
    address add 198.51.100.1/24 dev vlan7
    END
    read_all $sys/ports/1/gid_attrs -name '?'
    ip -b - <<END
    link delete vlan7
    address delete 2001:db8::1/64 dev $RDMACHECK_INTERFACE
    address delete 203.0.113.1/24 dev $RDMACHECK_INTERFACE
    END
  configfs: |
    [ "$RDMACHECK_INTERFACE" ] || lacks "the port is no RoCE port"
    cat $sys/ports/1/state
    mountpoint -q /sys/kernel/config || mount -t configfs none /sys/kernel/config
    folder=/sys/kernel/config/rdma_cm/$device
    [ ! -d $folder ] || rmdir $folder
    mkdir $folder
    for file in $folder/ports/1/*; do
      was=$(cat $file)
      echo "$was" >$file
      refused sh -c "echo nonsense >$file"
    done
    rmdir $folder

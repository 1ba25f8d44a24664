#!/busybox sh
# The init of a plain guest: it loads the modules that its arguments name, plays ping-pong, and reboots.
/busybox mkdir -p /bin /dev /proc /sys
/busybox --install -s /bin
export PATH=/bin LD_LIBRARY_PATH=/lib
mount -t devtmpfs dev /dev && mount -t proc proc /proc && mount -t sysfs sys /sys
for wanted; do
	for module in $(cat "/modules/$wanted.needs"); do
		[ -e "/sys/module/$module/initstate" ] || insmod "/modules/$module.ko" $(cat "/options/$module" 2>/dev/null)
	done
done

ip link set lo up
until [ -e /dev/infiniband/uverbs0 ]; do sleep 0.1; done
port=$(echo /sys/class/infiniband/*/ports/1)
if grep -q Ethernet "$port/link_layer"; then
	ip address add 192.0.2.1/24 dev eth0 && ip link set eth0 up
	gid="--gid-idx 0"
fi
until grep -q ACTIVE "$port/state" && grep -q '[1-9a-f]' "$port/gids/0"; do sleep 0.1; done

$PINGPONG --chk --events --iters 100 $gid &
until netstat -ltn | grep -q :18515 || ! kill -0 $!; do sleep 0.1; done
if $PINGPONG --chk --events --iters 100 $gid 127.0.0.1 && wait $!; then
	echo the pingpong has passed
else
	echo the pingpong has failed
fi
# This waits until the line has been sent.
stty sane
reboot -f

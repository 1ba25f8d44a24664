#!/bin/bash
# Runs both ends of programs that are not ours, inside a guest. Each prints "ok: COMMAND".
set -eu

pair() {
	local port=$((++pairs + 18515)) output
	"$@" -p "$port" >/tmp/server 2>&1 &
	# A client gives up at once if nothing listens.
	until grep -qi ":$(printf %04x "$port") 0*:0000 0A" /proc/net/tcp /proc/net/tcp6; do
		kill -0 $! || break
	done
	if output=$("$@" -p "$port" 127.0.0.1 2>&1) && wait $! && ! grep -i 'invalid data' /tmp/server; then
		printf '%s\nok: %s\n' "$(tail -n 2 <<<"$output")" "$*"
	else
		printf '%s\nfailed: %s\n' "$output" "$*"
		cat /tmp/server
		exit 1
	fi
}

pairs=0
# On Ethernet the pingpongs must be told of a GID, and perftest finds its own.
gid=()
if grep -q Ethernet /sys/class/infiniband/*/ports/1/link_layer; then
	gid=(--gid-idx 0)
fi
# Two processes that poll would each wait for the other's time slice, so most take events.
pair ibv_rc_pingpong --chk --events --size 16384 --iters 200 "${gid[@]}"
pair ibv_rc_pingpong --chk --size 64 --iters 20 "${gid[@]}"
pair ibv_srq_pingpong --chk --events --num-qp 4 --iters 200 "${gid[@]}"
pair ibv_ud_pingpong --chk --events --size 2048 --iters 200 "${gid[@]}"
pair ib_send_bw --CPU-freq --use-srq --iters 200
pair ib_write_bw --CPU-freq --size 1048576 --iters 50
pair ib_read_bw --CPU-freq --iters 200

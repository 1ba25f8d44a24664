//go:build debugkernel

package e2e_test

import "testing"

// The settings are watched for the first change, so the kill comes while the run is under way.
const dedicatedOnDebugKernel = `
settings() { grep -r . /sys/kernel/debug/fail*; }
run() { "$0" run --target host --dedicated --plugin rxe --fault memory-pressure --out "$(mktemp -d)" "$@"; }
# The guest's own agent has set them as a run would.
for dir in /sys/kernel/debug/fail*; do
	for setting in verbose=2 times=1 ignore-gfp-wait=Y ignore-gfp-highmem=Y min-order=1 \
		stacktrace-depth=32 reject-start=0 reject-end=0; do
		[ ! -e "$dir/${setting%=*}" ] || echo "${setting#*=}" >"$dir/${setting%=*}"
	done
done
before=$(settings)

run --rule SRQ-1 --spec 'as many' || exit
[ "$(settings)" = "$before" ] && echo "restored after a run" || exit

run --suite srq &
while [ "$(cat /sys/kernel/debug/failslab/verbose)" != 0 ]; do sleep 0.1; done
kill -9 $(grep -lx rdmacheck-agent /proc/[0-9]*/comm | cut -d/ -f3)
wait
flock -w 60 /sys/kernel true
[ "$(settings)" = "$before" ] && echo "restored after a kill"
`

func TestDebugSettingsForFaultInjectionAreRestoredOnADedicatedMachine(t *testing.T) {
	parallel(t)
	rdmacheck(t, "exec", "--kernel", "debug", "--", "sh", "-c", dedicatedOnDebugKernel, bin+"/rdmacheck").exits(0).
		says("restored after a run", "restored after a kill")
}

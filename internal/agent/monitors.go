package agent

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

const debugfs = "/sys/kernel/debug"

// workingMonitors tries each one. Those that every kernel has must work.
func (a *agent) workingMonitors() ([]string, error) {
	const greeting = "rdmacheck: the log is read"
	err := write("/dev/kmsg", "<7>"+greeting+"\n")
	log, unread := a.log.drain()
	if err := errors.Join(err, unread); err != nil || !strings.Contains(log, greeting) {
		return nil, errors.Join(errors.New("a line that was written to the kernel log cannot be read back"), err)
	}
	a.log.putBack(log)
	if _, err := a.count(&agentpb.ObserveRequest{Thorough: true}); err != nil {
		return nil, err
	}
	return a.monitorsWith(agentpb.Lockdep, agentpb.Kmemleak), nil
}

// monitorsWith gives those of every kernel whose log is read, the sanitizers that are at work, and the others that
// are on.
func (a *agent) monitorsWith(others ...string) []string {
	monitors := []string{agentpb.KernelLogMonitor, agentpb.ResourceMonitor}
	add := func(name string, works bool) {
		if works {
			monitors = append(monitors, name)
		}
	}
	counts := func(file, label string) int64 { return counterIn("\n"+readAttribute(debugfs, file), label) }
	add(agentpb.KASAN, strings.Contains(a.log.boot, "KernelAddressSanitizer initialized"))
	add(agentpb.KCSAN, counts("kcsan", "enabled:") == 1 && counts("kcsan", "setup_watchpoints:") > 0)
	// UBSAN keeps no state. It is in the code of the modules that have been loaded, or it is not.
	verbs, _ := os.ReadFile(filepath.Join(agentpb.ModuleDir, agentpb.VerbsModules[0]+".ko"))
	add(agentpb.UBSAN, bytes.Contains(verbs, []byte("__ubsan_handle_")))
	add(agentpb.DebugObjects, tracksObjects.MatchString(readAttribute(debugfs, "debug_objects/stats")))
	add(agentpb.DMAAPI, readAttribute(debugfs, "dma-api/disabled") == "N" && counts("dma-api/nr_total_entries", "") > 0)
	add(agentpb.KFENCE, counts("kfence/stats", "enabled:") == 1 && counts("kfence/stats", "total allocations:") > 0)
	add(agentpb.SlabPoison, readAttribute("/sys/kernel/slab/kmalloc-64/poison") == "1")
	return append(monitors, lists.Keep(others, func(name string) bool { return stillOn[name]() })...)
}

var tracksObjects = regexp.MustCompile(`pool_used *: *[1-9]`)

// stillOn has the monitors that can switch themselves off.
var stillOn = map[string]func() bool{
	agentpb.Lockdep: func() bool {
		stats, _ := held.read("/proc/lockdep_stats") // Without lockdep there is no such file.
		// Only a kernel that proves its locking has chains.
		return counterIn(stats, " debug_locks:") == 1 && counterIn(stats, " dependency chains:") > 0
	},
	// This sets the default, and is refused once kmemleak has given up.
	agentpb.Kmemleak: func() bool { return held.write(kmemleakFile, "stack=on") == nil },
}

// switchedOffMonitors tells of each only once, since a real machine goes on without it.
func (a *agent) switchedOffMonitors() (off []string) {
	off = lists.Keep(a.monitors, func(name string) bool { return stillOn[name] != nil && !stillOn[name]() })
	a.monitors = lists.Keep(a.monitors, func(name string) bool { return !slices.Contains(off, name) })
	return off
}

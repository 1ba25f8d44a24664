package executor

import "os"

// SlackEnv names the variable that says by how many nanoseconds each nap of Go's monitor
// thread may overrun. Each batch sets that thread off on 50 or more naps of 20 µs, and in an
// emulated guest their interrupts take time from the verbs.
const SlackEnv = "RDMACHECK_MONITOR_SLACK_NS"

// slackenMonitor leaves the timers of other threads exact. If it fails, only speed is lost.
func slackenMonitor() {
	slack := os.Getenv(SlackEnv)
	if slack == "" {
		return
	}
	folder, err := os.Open("/proc/self/task")
	if err != nil {
		return
	}
	defer folder.Close()
	// Threads are listed by age, and the monitor is the first that the runtime starts.
	if threads, _ := folder.Readdirnames(2); len(threads) == 2 {
		_ = os.WriteFile("/proc/"+threads[1]+"/timerslack_ns", []byte(slack), 0)
	}
}

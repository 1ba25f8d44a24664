package agent

import (
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const overflowMark = "(the kernel overwrote some records before they were read)\n"

type kernelLog struct {
	mutex sync.Mutex
	// fd is no os.File, whose Read would wait for the next record.
	fd int
	// boot is what came before the agent. Monitors judge the driver, and not that.
	boot   string
	unread string
}

func openKernelLog() (*kernelLog, error) {
	fd, err := unix.Open("/dev/kmsg", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	log := &kernelLog{fd: fd}
	log.boot, err = log.drain()
	return log, err
}

// putBack has the next drain begin with text.
func (k *kernelLog) putBack(text string) {
	k.mutex.Lock()
	defer k.mutex.Unlock()
	k.unread = text
}

// drain returns the records not yet read, as a console would show them.
func (k *kernelLog) drain() (string, error) {
	if k == nil {
		return "", nil
	}
	k.mutex.Lock()
	defer k.mutex.Unlock()
	text, err := drainFile(k.fd, renderRecord)
	text, k.unread = k.unread+text, ""
	return text, err
}

// drainUntilQuiet gives up on a kernel that never stops printing.
func (k *kernelLog) drainUntilQuiet() (text string, err error) {
	const quietMs, longest = 200, 2 * time.Second
	for began := time.Now(); k != nil && err == nil && time.Since(began) < longest; {
		if ready, _ := unix.Poll([]unix.PollFd{{Fd: int32(k.fd), Events: unix.POLLIN}}, quietMs); ready == 0 {
			break
		}
		var more string
		more, err = k.drain()
		text += more
	}
	return text, err
}

// renderRecord takes "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;MESSAGE\n", with
// perhaps lines of device keys after it.
func renderRecord(record string) string {
	line, _, _ := strings.Cut(record, "\n")
	header, message, _ := strings.Cut(line, ";")
	var microseconds uint64
	if fields := strings.Split(header, ","); len(fields) > 2 {
		microseconds, _ = strconv.ParseUint(fields[2], 10, 64)
	}
	prefix := fmt.Sprintf("[%5d.%06d] ", microseconds/1e6, microseconds%1e6)
	message = strings.ReplaceAll(message, `\x0a`, "\n"+prefix)
	return prefix + strings.ReplaceAll(message, `\x09`, "\t") + "\n"
}

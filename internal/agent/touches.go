package agent

import (
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
)

// watchTouches has the kernel note when a program comes in by any of the RDMA core's doors. One that never does has
// shown nothing.
func (a *agent) watchTouches() (err error) {
	if a.touches != 0 {
		return nil
	}
	const group, dir = "rdmacheck_touch", tracing + "/instances/touches"
	doors := []string{"ib_uverbs_open", "rdma_nl_rcv", "ib_query_port"}
	if slices.Contains(a.driver.GetClients(), "rdma_ucm") {
		doors = append(doors, "ucma_open")
	}
	err = a.mountTracefs()
	for _, door := range doors {
		err = errors.Join(err, writeControl(tracing+"/kprobe_events", fmt.Sprintf("p:%s/%s %[2]s\n", group, door)))
	}
	others := fmt.Sprintf(`comm != %q && comm != "init" && !(comm ~ "kworker*")`, path.Base(agentpb.PluginPath))
	if err := errors.Join(err, os.Mkdir(dir, 0o755), writeControl(dir+"/buffer_size_kb", "4"),
		writeControl(dir+"/events/"+group+"/filter", others),
		writeControl(dir+"/events/"+group+"/enable", "1")); err != nil {
		return unsupported("seeing whether a program uses RDMA takes a kernel with CONFIG_KPROBE_EVENTS: %v", err)
	}
	a.touches, err = unix.Open(dir+"/trace_pipe", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	return err
}

func (a *agent) takeTouches() bool {
	trace, _ := drainFile(a.touches, strings.Clone) // What cannot be read has not been seen.
	return trace != ""
}

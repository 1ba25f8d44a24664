package target

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
)

// A ProbeError says that a guest has booted, and its driver has then made no working device.
type ProbeError struct {
	error
	// KernelLog begins as the driver is loaded.
	KernelLog string
	// Device is what an emulated one has seen.
	Device *wire.DeviceState
}

// misfit is what the kernel says of a module that was not built or configured for it, whose code has never run.
var misfit = regexp.MustCompile(
	`Unknown symbol|disagrees about version|version magic|invalid for parameter|no symbol version|Invalid module format|module verification failed.*rejected|section size must match`)

// loadDriver returns a [ProbeError] only if the guest and our device are seen to be sound.
func (n *Node) loadDriver(ctx context.Context, request *agentpb.SetupRequest) (err error) {
	setup, cancel := context.WithTimeout(n.alive, n.Scale(bootTimeout))
	defer cancel()
	if n.Machine, err = n.Agent.Setup(setup, request); err == nil || ctx.Err() != nil {
		return withoutStatus(err)
	}
	code, late := status.Code(err), errors.Is(setup.Err(), context.DeadlineExceeded)
	if err = withoutStatus(err); late {
		err = fmt.Errorf("it had no working device after %s", n.Scale(bootTimeout))
	}
	asking, cancel := context.WithTimeout(n.alive, n.Scale(time.Second))
	defer cancel()
	seen, silence := n.Agent.Observe(asking, &agentpb.ObserveRequest{})
	log, blamed := seen.GetKernelLog(), (code == codes.FailedPrecondition || late) && seen.GetUncounted() != ""
	if silence != nil {
		// A dying kernel needs the time to finish its report.
		<-asking.Done()
		n.Close()
		log, err = n.Console.Take(), errors.New("the guest was lost as the driver loaded")
		_, _ = n.Console.Write([]byte(log))
		blamed = slices.ContainsFunc(kernellog.Parse(log), func(r kernellog.Report) bool {
			// A bare panic is of an agent that has ended, or of a guest with too little memory.
			return (r.Fatal || r.Stalls) && !strings.HasPrefix(r.Problem, "panic")
		})
	}
	device, lost := n.Device.state(ctx)
	if !blamed || lost != nil || len(device.GetUnmodelled()) > 0 || misfit.MatchString(log) {
		return err
	}
	return &ProbeError{error: fmt.Errorf("the driver gave the guest no device: %w", err),
		KernelLog: log, Device: device}
}

package agent

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/nldev"
	"github.com/rdmacheck/rdmacheck/internal/base/release"
)

func (a *agent) Upload(stream agentpb.Agent_UploadServer) error {
	var program []byte
	for {
		chunk, err := stream.Recv()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		program = append(program, chunk.GetData()...)
	}
	defer a.machine.change()()
	path := filepath.Join(a.machine.dir, "rdmacheck-plugin")
	if err := os.WriteFile(path, program, 0o700); err != nil {
		return err
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	sum := sha256.Sum256(stored)
	return stream.SendAndClose(&agentpb.Uploaded{Path: path, Sha256: sum[:]})
}

func (a *agent) Attach(ctx context.Context, request *agentpb.AttachRequest) (m *agentpb.Machine, err error) {
	defer a.machine.change()()
	a.machine.dedicated = request.GetDedicated()
	if !request.GetBesideOurOwn() {
		if err := a.machine.take(); err != nil {
			return nil, err
		}
	}
	// Otherwise the settings that a killed run has left would be taken for the machine's own.
	if err := closeAbandoned(ctx, journalPrefix()); err != nil {
		return nil, fmt.Errorf("undo what a killed run has left: %w", err)
	}
	a.nvmet.address, a.nvmet.backing, a.nvmet.load = request.GetAddress(),
		filepath.Join(a.machine.dir, "nvmet.img"), a.modprobe
	if a.tracker, err = nldev.Open(request.GetDevice()); err != nil {
		return nil, fmt.Errorf("read the kernel's RDMA resources: %w", err)
	}
	m = &agentpb.Machine{Device: request.GetDevice(), Cpus: uint32(runtime.NumCPU()), TaskName: a.machine.taskName}
	m.Cgroups = a.cgroups.create(a.changes) == nil
	a.monitors = []string{agentpb.ResourceMonitor}
	if log, denied := openKernelLog(); denied == nil {
		a.log, a.monitors = log, slices.Insert(a.monitors, 0, agentpb.KernelLogMonitor)
	}
	// On a shared machine, anyone could switch lockdep off.
	if a.log != nil && a.machine.lacks() == "" {
		a.monitors = append(a.monitors, a.sanitizers(agentpb.Lockdep)...)
		m.FailNth, err = a.prepareInjection()
	} else if a.log != nil {
		a.monitors = append(a.monitors, a.sanitizers()...)
	}
	var system unix.Sysinfo_t
	var errs [3]error
	errs[0] = unix.Sysinfo(&system)
	m.Monitors, m.MemoryBytes = a.monitors, system.Totalram*uint64(system.Unit)
	m.LockableBytes, errs[1] = a.limitLockedMemory(request.GetLockableBytes())
	m.Kernel, errs[2] = release.Kernel()
	return m, errors.Join(err, errors.Join(errs[:]...))
}

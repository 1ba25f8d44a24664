package agent

import (
	"context"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/verbs/pattern"
)

// NvmetTransfer writes and reads back from each CPU, and so through each I/O queue.
func (a *agent) NvmetTransfer(ctx context.Context, request *agentpb.NvmetTransferRequest) (*agentpb.NvmetTransferred,
	error) {
	// The node exists a moment before it can be opened.
	var disk *os.File
	err := until(ctx, func() bool {
		disk = openFixtureDisk()
		return disk != nil
	})
	if err != nil {
		return nil, err
	}
	defer disk.Close()
	// Direct I/O wants aligned memory.
	buffer, err := unix.Mmap(-1, 0, int(request.GetLength()), unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	defer func() { _ = unix.Munmap(buffer) }()

	transferred := &agentpb.NvmetTransferred{}
	for cpu := 0; cpu < runtime.NumCPU() && err == nil; cpu++ {
		err = onCPU(cpu, func() error {
			seed := request.GetSeed() + uint64(cpu)
			pattern.Fill(buffer, seed)
			if _, err := disk.WriteAt(buffer, 0); err != nil {
				return err
			}
			clear(buffer)
			_, err := disk.ReadAt(buffer, 0)
			differing, _ := pattern.Compare(buffer, seed)
			transferred.DifferingBytes += differing
			return err
		})
	}
	transferred.Errno, err = asErrno(err)
	return transferred, err
}

// openFixtureDisk goes by the namespace's UUID, since a real machine has NVMe disks of its own.
func openFixtureDisk() *os.File {
	dirs, _ := filepath.Glob("/sys/block/nvme*")
	for _, dir := range dirs {
		if readAttribute(dir, "uuid") == nvmetUUID {
			// A path to a shared namespace is listed too, and has no node.
			if disk, err := os.OpenFile("/dev/"+filepath.Base(dir), os.O_RDWR|unix.O_DIRECT, 0); err == nil {
				return disk
			}
		}
	}
	return nil
}

func onCPU(cpu int, work func() error) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var all, one unix.CPUSet
	one.Set(cpu)
	if err := unix.SchedGetaffinity(0, &all); err != nil {
		return err
	}
	if err := unix.SchedSetaffinity(0, &one); err != nil {
		return err
	}
	defer func() { _ = unix.SchedSetaffinity(0, &all) }()
	return work()
}

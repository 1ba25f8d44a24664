package agent

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// The fixture is one NVMe subsystem with a namespace in memory, served over RDMA
// on the machine's own address, to our own host alone.
const (
	nvmetModule  = "nvmet_rdma"
	nvmetService = "4420"
	nvmetName    = "nqn.2014-08.org.example:rdmacheck"
	nvmetUUID    = "72646d61-6368-4563-ab2d-666978747572"
	nvmetSize    = 4 << 20

	nvmetSubsystem = "/sys/kernel/config/nvmet/subsystems/" + nvmetName
	nvmetNamespace = nvmetSubsystem + "/namespaces/1"
	nvmetHosts     = "/sys/kernel/config/nvmet/hosts/"
	nvmetPort      = "/sys/kernel/config/nvmet/ports/1"
	nvmetLink      = nvmetPort + "/subsystems/" + nvmetName
)

type nvmet struct {
	address, backing string
	load             func(module, parameters string) error
	// hostID is drawn for each start, and not from the seed: a host names itself, so ours has to be a secret.
	hostID string
}

func (n *nvmet) host() string { return "nqn.2014-08.org.nvmexpress:uuid:" + n.hostID }

func newHostID() string {
	var id [16]byte
	_, _ = rand.Read(id[:]) // It never fails.
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// unfitForNvmet says why the fixture cannot run here.
func (a *agent) unfitForNvmet() (why string, err error) {
	if lacks := a.machine.lacks(); lacks != "" {
		return "loading nvmet-rdma needs " + lacks, nil
	}
	if a.machine != nil && servesNVMe() {
		return "the machine has an NVMe target of its own", nil
	}
	if paths, _ := filepath.Glob("/sys/class/infiniband/*/ports/1/link_layer"); a.machine == nil && len(paths) > 0 {
		if readAttribute(paths[0]) == "InfiniBand" {
			return "on an InfiniBand port, nvmet-rdma needs a subnet manager, and the guest has none", nil
		}
	}
	if a.nvmet.address == "" {
		return "nvmet-rdma needs a port whose GID is an IPv4 address", nil
	}
	if can, err := a.tracker.RegistersFast(); !can {
		return "NVMe over RDMA needs fast registration, which the device does not offer", err
	}
	return "", nil
}

func servesNVMe() bool {
	ports, _ := os.ReadDir(filepath.Dir(nvmetPort)) // Without configfs there are none.
	return len(ports) > 0 || unix.Access("/sys/module/"+nvmetModule, unix.F_OK) == nil
}

func (a *agent) NvmetStart(_ context.Context, options *agentpb.NvmetOptions) (*agentpb.Outcome, error) {
	defer a.machine.change()()
	if why, err := a.unfitForNvmet(); err != nil {
		return nil, err
	} else if why != "" {
		return nil, status.Error(codes.Unimplemented, why)
	}
	parameters := lists.Map(options.GetParameters(), func(p *agentpb.Parameter) string {
		return p.GetName() + "=" + p.GetValue()
	})
	n := &a.nvmet
	err := a.changes.change(forFixture, undo{Step: unload, Of: nvmetModule}, func() error {
		return n.load(nvmetModule, strings.Join(parameters, " "))
	})
	if err == nil {
		err = n.load("nvme_rdma", "")
	}
	if errors.Is(err, errNoModule) {
		return nil, status.Error(codes.Unimplemented, err.Error())
	} else if err != nil {
		errno, err := asErrno(err)
		return &agentpb.Outcome{Errno: errno}, err
	}
	return &agentpb.Outcome{}, n.configure(a.changes)
}

func (n *nvmet) configure(changes *journal) error {
	n.hostID = newHostID()
	err := errors.Join(
		changes.mountUnlessPresent("configfs", "/sys/kernel/config", "nvmet"),
		changes.change(forFixture, undo{Step: remove, Of: n.backing}, func() error { return write(n.backing, "") }),
		os.Truncate(n.backing, nvmetSize),
		changes.mkdir(forFixture, nvmetHosts+n.host()),
		changes.mkdir(forFixture, nvmetSubsystem),
		write(nvmetSubsystem+"/attr_allow_any_host", "0"),
		changes.symlink(forFixture, nvmetHosts+n.host(), nvmetSubsystem+"/allowed_hosts/"+n.host()),
		changes.mkdir(forFixture, nvmetNamespace),
		write(nvmetNamespace+"/device_path", n.backing),
		write(nvmetNamespace+"/buffered_io", "1"),
		write(nvmetNamespace+"/device_uuid", nvmetUUID),
		write(nvmetNamespace+"/enable", "1"),
		changes.mkdir(forFixture, nvmetPort),
		write(nvmetPort+"/addr_trtype", "rdma"),
		write(nvmetPort+"/addr_adrfam", "ipv4"),
		write(nvmetPort+"/addr_traddr", n.address),
		write(nvmetPort+"/addr_trsvcid", nvmetService),
	)
	if err != nil {
		return err
	}
	// The link has the port listen.
	return errors.Join(changes.symlink(forFixture, nvmetSubsystem, nvmetLink),
		changes.note(forFixture, undo{Step: disconnect, Of: n.host()}))
}

func (a *agent) NvmetConnect(ctx context.Context, controller *agentpb.NvmetController) (state *agentpb.NvmetState,
	err error) {
	defer a.machine.change()()
	subsystem := "nqn=nqn.2014-08.org.nvmexpress.discovery"
	if queues := controller.GetIoQueues(); queues > 0 {
		subsystem = fmt.Sprintf("nqn=%s,nr_io_queues=%d,queue_size=16", nvmetName, queues)
	}
	state = &agentpb.NvmetState{}
	connect := func() (err error) {
		// A long keep-alive, so that a slow guest is not taken for a lost host.
		options := "transport=rdma,traddr=" + a.nvmet.address + ",trsvcid=" + nvmetService +
			",duplicate_connect,keep_alive_tmo=600," +
			"hostnqn=" + a.nvmet.host() + ",hostid=" + a.nvmet.hostID + ","
		state.Errno, err = asErrno(write("/dev/nvme-fabrics", options+subsystem))
		return err
	}
	if controller.GetCountReceives() {
		state.Receives, err = a.countReceives(ctx, connect)
	} else {
		err = connect()
	}
	if err != nil {
		return nil, err
	}
	state.QpsPerSrq, err = a.tracker.QPsPerSRQ(nvmetModule)
	return state, err
}

// countReceives traces calls, because nothing else shows a kernel SRQ's contents.
// nvmet-rdma fills each SRQ straight after creating it, and then creates the QP.
func (a *agent) countReceives(ctx context.Context, connect func() error) (receives []uint32, err error) {
	calls, err := a.traceCalls(ctx, connect, "ib_create_srq_user", "nvmet_rdma_post_recv*", "rdma_create_qp")
	for _, function := range calls {
		switch {
		case function == "ib_create_srq_user":
			receives = append(receives, 0)
		case len(receives) == 0:
		case function == "rdma_create_qp":
			return receives, err
		default:
			receives[len(receives)-1]++
		}
	}
	return receives, err
}

func (a *agent) NvmetSetParameter(_ context.Context, parameter *agentpb.Parameter) (*agentpb.Outcome, error) {
	errno, err := asErrno(write(filepath.Join("/sys/module", nvmetModule, "parameters", parameter.GetName()),
		parameter.GetValue()))
	return &agentpb.Outcome{Errno: errno}, err
}

func (a *agent) NvmetStop(ctx context.Context, _ *emptypb.Empty) (*emptypb.Empty, error) {
	defer a.machine.change()()
	return nil, a.changes.undo(ctx, forFixture)
}

// disconnectHost leaves alone the controllers that lead to a machine's real disks.
func disconnectHost(host string) error {
	dirs, err := filepath.Glob("/sys/class/nvme-fabrics/ctl/nvme*")
	for _, dir := range dirs {
		if readAttribute(dir, "hostnqn") == host {
			err = errors.Join(err, write(dir+"/delete_controller", "1"))
		}
	}
	return err
}

// asErrno turns the kernel's refusal into a fact for a spec to judge.
func asErrno(err error) (int32, error) {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return int32(errno), nil
	}
	return 0, err
}

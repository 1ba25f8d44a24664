package agent

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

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

// checkNvmet says why the fixture cannot run here.
func (a *agent) checkNvmet() error {
	layers, _ := filepath.Glob("/sys/class/infiniband/*/ports/1/link_layer")
	switch lacks := a.machine.lacks(); {
	case lacks != "":
		return unsupported("loading nvmet-rdma needs %s", lacks)
	case a.machine != nil && servesNVMe():
		return unsupported("the machine has an NVMe target of its own")
	case a.machine == nil && len(layers) > 0 && readAttribute(layers[0]) == "InfiniBand":
		return unsupported("on an InfiniBand port, nvmet-rdma needs a subnet manager, and the guest has none")
	case a.nvmet.address == "":
		return unsupported("nvmet-rdma needs a port whose GID is an IPv4 address")
	}
	if can, err := a.tracker.RegistersFast(); !can {
		return cmp.Or(err, unsupported("NVMe over RDMA needs fast registration, which the device does not offer"))
	}
	return nil
}

func servesNVMe() bool {
	ports, _ := os.ReadDir(filepath.Dir(nvmetPort)) // Without configfs there are none.
	return len(ports) > 0 || unix.Access("/sys/module/"+nvmetModule, unix.F_OK) == nil
}

func (a *agent) NvmetStart(_ context.Context, options *agentpb.NvmetOptions) (*agentpb.Outcome, error) {
	defer a.machine.change()()
	if err := a.checkNvmet(); err != nil {
		return nil, err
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
		return nil, unsupported("%v", err)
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

func (a *agent) NvmetConnect(ctx context.Context, controller *agentpb.NvmetController) (*agentpb.NvmetState, error) {
	defer a.machine.change()()
	subsystem := "nqn.2014-08.org.nvmexpress.discovery"
	if queues := controller.GetIoQueues(); queues > 0 {
		subsystem = fmt.Sprintf("%s,nr_io_queues=%d,queue_size=16", nvmetName, queues)
	}
	// A long keep-alive, so that a slow guest is not taken for a lost host.
	options := fmt.Sprintf("transport=rdma,traddr=%s,trsvcid=%s,duplicate_connect,keep_alive_tmo=600,"+
		"hostnqn=%s,hostid=%s,nqn=%s", a.nvmet.address, nvmetService, a.nvmet.host(), a.nvmet.hostID, subsystem)
	state := &agentpb.NvmetState{}
	connect := func() (err error) {
		state.Errno, err = asErrno(write("/dev/nvme-fabrics", options))
		return err
	}
	var err error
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
	path := filepath.Join("/sys/module", nvmetModule, "parameters", parameter.GetName())
	errno, err := asErrno(write(path, parameter.GetValue()))
	return &agentpb.Outcome{Errno: errno}, err
}

func (a *agent) NvmetStop(ctx context.Context, _ *empty) (*empty, error) {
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

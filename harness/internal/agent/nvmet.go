package agent

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/rdmacheck/rdmacheck/harness/internal/agentpb"
)

// The fixture is one NVMe subsystem with a namespace in memory, served over RDMA
// on the guest's own address.
const (
	nvmetModule  = "nvmet_rdma"
	nvmetService = "4420"
	nvmetName    = "nqn.2014-08.org.example:rdmacheck"
	nvmetBacking = "/nvmet.img"
	nvmetSize    = 4 << 20

	nvmetSubsystem = "/sys/kernel/config/nvmet/subsystems/" + nvmetName
	nvmetNamespace = nvmetSubsystem + "/namespaces/1"
	nvmetPort      = "/sys/kernel/config/nvmet/ports/1"
	nvmetLink      = nvmetPort + "/subsystems/" + nvmetName
)

var mountConfigfs = sync.OnceValue(func() error { return mount("configfs", "/sys/kernel/config", "") })

func (a *agent) NvmetStart(_ context.Context, options *agentpb.NvmetOptions) (*agentpb.Outcome, error) {
	if paths, _ := filepath.Glob("/sys/class/infiniband/*/ports/1/link_layer"); len(paths) > 0 {
		if layer, _ := os.ReadFile(paths[0]); strings.HasPrefix(string(layer), "InfiniBand") {
			return nil, status.Error(codes.Unimplemented, "on an InfiniBand port, nvmet-rdma needs a subnet manager, and the guest has none")
		}
	}
	if can, err := a.tracker.RegistersFast(); err != nil {
		return nil, err
	} else if !can {
		return nil, status.Error(codes.Unimplemented, "NVMe over RDMA needs fast registration, which the device does not offer")
	}
	var parameters []string
	for _, parameter := range options.GetParameters() {
		parameters = append(parameters, parameter.GetName()+"="+parameter.GetValue())
	}
	err := loadModule(nvmetModule, strings.Join(parameters, " "))
	if err == nil {
		err = loadModules(agentpb.NvmetModules...)
	}
	if errors.Is(err, errNoModule) {
		return nil, status.Error(codes.Unimplemented, err.Error())
	} else if err != nil {
		errno, err := asErrno(err)
		return &agentpb.Outcome{Errno: errno}, err
	}
	return &agentpb.Outcome{}, errors.Join(
		mountConfigfs(),
		write(nvmetBacking, ""),
		os.Truncate(nvmetBacking, nvmetSize),
		os.Mkdir(nvmetSubsystem, 0o755),
		write(nvmetSubsystem+"/attr_allow_any_host", "1"),
		os.Mkdir(nvmetNamespace, 0o755),
		write(nvmetNamespace+"/device_path", nvmetBacking),
		write(nvmetNamespace+"/buffered_io", "1"),
		write(nvmetNamespace+"/enable", "1"),
		os.Mkdir(nvmetPort, 0o755),
		write(nvmetPort+"/addr_trtype", "rdma"),
		write(nvmetPort+"/addr_adrfam", "ipv4"),
		write(nvmetPort+"/addr_traddr", address),
		write(nvmetPort+"/addr_trsvcid", nvmetService),
		os.Symlink(nvmetSubsystem, nvmetLink),
	)
}

func (a *agent) NvmetConnect(_ context.Context, controller *agentpb.NvmetController) (state *agentpb.NvmetState, err error) {
	subsystem := "nqn=nqn.2014-08.org.nvmexpress.discovery"
	if queues := controller.GetIoQueues(); queues > 0 {
		subsystem = fmt.Sprintf("nqn=%s,nr_io_queues=%d,queue_size=16", nvmetName, queues)
	}
	state = &agentpb.NvmetState{}
	connect := func() (err error) {
		// A long keep-alive, so that a slow guest is not taken for a lost host.
		const options = "transport=rdma,traddr=" + address + ",trsvcid=" + nvmetService + ",duplicate_connect,keep_alive_tmo=600,"
		state.Errno, err = asErrno(write("/dev/nvme-fabrics", options+subsystem))
		return err
	}
	if controller.GetCountReceives() {
		state.Receives, err = countReceives(connect)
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
func countReceives(connect func() error) (receives []uint32, err error) {
	calls, err := traceCalls(connect, "ib_create_srq_user", "nvmet_rdma_post_recv*", "rdma_create_qp")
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
	errno, err := asErrno(write(filepath.Join("/sys/module", nvmetModule, "parameters", parameter.GetName()), parameter.GetValue()))
	return &agentpb.Outcome{Errno: errno}, err
}

func (a *agent) NvmetStop(context.Context, *emptypb.Empty) (*emptypb.Empty, error) {
	controllers, err := filepath.Glob("/sys/class/nvme-fabrics/ctl/nvme*/delete_controller")
	errs := []error{err}
	for _, controller := range controllers {
		errs = append(errs, write(controller, "1"))
	}
	for _, path := range []string{nvmetLink, nvmetPort, nvmetNamespace, nvmetSubsystem, nvmetBacking} {
		errs = append(errs, os.Remove(path))
	}
	errs = append(errs, unix.DeleteModule(nvmetModule, 0))
	// What a failed start never made needs no removing.
	return nil, errors.Join(slices.DeleteFunc(errs, func(err error) bool { return errors.Is(err, fs.ErrNotExist) })...)
}

// asErrno turns the kernel's refusal into a fact for a spec to judge.
func asErrno(err error) (int32, error) {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return int32(errno), nil
	}
	return 0, err
}

package target

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/agent/tunnel"
	"github.com/rdmacheck/rdmacheck/internal/lab/launch"
	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
	"github.com/rdmacheck/rdmacheck/internal/verbs/executor"
)

const bootTimeout = 20 * time.Second

func (vm *VM) boot(ctx context.Context) (*Node, error) {
	n := &Node{Name: "the guest", Console: &launch.Tail{}, slowdown: vm.Accelerator.slowdown(),
		pluginPath: agentpb.PluginPath}
	// Idle threads that spin, and collections, would take half of an emulated guest's time.
	// The executor uses all CPUs while it has tasks. The provider is named because a user's
	// build of libibverbs looks for its list of them elsewhere.
	n.pluginEnv = []string{"GOMAXPROCS=1", "GOGC=400", executor.SlackEnv + "=1000000",
		"RDMAV_DRIVERS=" + vm.Config.Manifest.GetProvider()}
	channel, err := n.startQEMU(ctx, vm)
	if err != nil {
		if n.Device != nil {
			n.Device.Close()
		}
		return nil, err
	}
	late := time.AfterFunc(n.Scale(bootTimeout), n.kill)
	err = n.connect(channel, tunnel.Reliable)
	if !late.Stop() {
		err = fmt.Errorf("its agent had not started after %s", n.Scale(bootTimeout))
	}
	if err == nil {
		err = n.loadDriver(ctx, vm.setup)
	}
	if err == nil && vm.Kernel.BuildDir != "" {
		err = n.checkDebugging()
	}
	if errors.As(err, new(*ProbeError)) {
		n.Release()
		return nil, err
	} else if err != nil {
		n.Close()
		complaints := n.Device.complaints(ctx)
		n.Release()
		return nil, fmt.Errorf("the guest did not boot: %w\n%s%s", err, complaints, lastWords(n.Console.Take()))
	}
	if n.Has(agentpb.KASAN) {
		n.slowdown *= 2
	}
	return n, nil
}

// checkDebugging keeps a kernel that we built from passing for more than it is.
func (n *Node) checkDebugging() error {
	missing := slices.DeleteFunc([]string{agentpb.KASAN, agentpb.Lockdep, agentpb.Kmemleak}, n.Has)
	if !n.Machine.GetFailNth() {
		missing = append(missing, "fault injection")
	}
	if len(missing) > 0 {
		return fmt.Errorf("the debug kernel has these off: %s", strings.Join(missing, ", "))
	}
	return nil
}

// lastWords is the kernel's first report of a bug, or else the end of the console.
func lastWords(console string) string {
	if reports := kernellog.Parse(console); len(reports) > 0 && !strings.HasPrefix(reports[0].Title, "panic") {
		return reports[0].Title + "\n" + reports[0].Text
	}
	return launch.LastLines(console, 25)
}

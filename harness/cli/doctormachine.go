package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/engine/labs"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// examineMachines does all that a run does before its first spec.
func examineMachines(set *labs.Set) (needs []need) {
	usable := set.Binaries
	for _, endpoint := range set.Endpoints(set.Agent, usable[0].Path) {
		name := endpoint.Address.String()
		visit, lack := target.Reach(set.Context, endpoint)
		if lack != nil {
			needs, usable = append(needs, need{name: name, lack: lack}), nil
			continue
		}
		visit.Close()
		needs = append(needs, need{name: name, detail: visit.Host.GetName() + ", Linux " + visit.Host.GetKernel()})
		var lacking []need
		usable = lists.Keep(usable, func(plugin labs.Plugin) bool {
			_, lack := fabric.Choose(plugin.Manifest.GetProvider(), visit.Machine)
			if lack != nil {
				lacking = append(lacking, need{name: plugin.Manifest.GetName() + " on " + name,
					lack: fix.By("there: "+portFix(visit.Machine, plugin.Manifest), lack)})
			}
			return lack == nil
		})
		// Unless they were named, one plugin with a device is enough.
		if len(usable) == 0 || len(set.Plugins) > 0 {
			needs = append(needs, lacking...)
		}
	}
	for _, plugin := range usable {
		machines, _, lack := set.OpenMachines(plugin)
		if lack != nil {
			needs = append(needs, need{name: plugin.Manifest.GetName(), lack: lack})
			continue
		}
		for _, machine := range machines.Info().Stack.Machines {
			needs = append(needs, need{name: plugin.Manifest.GetName(), detail: machine.DescribePort()})
			if !machine.Root {
				needs = append(needs, withoutRoot(machine))
			}
		}
		machines.Close()
	}
	return needs
}

// portFix goes by the port that is nearest to being usable.
func portFix(machine fabric.Machine, manifest *wire.Manifest) string {
	ports := lists.Keep(machine.Ports, func(p fabric.Port) bool {
		return machine.Settings.Allows(p.Port) && (p.Opened == nil || p.Opened.GetProvider() == manifest.GetProvider())
	})
	if len(ports) == 0 && (machine.Settings.Device != "" || machine.Settings.Port != 0) && len(machine.Ports) > 0 {
		return "rdma link  # lists the choices for --device and --port"
	}
	if len(ports) == 0 {
		load := []string{"sudo", "modprobe", "-a", "ib_uverbs"}
		for _, module := range manifest.GetModules() {
			if !module.GetOptional() {
				load = append(load, module.GetName())
			}
		}
		if kind := manifest.GetLinkType(); kind != "" {
			return shellquote.Join(load...) + " && " +
				shellquote.Join("sudo", "rdma", "link", "add", kind+"0", "type", kind, "netdev", "INTERFACE")
		}
		return shellquote.Join(load...)
	}
	active := slices.IndexFunc(ports, func(p fabric.Port) bool { return p.GetState() == "ACTIVE" })
	port, link := ports[max(0, active)], "INTERFACE"
	if gids := port.GetGids(); len(gids) > 0 && gids[0].GetInterface() != "" {
		link = gids[0].GetInterface()
	}
	switch {
	case active < 0 && port.GetInfiniband():
		return "sudo opensm -B  # once the cable is in"
	case active < 0:
		return shellquote.Join("sudo", "ip", "link", "set", link, "up")
	case port.Opened == nil:
		return "sudo apt-get install rdma-core ibverbs-providers && sudo modprobe ib_uverbs"
	case machine.Settings.MTU > port.Opened.GetMtu():
		const headers = 104
		return shellquote.Join("sudo", "ip", "link", "set", link, "mtu", fmt.Sprint(machine.Settings.MTU+headers))
	case machine.Settings.GIDIndex != nil:
		return shellquote.Join("ibv_devinfo", "-v", "-d", port.GetDevice()) + "  # lists the GIDs"
	}
	return shellquote.Join("sudo", "ip", "address", "add", "ADDRESS/24", "dev", link)
}

// withoutRoot is a need without which a run goes on, and does less.
func withoutRoot(machine report.Machine) need {
	lost := []string{"rdma.max", "the OOM killer", "kernel fixtures"}
	if !slices.Contains(machine.Monitors, agentpb.KernelLogMonitor) {
		lost = append(lost, "the kernel's log")
	}
	command := "sudo rdmacheck run --target host"
	if _, host, isRemote := strings.Cut(machine.Target, "://"); isRemote {
		command = "rdmacheck run --target ssh://root@" + host[strings.LastIndex(host, "@")+1:]
	}
	return need{name: "root on " + machine.Target, optional: true,
		lack: fix.By(command, errors.New("a run does without "+strings.Join(lost, ", ")))}
}

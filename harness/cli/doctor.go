package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/settings"
	"github.com/rdmacheck/rdmacheck/internal/engine/subjects"
	"github.com/rdmacheck/rdmacheck/internal/lab/fabric"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func doctorCommand() *cobra.Command {
	where := settings.Where{DefaultTargets: []string{settings.Model, settings.VM}}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that each target has what a run needs, and say how to fix what is missing",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := where.Check(); err != nil {
				return err
			}
			needs, err := examine(&subjects.Set{Settings: &settings.Settings{Where: where}, Context: command.Context()})
			if err == nil {
				err = show(needs, false)
			}
			if err == nil && slices.ContainsFunc(needs, func(n need) bool { return n.lack != nil && !n.optional }) {
				return exitStatus(report.ExitLabBroken)
			}
			return err
		},
	}
	where.AddFlags(command.Flags())
	where.AddMachineFlags(command.Flags())
	return command
}

// A need is met unless it has a lack.
type need struct {
	name, detail string
	lack         error
	// optional says that a run goes on without it.
	optional bool
}

func (n need) cells() string {
	if n.lack == nil {
		return "ok\t" + n.name + "\t" + n.detail
	}
	state, text := "MISSING", n.lack.Error()
	if n.optional {
		state = "limited"
	}
	if command := fix.Command(n.lack); command != "" {
		text += "\nfix: " + command
	}
	return state + "\t" + n.name + "\t" + strings.ReplaceAll(text, "\n", "\n\t\t")
}

func examine(set *subjects.Set) (needs []need, err error) {
	asked, lack := askPlugins(set.Context, set.Plugins, installed(pluginPrefix))
	if usage.Is(lack) {
		return nil, lack
	}
	if set.NeedsGuest() {
		needs = examineGuest(set.Context, set.KernelName(), set.GuestOptions.Instruments)
	}
	set.Agent, err = findAgent()
	if set.NeedsAgent() {
		needs = append(needs, need{name: "agent", detail: set.Agent, lack: err})
	}
	if lack != nil {
		needs = append(needs, need{name: "plugins", lack: lack})
	}
	usable := err == nil && lack == nil
	for _, c := range asked {
		needs, set.Binaries = append(needs, examinePlugin(set, c)), append(set.Binaries, c.Plugin)
		usable = usable && c.err == nil
	}
	// What is wrong with the programs has been said above.
	if usable && set.HasMachine() {
		needs = append(needs, examineMachines(set)...)
	}
	return needs, nil
}

func examinePlugin(set *subjects.Set, c candidate) need {
	n := need{name: "plugin " + c.Flag, detail: c.Path}
	if c.err != nil {
		n.lack = fix.By(shellquote.Join("rdmacheck", "plugin", "check", c.Path), errors.New(describePlugin(c).Error))
	}
	if c.err != nil || !set.NeedsGuest() || !c.RunsOn(settings.VM) {
		return n
	}
	switch {
	case kbuild.IsRDMACoreTree(set.RDMACore):
		n.detail, n.lack = n.detail+", with rdma-core built from "+set.RDMACore, kbuild.CheckRDMACoreTools(set.Context)
	case image.IsNamedRDMACore(set.RDMACore):
		n.detail += ", with rdma-core " + set.RDMACore
	default:
		var core *image.RDMACore
		core, n.lack = image.FindRDMACore(set.Context, set.RDMACore, c.Manifest.GetProvider())
		if n.lack == nil && core.Version != "" {
			n.detail += ", with rdma-core " + core.Version
		}
	}
	return n
}

func examineGuest(ctx context.Context, kernel string, with kbuild.Instruments) []need {
	qemu, noQEMU := target.FindQEMU(ctx)
	accelerator := "KVM"
	if _, why := target.BestAccelerator(); why != nil {
		accelerator = "software emulation, since KVM is not usable: " + why.Error()
	}
	cache, noCache := image.CacheDir("")
	noCache = fix.By("export XDG_CACHE_HOME=DIR  # a folder that you may write to", noCache)
	needs := []need{{name: "QEMU", detail: qemu.Path + ", version " + qemu.Version, lack: noQEMU},
		{name: "accelerator", detail: accelerator}, {name: "cache", detail: cache, lack: noCache}}
	if lack := image.CanUnpack(); lack != nil {
		return append(needs, need{name: "tools", lack: lack})
	}
	return append(needs, examineKernel(ctx, kernel, with))
}

func examineKernel(ctx context.Context, name string, with kbuild.Instruments) need {
	n := need{name: "kernel " + name}
	switch kernel, err := image.LocateKernel(image.Want{Name: name, Instruments: with}); {
	case errors.Is(err, image.ErrNotFetched):
		n.detail, n.lack = image.CanFetch(ctx, name)
		n.detail = "the first run will " + n.detail
	case err != nil:
		n.lack = err
	case kernel.BuildDir != "":
		n.detail = "Linux " + kernel.Release + ", built in " + kernel.BuildDir
	default:
		n.detail = kernel.Image
	}
	return n
}

// examineMachines does all that a run does before its first spec.
func examineMachines(set *subjects.Set) (needs []need) {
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
		usable = lists.Keep(usable, func(plugin subjects.Plugin) bool {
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
		// That machine's installer may not be this one's.
		return "sudo modprobe ib_uverbs  # once libibverbs and its providers are installed"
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

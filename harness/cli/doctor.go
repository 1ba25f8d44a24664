package cli

import (
	"context"
	"errors"
	"os/exec"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/engine/run"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func doctorCommand() *cobra.Command {
	where := run.Where{DefaultTargets: []string{run.ModelTarget, run.VMTarget}}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that each target has what a run needs, and say how to mend each gap",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := where.Check(); err != nil {
				return err
			}
			needs, err := examine(command.Context(), where)
			if err != nil {
				return err
			}
			if err := show(needs, false); err != nil {
				return err
			}
			if slices.ContainsFunc(needs, func(n need) bool { return n.lack != nil && !n.optional }) {
				return exitStatus(report.ExitLabBroken)
			}
			return nil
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
	lines := []string{n.lack.Error()}
	if command := fix.Command(n.lack); command != "" {
		lines = append(lines, "mend: "+command)
	}
	return map[bool]string{false: "MISSING", true: "limited"}[n.optional] + "\t" + n.name + "\t" +
		strings.ReplaceAll(strings.Join(lines, "\n"), "\n", "\n\t\t")
}

func examine(ctx context.Context, where run.Where) (needs []need, err error) {
	paths, lack := choosePlugins(where.Plugins, installed(pluginPrefix))
	if errors.As(lack, new(run.UsageError)) {
		return nil, lack
	}
	if where.NeedsGuest() {
		needs = examineGuest(ctx, where.KernelName())
	}
	agent, noAgent := findAgent()
	if where.NeedsAgent() {
		needs = append(needs, need{name: "agent", detail: agent, lack: noAgent})
	}
	if lack != nil {
		needs = append(needs, need{name: "plugins", lack: lack})
	}
	for _, plugin := range describePlugins(ctx, paths) {
		n := need{name: "plugin " + plugin.Name, detail: plugin.Path}
		if plugin.Error != "" {
			n.lack = fix.By(shellquote.Join("rdmacheck", "plugin", "check", plugin.Path), errors.New(plugin.Error))
		} else if where.NeedsGuest() && slices.Contains(plugin.Targets, run.VMTarget) {
			var core *image.RDMACore
			if core, n.lack = image.FindRDMACore(ctx, where.RDMACore, plugin.Provider); n.lack == nil &&
				core.Version != "" {
				n.detail += ", with rdma-core " + core.Version
			}
			if n.lack == nil && plugin.compiles {
				n.lack = kbuild.CheckTools(ctx)
			}
		}
		needs = append(needs, n)
	}
	// What is wrong with the programs has been said above.
	if plugins, unfit := loadPlugins(ctx, where.Plugins, installed(pluginPrefix)); where.HasMachine() &&
		errors.Join(unfit, noAgent) == nil {
		needs = append(needs, examineMachines(ctx, where, agent, plugins)...)
	}
	return needs, nil
}

func examineGuest(ctx context.Context, kernel string) (needs []need) {
	add := func(name, detail string, lack error) {
		needs = append(needs, need{name: name, detail: detail, lack: lack})
	}

	qemu, lack := target.FindQEMU()
	add("QEMU", qemu, lack)
	if _, why := target.BestAccelerator(); why != nil {
		add("accelerator", "software emulation, since KVM is not usable: "+why.Error(), nil)
	} else {
		add("accelerator", "KVM", nil)
	}
	cache, lack := image.CacheDir("")
	add("cache", cache, fix.By("export XDG_CACHE_HOME=DIR  # a folder that you may write to", lack))
	needs = append(needs, examineKernel(ctx, kernel))
	if _, lack := exec.LookPath("xz"); lack != nil {
		add("xz", "", fix.ByInstalling(errors.New("it unpacks kernel modules"), "xz-utils"))
	}
	return needs
}

func examineKernel(ctx context.Context, name string) need {
	n := need{name: "kernel " + name}
	switch kernel, err := image.LocateKernel(name); {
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

package cli

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/rdmacheck/rdmacheck/harness/internal/image"
	"github.com/rdmacheck/rdmacheck/harness/internal/report"
	"github.com/rdmacheck/rdmacheck/harness/internal/run"
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
)

func doctorCommand() *cobra.Command {
	where := run.Where{DefaultTargets: []string{run.ModelTarget, run.VMTarget}}
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Check that this machine has what a run needs",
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
			if slices.ContainsFunc(needs, func(n need) bool { return n.lack != nil }) {
				fmt.Println("\nOn Debian, `make setup` installs the missing packages.")
				return exitStatus(report.ExitLabBroken)
			}
			return nil
		},
	}
	where.AddFlags(command.Flags())
	return command
}

// A need is met unless it has a lack.
type need struct {
	name, detail string
	lack         error
}

func (n need) cells() string {
	if n.lack != nil {
		return "MISSING\t" + n.name + "\t" + strings.ReplaceAll(n.lack.Error(), "\n", " ")
	}
	return "ok\t" + n.name + "\t" + n.detail
}

func examine(ctx context.Context, where run.Where) (needs []need, err error) {
	paths, lack := choosePlugins(where.Plugins, installed(pluginPrefix))
	if errors.As(lack, new(run.UsageError)) {
		return nil, lack
	}
	if where.NeedsGuest() {
		needs = examineGuest(ctx, where.KernelName())
	}
	if lack != nil {
		needs = append(needs, need{name: "plugins", lack: lack})
	}
	for _, plugin := range describePlugins(ctx, paths) {
		n := need{name: "plugin " + plugin.Name, detail: plugin.Path}
		if plugin.Error != "" {
			n.lack = errors.New(plugin.Error)
		} else if !where.NeedsGuest() || !slices.Contains(plugin.Targets, run.VMTarget) {
			n.detail += ", on the model"
		} else if core, lack := image.FindRDMACore(ctx, where.RDMACore, plugin.Provider); lack != nil {
			n.lack = lack
		} else {
			n.detail += ", with rdma-core " + core.Version
		}
		needs = append(needs, n)
	}
	return needs, nil
}

func examineGuest(ctx context.Context, kernel string) (needs []need) {
	add := func(name, detail string, lack error) { needs = append(needs, need{name, detail, lack}) }

	qemu, lack := target.FindQEMU()
	add("QEMU", qemu, lack)
	if _, why := target.BestAccelerator(); why != nil {
		add("accelerator", "software emulation, since KVM is not usable: "+why.Error(), nil)
	} else {
		add("accelerator", "KVM", nil)
	}
	cache, lack := image.CacheDir("")
	add("cache", cache, lack)
	needs = append(needs, examineKernel(ctx, kernel))
	if _, lack := exec.LookPath("xz"); lack != nil {
		add("xz", "", errors.New("it unpacks kernel modules (Debian: xz-utils)"))
	}
	agent, lack := findAgent()
	add("agent", agent, lack)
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

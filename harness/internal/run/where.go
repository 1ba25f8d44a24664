package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/harness/internal/image"
	"github.com/rdmacheck/rdmacheck/harness/internal/lab"
	"github.com/rdmacheck/rdmacheck/harness/internal/target"
)

// The targets that are no real machine.
const (
	ModelTarget = "model"
	VMTarget    = "vm"
)

// Where says on what a command runs.
type Where struct {
	// Plugins is empty for all that can run.
	Plugins []string
	// Targets is empty until it is given, or until Check has filled it from the config or DefaultTargets.
	Targets, DefaultTargets []string
	// Kernel is empty for the command's default, which is DefaultKernel or else the stock one.
	Kernel, DefaultKernel string
	// Modules and RDMACore are the user's own builds.
	Modules  []string
	RDMACore string

	configPath string
	config     config
	// machines has a real target and any peer, once they have been checked.
	machines []target.Address
}

// AddFlags declares the flags that set w.
func (w *Where) AddFlags(flags *pflag.FlagSet) {
	flags.Func("plugin", "plugins by `name`, or one by the path of its binary (default: all that can run)", func(text string) error {
		if strings.ContainsRune(text, filepath.Separator) {
			w.Plugins = append(w.Plugins, text)
		} else {
			w.Plugins = append(w.Plugins, strings.Split(text, ",")...)
		}
		return nil
	})
	flags.StringSliceVar(&w.Targets, "target", nil,
		"`where` the plugins run: model, vm, host or ssh://[USER@]HOST[:PORT] (default: "+strings.Join(w.DefaultTargets, ",")+")")
	flags.StringVar(&w.Kernel, "kernel", "",
		"the guest's `kernel`: "+strings.Join(image.KernelNames(), ", ")+", a source tree, or a folder with boot/ and lib/modules/ (default: "+w.KernelName()+")")
	flags.StringArrayVar(&w.Modules, "module", nil, "load the module in this `file` in place of the kernel's own")
	flags.StringVar(&w.RDMACore, "rdma-core", "", "use the build of rdma-core in this `folder`")
}

// AddMachineFlags declares those that are about real machines.
func (w *Where) AddMachineFlags(flags *pflag.FlagSet) {
	w.config.addFlags(flags)
	flags.StringVar(&w.configPath, "config", "", "read the settings of real machines from this YAML `file`; flags win over it")
}

// KernelName is the kernel that a guest boots.
func (w *Where) KernelName() string { return cmp.Or(w.Kernel, w.DefaultKernel, image.Stock) }

// Prepare makes a guest ready to boot, with what config says besides.
func (w *Where) Prepare(ctx context.Context, config target.Config) (*target.VM, error) {
	config.Kernel, config.Modules, config.RDMACore = w.KernelName(), w.Modules, w.RDMACore
	vm, err := target.Prepare(ctx, config)
	if errors.As(err, new(target.MismatchError)) {
		err = UsageError{err}
	}
	return vm, err
}

// guestFlags gives the flags that choose the same guest again.
func (w *Where) guestFlags() []string {
	words := []string{"--kernel", w.KernelName()}
	for _, path := range w.Modules {
		words = append(words, "--module", path)
	}
	if w.RDMACore != "" {
		words = append(words, "--rdma-core", w.RDMACore)
	}
	return words
}

// NeedsGuest reports whether any target is a guest.
func (w *Where) NeedsGuest() bool { return slices.Contains(w.Targets, VMTarget) }

// HasMachine reports whether a target is a real machine.
func (w *Where) HasMachine() bool { return len(w.machines) > 0 }

// NeedsAgent reports whether any target has a real kernel.
func (w *Where) NeedsAgent() bool { return w.NeedsGuest() || w.HasMachine() }

// Peer is empty if both ends of each connection are on the target.
func (w *Where) Peer() string { return w.config.Peer.Machine }

// Dedicated reports whether a run may touch the whole of a real machine.
func (w *Where) Dedicated() bool { return w.config.dedicated() }

// Endpoints gives the real target, and then any peer, for these programs of this machine.
func (w *Where) Endpoints(agent, plugin string) (endpoints []lab.Endpoint) {
	for i, address := range w.machines {
		endpoints = append(endpoints, lab.Endpoint{
			Access: target.Access{Address: address, SSHConfig: w.config.SSHConfig, Agent: agent, Plugin: plugin},
			Wish:   []endpointConfig{w.config.Target, w.config.Peer}[i].wish(),
		})
	}
	return endpoints
}

func isMachine(target string) bool { return target != ModelTarget && target != VMTarget }

// checkTargets adds what the config says to the flags, and parses the addresses.
func (w *Where) checkTargets() error {
	flags := w.config
	if err := flags.check(); err != nil {
		return err
	}
	if w.configPath != "" {
		file, err := loadConfig(w.configPath)
		if err != nil {
			return err
		}
		if !file.isAbout(append(slices.Clone(w.Targets), flags.Peer.Machine)...) {
			file.Dedicated = nil // Others may be using a machine that only a flag names.
		}
		w.config = flags.over(file)
	}
	if w.Targets == nil && w.config.Target.Machine != "" {
		w.Targets = []string{w.config.Target.Machine}
	} else if w.Targets == nil {
		w.Targets = w.DefaultTargets
	}
	w.Targets = slices.Compact(slices.Sorted(slices.Values(w.Targets)))
	choices := []string{ModelTarget, VMTarget, target.Host, "ssh://[USER@]HOST[:PORT]"}
	addresses := slices.DeleteFunc(slices.Clone(w.Targets), func(name string) bool { return !isMachine(name) })
	for _, address := range addresses {
		if address != target.Host && !strings.Contains(address, "://") {
			return Unknown("target", address, choices)
		}
	}
	switch onModel := slices.Equal(w.Targets, []string{ModelTarget}); {
	case len(w.Targets) == 0:
		return Unknown("target", "", choices)
	case len(addresses) > 1:
		return errors.New("a run takes one real machine as a target, and a second one as --peer")
	case len(addresses) == 0 && onModel && slices.Equal(flags.words(), []string{"--peer", ModelTarget}):
		w.config = flags
		return nil
	case len(addresses) == 0 && len(flags.words()) > 0:
		return fmt.Errorf("%s goes with --target host or ssh://", flags.words()[0])
	case len(addresses) == 0 && (w.config.Target.Machine == "" || !isMachine(w.config.Target.Machine)) && len(w.config.words()) > 0:
		return fmt.Errorf("config %s is about real machines; give its target such a machine, or give --target host or ssh://", w.configPath)
	case len(addresses) == 0:
		w.config = config{}
		return nil
	case w.Peer() == "" && len(w.config.Peer.words("")) > 0:
		return errors.New("there are settings for a peer, and no --peer")
	case w.Peer() != "" && len(w.Targets) > 1:
		return errors.New("--peer goes with one target")
	case w.Peer() != "":
		addresses = append(addresses, w.Peer())
	}
	w.machines = nil
	for _, text := range addresses {
		address, err := target.ParseAddress(text)
		if err != nil {
			return err
		}
		w.machines = append(w.machines, address)
	}
	if w.config.SSHConfig != "" {
		if err := target.CheckSSHConfig(w.config.SSHConfig); err != nil {
			return fmt.Errorf("--ssh-config: %w", err)
		}
	}
	return nil
}

// Check refuses a target or kernel that does not exist, or would not be used.
func (w *Where) Check() error {
	if err := w.checkTargets(); err != nil {
		return UsageError{err}
	}
	if err := image.CheckKernelName(w.KernelName()); err != nil {
		return UsageError{err}
	}
	switch {
	case w.NeedsGuest():
	case w.HasMachine() && (w.Kernel != "" || len(w.Modules) > 0 || w.RDMACore != ""):
		return Usagef("--kernel, --module and --rdma-core go with --target vm: a real machine runs what it has, and its LD_LIBRARY_PATH counts")
	case w.Kernel != "":
		return Usagef("--kernel goes with --target vm: the model has no kernel")
	case len(w.Modules) > 0, w.RDMACore != "":
		return Usagef("--module and --rdma-core go with --target vm: the model runs no real code")
	}
	if _, err := image.ReadModules(context.Background(), w.Modules); err != nil {
		return Usagef("--module: %w", err)
	}
	if w.RDMACore != "" {
		if err := image.CheckRDMACore(w.RDMACore); err != nil {
			return Usagef("--rdma-core: %w", err)
		}
	}
	return nil
}

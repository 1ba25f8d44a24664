package run

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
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
	flags.Func("plugin", "plugins by `name`, or one by the path of its binary (default: all that can run)",
		func(text string) error {
			if strings.ContainsRune(text, filepath.Separator) {
				w.Plugins = append(w.Plugins, text)
			} else {
				w.Plugins = append(w.Plugins, strings.Split(text, ",")...)
			}
			return nil
		})
	flags.StringSliceVar(&w.Targets, "target", nil,
		"`where` the plugins run: model, vm, host or ssh://[USER@]HOST[:PORT] (default: "+
			strings.Join(w.DefaultTargets, ",")+")")
	flags.StringVar(&w.Kernel, "kernel", "",
		"the guest's `kernel`: "+strings.Join(image.KernelNames(), ", ")+
			", a source tree, or a folder with boot/ and lib/modules/ (default: "+w.KernelName()+")")
	flags.StringArrayVar(&w.Modules, "module", nil, "load the module in this `file` in place of the kernel's own")
	flags.StringVar(&w.RDMACore, "rdma-core", "", "use the build of rdma-core in this `folder`")
}

// AddMachineFlags declares those that are about real machines.
func (w *Where) AddMachineFlags(flags *pflag.FlagSet) {
	w.config.addFlags(flags)
	flags.StringVar(&w.configPath, "config", "",
		"read the settings of real machines from this YAML `file`; flags win over it")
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
		return Usagef("--kernel, --module and --rdma-core go with --target vm: a real machine runs what it has, and " +
			"its LD_LIBRARY_PATH counts")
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

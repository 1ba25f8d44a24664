package settings

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/lab/target"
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

// TargetUsage is the help of --target, up to its default.
const TargetUsage = "`where` the plugins run: model, vm, host or " + sshForm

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
	flags.StringSliceVar(&w.Targets, "target", nil, TargetUsage+" (default: "+strings.Join(w.DefaultTargets, ",")+")")
	flags.StringVar(&w.Kernel, "kernel", "", "the guest's `kernel`: "+strings.Join(image.KernelNames(), ", ")+
		", a source tree, or a folder with boot/ and lib/modules/ (default: "+w.KernelName()+")")
	flags.StringArrayVar(&w.Modules, "module", nil, "load the module in this `file` in place of the kernel's own")
	flags.StringVar(&w.RDMACore, "rdma-core", "", "use the build of rdma-core in this `folder`")
}

// KernelName is the kernel that a guest boots.
func (w *Where) KernelName() string { return cmp.Or(w.Kernel, w.DefaultKernel, image.Stock) }

// GuestWords gives the flags that choose the same guest again.
func (w *Where) GuestWords() []string {
	return slices.Concat(Flag("--kernel", w.KernelName()), Flag("--module", w.Modules...),
		Flag("--rdma-core", w.RDMACore))
}

// Check refuses a target or kernel that does not exist, or would not be used.
func (w *Where) Check() error {
	if err := cmp.Or(w.checkTargets(), image.CheckKernelName(w.KernelName())); err != nil {
		return usage.Wrap("", err)
	}
	switch ownBuilds := len(w.Modules) > 0 || w.RDMACore != ""; {
	case w.NeedsGuest():
	case w.HasMachine() && (w.Kernel != "" || ownBuilds):
		return usage.Errorf("--kernel, --module and --rdma-core go with --target vm: " +
			"a real machine runs what it has, and its LD_LIBRARY_PATH counts")
	case w.Kernel != "":
		return usage.Errorf("--kernel goes with --target vm: the model has no kernel")
	case ownBuilds:
		return usage.Errorf("--module and --rdma-core go with --target vm: the model runs no real code")
	}
	if _, err := image.ReadModules(context.Background(), w.Modules); err != nil || w.RDMACore == "" {
		return usage.Wrap("--module: ", err)
	}
	return usage.Wrap("--rdma-core: ", image.CheckRDMACore(w.RDMACore))
}

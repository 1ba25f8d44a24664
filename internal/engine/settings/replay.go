package settings

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// Like fills in, from where a finding was made, what the flags leave open. With --kernel, no module or library is the
// file's.
func (s *Settings) Like(stack *replayfile.Stack) error {
	if len(s.Plugins) == 0 {
		if strings.ContainsRune(stack.GetPlugin(), filepath.Separator) {
			return fmt.Errorf("the file's plugin %q is no name; give --plugin", stack.GetPlugin())
		}
		s.Plugins = []string{stack.GetPlugin()}
	}
	s.DefaultTargets = []string{Model}
	if !IsMachine(stack.GetTarget()) {
		s.DefaultTargets = []string{stack.GetTarget()}
	} else if len(s.Targets) == 0 && s.configPath == "" {
		return errors.New("the finding was made on a real machine; give --target, since a file may not choose one")
	}
	switch err := cmp.Or(s.checkTargets(), s.RefusePeer("a replay")); {
	case err != nil:
		return err
	case len(s.Plugins) > 1 || len(s.Targets) > 1:
		return errors.New("a replay runs on one plugin and one target")
	case s.HasMachine():
	case !s.NeedsGuest() && s.Defect == "none":
		s.Defect = ""
	case !s.NeedsGuest():
		s.Defect = cmp.Or(s.Defect, stack.GetDefect())
	case s.Kernel != "" || stack.GetKernel() == "":
	case !slices.Contains(image.KernelNames(), stack.GetKernel()):
		return fmt.Errorf("the finding was made on the kernel in %q; "+
			"give --kernel, since a file may not choose what is built on this machine", stack.GetKernel())
	case len(s.Modules) == 0 && s.RDMACore == "":
		s.Kernel, s.Modules, s.RDMACore = stack.GetKernel(), stack.GetModules(), stack.GetRdmaCoreDir()
	default:
		s.Kernel = stack.GetKernel()
	}
	return nil
}

// ReplayStack is where a finding was made, for [Settings.Like] to go there again.
func (s *Settings) ReplayStack(tested report.Stack) *replayfile.Stack {
	stack := &replayfile.Stack{Plugin: tested.Plugin, Target: tested.Kind(), KernelRelease: tested.Kernel,
		RdmaCore: tested.RDMACore, Defect: s.Defect, Monitors: tested.Monitors}
	if tested.Target == VM {
		stack.Kernel = s.KernelName()
		stack.Modules, stack.RdmaCoreDir = lists.Map(s.Modules, absolute), absolute(s.RDMACore)
	}
	return stack
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

// ReplayWords gives the flags for what [Settings.Like] never takes from a file, since it would run on the host.
func (s *Settings) ReplayWords(target string) []string {
	switch {
	case IsMachine(target):
		return append(Flag("--target", target), s.MachineWords()...)
	case target == VM && !slices.Contains(image.KernelNames(), s.KernelName()):
		return s.GuestWords()
	}
	return nil
}

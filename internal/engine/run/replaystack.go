package run

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/lab/image"
	"github.com/rdmacheck/rdmacheck/internal/report/replayfile"
)

// replayStack is where a finding was made, for [Settings.Like] to go there again.
func (p *Plan) replayStack(s *subject) *replayfile.Stack {
	stack := &replayfile.Stack{Plugin: s.stack.Plugin, Target: s.target, KernelRelease: s.stack.Kernel,
		RdmaCore: s.stack.RDMACore, Defect: p.Defect, Monitors: s.stack.Monitors}
	if s.target == VMTarget {
		stack.Kernel, stack.Modules, stack.RdmaCoreDir = p.KernelName(), names(p.Modules, absolute),
			absolute(p.RDMACore)
	}
	return stack
}

func absolute(path string) string {
	if full, err := filepath.Abs(path); err == nil && path != "" {
		return full
	}
	return path
}

// flagsForReplay names what would run on the host, which a replay never takes from its file, and the run, whose
// files a later command may have moved.
func (p *Plan) flagsForReplay(s *subject) (words []string) {
	if s.Flag != s.stack.Plugin {
		words = []string{"--plugin", s.Flag}
	}
	if isMachine(s.target) {
		words = slices.Concat(words, []string{"--target", s.stack.Target}, p.config.words())
	}
	if s.target == VMTarget && !slices.Contains(image.KernelNames(), p.KernelName()) {
		words = append(words, p.guestFlags()...)
	}
	if p.Folder != nil {
		words = append(words, "--of", p.Folder.Name)
	}
	return words
}

// Like fills in, from where a finding was made, what the flags leave open. With --kernel, no module or library is the
// file's.
func (s *Settings) Like(stack *replayfile.Stack) error {
	if len(s.Plugins) == 0 {
		if strings.ContainsRune(stack.GetPlugin(), filepath.Separator) {
			return Usagef("the file's plugin %q is no name; give --plugin", stack.GetPlugin())
		}
		s.Plugins = []string{stack.GetPlugin()}
	}
	if len(s.Targets) == 0 && s.configPath == "" && isMachine(stack.GetTarget()) {
		return Usagef("the finding was made on a real machine; give --target, since a file may not choose one")
	}
	if s.DefaultTargets = []string{ModelTarget}; !isMachine(stack.GetTarget()) {
		s.DefaultTargets = []string{stack.GetTarget()}
	}
	if err := s.checkTargets(); err != nil {
		return UsageError{err}
	}
	switch {
	case s.Peer() != "":
		return s.refusePeer("a replay")
	case len(s.Plugins) > 1 || len(s.Targets) > 1:
		return Usagef("a replay runs on one plugin and one target")
	case s.HasMachine():
	case !s.NeedsGuest() && s.Defect == "none":
		s.Defect = ""
	case !s.NeedsGuest():
		s.Defect = cmp.Or(s.Defect, stack.GetDefect())
	case s.Kernel != "" || stack.GetKernel() == "":
	case !slices.Contains(image.KernelNames(), stack.GetKernel()):
		return Usagef("the finding was made on the kernel in %q; give --kernel, since a file may not choose what is "+
			"built on this machine", stack.GetKernel())
	default:
		if s.Kernel = stack.GetKernel(); len(s.Modules) == 0 && s.RDMACore == "" {
			s.Modules, s.RDMACore = stack.GetModules(), stack.GetRdmaCoreDir()
		}
	}
	return nil
}

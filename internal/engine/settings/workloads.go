package settings

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
)

// AddWorkloadFlags is for the commands that can take programs in place of their own work.
func (s *Settings) AddWorkloadFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&s.workloads, "workload", nil,
		"take the cases of these `workloads`, each a file or one of "+strings.Join(workload.Shipped(), ", "))
	flags.StringSliceVar(&s.Programs.Names, "case", nil, "take only these `cases` of the workloads, or groups of them")
	s.AddTimeoutFlag(flags, "the longest `time` for one run of a program, or 0 for any (default: its workload's, or "+
		workload.DefaultTimeout.String()+")")
}

// AddTimeoutFlag declares --timeout.
func (s *Settings) AddTimeoutFlag(flags *pflag.FlagSet, help string) {
	flags.Func("timeout", help, func(text string) error {
		timeout, err := time.ParseDuration(text)
		if err != nil || timeout < 0 {
			return errors.New("it takes a time such as 30s, or 0 for none")
		}
		s.Programs.Timeout = &timeout
		return nil
	})
}

// loadWorkloads comes before the targets are checked, since only a guest runs programs.
func (s *Settings) loadWorkloads() error {
	p := &s.Programs
	switch {
	case len(s.workloads) > 0 && len(p.Workloads) > 0:
		return usage.Errorf("give --workload or a command, and not both")
	case len(s.workloads) == 0 && len(p.Names) > 0:
		return usage.Errorf("--case goes with --workload")
	case len(s.workloads)+len(p.Workloads) == 0 && p.Timeout != nil:
		return usage.Errorf("--timeout is for a program, and so goes with --workload")
	}
	for _, flag := range s.workloads {
		w, err := workload.Load(flag)
		if err != nil {
			return usage.Wrap("", err)
		}
		if slices.Contains(lists.Map(p.Workloads, (*workload.Workload).String), w.String()) {
			return usage.Errorf("two workloads are called %s, and the report could not tell them apart", w)
		}
		p.Workloads = append(p.Workloads, w)
	}
	for _, w := range p.Workloads {
		if err := w.CheckNeeds(); err != nil {
			return usage.Wrap("", err)
		}
		s.DefaultTargets = []string{VM}
	}
	return nil
}

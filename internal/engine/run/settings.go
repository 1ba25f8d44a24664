// Package run turns suites, faults and settings into a Ginkgo tree, runs it on a
// lab, and gathers the report. The command line and plain ginkgo both come here.
package run

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Settings are the flags of a run.
type Settings struct {
	Where
	Suites, Rules     []string
	Spec, LabelFilter string
	Faults            []string
	Require           []string
	Known             []string
	Strict            bool
	Defect            string
	// Repeat is 0 unless it is given.
	Repeat int
	// Seed is nil until one is given or drawn.
	Seed *uint64
	// Shard is nil for the whole run.
	Shard *report.Shard
	// Out is empty for no report files.
	Out string
}

// AddFlags declares the flags that set s. The value of s.Out is that flag's default.
func (s *Settings) AddFlags(flags *pflag.FlagSet) {
	s.AddSharedFlags(flags)
	flags.StringSliceVar(&s.Suites, "suite", nil, "run only these `suites`")
	flags.StringSliceVar(&s.Rules, "rule", nil, "run only these `rules`, such as SRQ-7")
	flags.StringVar(&s.Spec, "spec", "", "run only specs whose name contains this `text`")
	flags.StringVar(&s.LabelFilter, "label-filter", "", "run only specs that match this Ginkgo label `query`")
	flags.StringArrayVar(&s.Faults, "fault", nil,
		"one pass, as `NAME[:k=v,...]`; a+b combines (default: none, then each fault)")
	flags.StringSliceVar(&s.Require, "require", nil, "fail the specs that need this `feature` if the device lacks it")
}

// AddSharedFlags declares those that are not about specs.
func (s *Settings) AddSharedFlags(flags *pflag.FlagSet) {
	s.DefaultTargets = []string{ModelTarget}
	s.Where.AddFlags(flags)
	s.AddMachineFlags(flags)
	flags.StringVar(&s.Defect, "defect", "", "plant the defect of this `name` in the model")
	flags.Func("repeat", "run everything so many `times`, and give each failure's hit rate", func(text string) (err error) {
		if s.Repeat, err = strconv.Atoi(text); err != nil || s.Repeat < 1 || s.Repeat > maxRepeat {
			return fmt.Errorf("it takes a whole number from 1 to %d", maxRepeat)
		}
		return nil
	})
	flags.StringArrayVar(&s.Known, "known", nil, "add a known list from this `file`")
	flags.BoolVar(&s.Strict, "strict", false, "fail known deviations and findings too")
	flags.Func("seed", "the `number` from which all randomness follows (default: a new one)", func(text string) error {
		seed, err := strconv.ParseUint(text, 10, 53)
		if err != nil {
			// Readers of JSON keep 53 bits.
			return errors.New("a seed is a whole number from 0 to 2^53-1")
		}
		s.Seed = &seed
		return nil
	})
	flags.Func("shard", "do only the part `I/N` of the work, for report merge to join; needs --seed", func(text string) (err error) {
		s.Shard, err = report.ParseShard(text)
		return err
	})
	flags.StringVar(&s.Out, "out", s.Out, "the `folder` for the reports, their page and the evidence of failures")
}

// DefaultSeed sets the seed if none was given. A part gets none, since the other parts could not know it.
func (s *Settings) DefaultSeed(seed uint64) {
	if s.Seed == nil && s.Shard == nil {
		s.Seed = &seed
	}
}

const maxRepeat = 10_000

func (s *Settings) rounds() int { return max(s.Repeat, 1) }

// roundNumber is what the results of a round carry: nothing, unless there is a --repeat.
func (s *Settings) roundNumber(index int) int { return min(index+1, s.Repeat) }

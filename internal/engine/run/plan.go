package run

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/judge/known"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
)

// A Plan is settings that have been checked against the suites and faults.
type Plan struct {
	Settings
	// Command is how the user started us, for the command that reruns a failure.
	Command []string
	// Version, CommandName, and the values of that command's flags that are not in Settings, must agree between the
	// parts of a run.
	Version, CommandName string
	OwnFlags             map[string]string
	// Folder is Out in the process that writes it, and otherwise nil.
	Folder *outdir.Folder

	suites    []harness.Suite
	passes    []pass
	userKnown known.List
}

// NewPlan returns a [UsageError] for any mistake that it can find without a lab.
func NewPlan(settings Settings, suites []harness.Suite, faults []harness.Fault) (plan *Plan, err error) {
	plan = &Plan{Settings: settings, suites: suites}
	plan.Rules = names(settings.Rules, strings.ToUpper)
	if plan.passes, err = parsePasses(settings.Faults, faults); err != nil {
		return nil, err
	}
	err = errors.Join(
		plan.Check(),
		allAmong("suite", plan.Suites, names(suites, func(s harness.Suite) string { return s.Name })),
		allAmong("rule", plan.Rules, plan.ruleIDs()),
	)
	if err != nil {
		return nil, err
	}
	if plan.Shard != nil && plan.Seed == nil {
		return nil, Usagef("--shard needs --seed, with the same number for every part")
	}
	if plan.Defect != "" && plan.NeedsAgent() {
		return nil, Usagef("--defect goes with --target model alone: a real driver has only its own")
	}
	if _, err := types.ParseLabelFilter(settings.LabelFilter); err != nil {
		syntax, _ := errors.AsType[types.GinkgoError](err)
		return nil, Usagef("--label-filter %q: %s", settings.LabelFilter,
			regexp.MustCompile(`\{\{.*?\}\}|(?s)^.*\n`).ReplaceAllString(syntax.Message, ""))
	}
	for _, path := range settings.Known {
		list, err := known.Load(path)
		if err != nil {
			return nil, UsageError{err}
		}
		plan.userKnown = plan.userKnown.Join(list)
	}
	return plan, nil
}

// selectedSuites keeps a run that repeats a few rules from declaring all others as often.
func (p *Plan) selectedSuites() []harness.Suite {
	suites := slices.Clone(p.suites)
	for i := range suites {
		suites[i].Rules = slices.DeleteFunc(slices.Clone(suites[i].Rules), func(rule harness.Rule) bool {
			return p.Repeat > 0 && (len(p.Rules) > 0 && !slices.Contains(p.Rules, rule.ID) ||
				len(p.Suites) > 0 && !slices.Contains(p.Suites, suites[i].Name))
		})
	}
	return suites
}

func (p *Plan) ruleIDs() []string { return ruleIDsOf(p.suites) }

func ruleIDsOf(suites []harness.Suite) (ids []string) {
	for _, suite := range suites {
		ids = append(ids, names(suite.Rules, func(r harness.Rule) string { return r.ID })...)
	}
	return ids
}

// narrow adds the plan's filters to Ginkgo's own.
func (p *Plan) narrow(config types.SuiteConfig) types.SuiteConfig {
	var terms []string
	for _, query := range []string{config.LabelFilter, p.LabelFilter} {
		if strings.TrimSpace(query) != "" {
			terms = append(terms, "("+query+")")
		}
	}
	if len(p.Suites) > 0 {
		terms = append(terms, suiteLabel+": containsAny {"+strings.Join(p.Suites, ",")+"}")
	}
	if len(p.Rules) > 0 {
		terms = append(terms, ruleLabel+": containsAny {"+strings.Join(p.Rules, ",")+"}")
	}
	config.LabelFilter = strings.Join(terms, " && ")
	if p.Spec != "" {
		config.FocusStrings = []string{regexp.QuoteMeta(p.Spec)}
	}
	return config
}

// rerun is the command that runs what the flags select again, as it ran here.
func (p *Plan) rerun(s *subject, selection ...string) string {
	words := slices.Concat(p.Command, []string{"--plugin", s.Flag, "--target", s.stack.Target}, selection,
		[]string{"--seed", fmt.Sprint(*p.Seed)})
	if s.target == VMTarget {
		words = append(words, p.guestFlags()...)
	}
	if isMachine(s.target) || p.Peer() != "" {
		words = append(words, p.config.words()...)
	}
	if p.Defect != "" {
		words = append(words, "--defect", p.Defect)
	}
	if p.Strict {
		words = append(words, "--strict")
	}
	for _, path := range p.Known {
		words = append(words, "--known", path)
	}
	for _, feature := range p.Require {
		words = append(words, "--require", feature)
	}
	return shellquote.Join(words...)
}

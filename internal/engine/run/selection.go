package run

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"
	"github.com/spf13/pflag"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/base/usage"
	"github.com/rdmacheck/rdmacheck/internal/engine/job"
	"github.com/rdmacheck/rdmacheck/internal/engine/workload"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// Options are what a program can run, and the flags that select from it.
type Options struct {
	Suites []harness.Suite
	Faults []harness.Fault
	// Console is set for a user's command.
	Console *Console

	suites, rules, faults, apis, require []string
	spec, labelFilter                    string
}

// AddFlags declares the flags that only run has.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&o.suites, "suite", nil, "run only these `suites`")
	flags.StringSliceVar(&o.rules, "rule", nil, "run only these `rules`, such as SRQ-7")
	flags.StringVar(&o.spec, "spec", "", "run only specs whose name contains this `text`")
	flags.StringVar(&o.labelFilter, "label-filter", "", "run only specs that match this Ginkgo label `query`")
	flags.StringSliceVar(&o.apis, "api", nil,
		"post and poll only through this `API`: classic, or extended for ibv_wr_* and ibv_start_poll (default: each)")
	o.AddFaultFlag(flags, "none, memory-pressure and qp-churn")
	flags.StringSliceVar(&o.require, "require", nil, "fail the specs that need this `feature` if the device lacks it")
}

// AddFaultFlag declares --fault.
func (o *Options) AddFaultFlag(flags *pflag.FlagSet, byDefault string) {
	flags.StringArrayVar(&o.faults, "fault", nil,
		"one pass, as `NAME[:k=v,...]`; a+b combines (default: "+byDefault+")")
}

func rulesOf(suites []harness.Suite) (rules []report.Rule) {
	for _, suite := range suites {
		for _, rule := range suite.Rules {
			rules = append(rules, report.Rule{ID: rule.ID, Statement: rule.Statement, Source: rule.Source})
		}
	}
	return rules
}

// SuiteNames are the choices of --suite.
func (o Options) SuiteNames() []string {
	return lists.Map(o.Suites, func(s harness.Suite) string { return s.Name })
}

// RuleIDs are the choices of --rule.
func (o Options) RuleIDs() []string {
	return lists.Map(rulesOf(o.Suites), func(r report.Rule) string { return r.ID })
}

// check finds the mistakes that show without a tree.
func (r *runner) check() (err error) {
	r.Rules, r.rules = rulesOf(r.Suites), lists.Map(r.rules, strings.ToUpper)
	if _, err := types.ParseLabelFilter(r.labelFilter); err != nil {
		syntax, _ := errors.AsType[types.GinkgoError](err)
		return usage.Errorf("--label-filter %q: %s", r.labelFilter,
			regexp.MustCompile(`\{\{.*?\}\}|(?s)^.*\n`).ReplaceAllString(syntax.Message, ""))
	}
	if r.hasPrograms() && len(r.suites)+len(r.rules)+len(r.require) > 0 {
		return usage.Errorf("a workload takes the place of the specs, so it goes with --case, " +
			"and not with --suite, --rule or --require")
	} else if r.hasPrograms() {
		r.Rules, r.Faults = append(r.Rules, workload.Rule), slices.Concat(r.Faults, ProgramFaults())
	}
	if r.InKernel() && slices.Contains(r.apis, report.ExtendedAPI) {
		return usage.Errorf("--api extended is libibverbs's, and does not go with --stack kernel")
	} else if r.InKernel() {
		r.apis = []string{report.ClassicAPI}
	}
	r.passes, err = r.parsePasses()
	for _, p := range r.passes {
		if len(p.disrupters) > 0 && r.HasMachine() && !r.Dedicated() {
			return usage.Errorf("--fault %s would disturb the machine's other users; give --dedicated if it has none",
				p.disrupters[0])
		}
	}
	return errors.Join(err, r.askForInjector(), usage.Among("suite", r.SuiteNames(), r.suites...),
		usage.Among("API", report.APIs, r.apis...), usage.Among("rule", r.RuleIDs(), r.rules...))
}

// declaredSuites spares a run of a few rules the time and memory of declaring all others. Only the whole tree tells
// which features --require may name.
func (r *runner) declaredSuites() []harness.Suite {
	admits := func(chosen []string, name string) bool { return len(chosen) == 0 || slices.Contains(chosen, name) }
	return lists.Map(r.Suites, func(suite harness.Suite) harness.Suite {
		suite.Rules = lists.Keep(suite.Rules, func(rule harness.Rule) bool {
			return len(r.require) > 0 && r.Repeat == 0 || admits(r.rules, rule.ID) && admits(r.suites, suite.Name)
		})
		return suite
	})
}

// narrow adds the flags' filters to Ginkgo's own.
func (o Options) narrow(config types.SuiteConfig) types.SuiteConfig {
	terms := []string{"!(api:classic && only:extended) && !(api:extended && only:classic)"}
	for _, query := range []string{config.LabelFilter, o.labelFilter} {
		if strings.TrimSpace(query) != "" {
			terms = append(terms, "("+query+")")
		}
	}
	for key, values := range map[string][]string{suiteLabel: o.suites, ruleLabel: o.rules, apiLabel: o.apis} {
		if len(values) > 0 {
			terms = append(terms, key+": containsAny {"+strings.Join(values, ",")+"}")
		}
	}
	config.LabelFilter = strings.Join(terms, " && ")
	if o.spec != "" {
		config.FocusStrings = []string{regexp.QuoteMeta(o.spec)}
	}
	return config
}

// preview checks the tree and the flags against each other, and deals out the specs that the filters select.
func (r *runner) preview(config types.SuiteConfig) error {
	var features []string
	var selected types.SpecReports
	for _, node := range ginkgo.PreviewSpecs(description, config).SpecReports.WithLeafNodeType(types.NodeTypeIt) {
		spec := specOf(node)
		if !slices.Contains([]string{report.ByDriver, report.ByDevice, report.ByReference}, spec.DecidedBy) {
			return fmt.Errorf("%s: a spec must carry one of harness.ByDriver, harness.ByDevice and harness.ByReference",
				node.LeafNodeLocation)
		}
		features = lists.Union(features, spec.Needs...)
		if node.State == types.SpecStatePassed {
			selected = append(selected, node)
		}
	}
	if err := usage.Among("feature", slices.Sorted(slices.Values(features)), r.require...); err != nil {
		return err
	}
	if len(selected) == 0 {
		return errors.New("no spec matches the filters")
	}
	if r.Shard != nil {
		r.split(selected)
	}
	r.total = len(lists.Keep(selected, func(node types.SpecReport) bool { return !r.elsewhere[node.FullText()] }))
	return nil
}

// split deals out each subject's specs in the order of its report. That spreads slow
// neighbours over the parts, and lets a merge restore the order.
func (r *runner) split(selected types.SpecReports) {
	type piece struct {
		text  string
		place report.Result
	}
	r.elsewhere = map[string]bool{}
	order := r.resultOrder()
	for _, s := range r.subjects {
		pieces := lists.Map(lists.Keep(selected, s.has), func(node types.SpecReport) piece {
			// Rounds have no label, but their containers are declared in turn.
			spec, round := specOf(node), node.ContainerHierarchyLocations[1].LineNumber
			return piece{node.FullText(),
				report.Result{Fault: labelled(node, faultLabel)[0], Rule: spec.Rule, Name: spec.Name, Round: round,
					API: strings.TrimPrefix(labelled(node, apiLabel)[0], report.ClassicAPI)}}
		})
		slices.SortFunc(pieces, func(a, b piece) int { return order(a.place, b.place) })
		for i, piece := range pieces {
			r.elsewhere[piece.text] = !r.Shard.Has(i)
		}
	}
	r.Selection = map[string]string{
		"--fault":   strings.Join(lists.Map(r.passes, func(p pass) string { return p.text }), " "),
		"--require": strings.Join(slices.Sorted(slices.Values(r.require)), ","),
		// Ginkgo has filters of its own, so it is the outcome of all that counts.
		"specs": job.Digest(slices.Collect(maps.Keys(r.elsewhere))),
	}
}

func (r *runner) resultOrder() func(a, b report.Result) int {
	passes, rules := lists.Map(r.passes, pass.name), r.RuleIDs()
	return func(a, b report.Result) int {
		return cmp.Or(slices.Index(passes, a.Fault)-slices.Index(passes, b.Fault),
			slices.Index(rules, a.Rule)-slices.Index(rules, b.Rule), strings.Compare(a.Name, b.Name),
			strings.Compare(a.API, b.API), a.Round-b.Round)
	}
}

// NoFault names the clean pass.
const NoFault = "none"

// A pass is one run through the specs, under any number of faults at once.
type pass struct {
	// text is as --fault gave it, with options.
	text   string
	names  []string
	starts []func(*harness.Lab) harness.Disturbance
	// disrupters are those of the names that are a [harness.Disrupter]'s.
	disrupters []string
}

// name leaves out the options.
func (p pass) name() string { return cmp.Or(strings.Join(p.names, "+"), NoFault) }

// FaultNames are the choices of --fault.
func (o Options) FaultNames() []string {
	return append([]string{NoFault}, lists.Map(o.Faults, harness.Fault.Name)...)
}

func (o Options) parsePasses() (passes []pass, err error) {
	choices, texts := o.FaultNames(), o.faults
	if len(texts) == 0 {
		// Most kernels cannot be stalled, and a disruption takes seconds for each spec.
		texts = Options{Faults: lists.Keep(o.Faults, func(f harness.Fault) bool {
			_, disrupts := f.(harness.Disrupter)
			return f != stall{} && !disrupts
		})}.FaultNames()
	}
	for _, text := range texts {
		p := pass{text: text}
		for part := range strings.SplitSeq(text, "+") {
			name, options, _ := strings.Cut(part, ":")
			switch i := slices.Index(choices, name); {
			case i < 0 && slices.Contains(lists.Map(ProgramFaults(), harness.Fault.Name), name):
				return nil, usage.Errorf("--fault %s is for a program: give --workload, or use exec", name)
			case i < 0:
				return nil, usage.Unknown("fault", name, choices)
			case i == 0 && text != NoFault:
				return nil, usage.Errorf("--fault %s: %s takes no options, and combines with nothing", text, NoFault)
			case slices.Contains(p.names, name):
				return nil, usage.Errorf("--fault %s names %s twice", text, name)
			case i > 0:
				if err := p.add(o.Faults[i-1], options); err != nil {
					return nil, err
				}
			}
		}
		if slices.Contains(lists.Map(passes, pass.name), p.name()) {
			return nil, usage.Errorf("--fault %s is given twice, and the report could not tell the passes apart",
				p.name())
		}
		passes = append(passes, p)
	}
	return passes, nil
}

func (p *pass) add(fault harness.Fault, text string) error {
	options := flag.NewFlagSet(fault.Name(), flag.ContinueOnError)
	p.names, p.starts = append(p.names, fault.Name()), append(p.starts, fault.Configure(options))
	if _, disrupts := fault.(harness.Disrupter); disrupts {
		p.disrupters = append(p.disrupters, fault.Name())
	}
	var keys []string
	options.VisitAll(func(f *flag.Flag) { keys = append(keys, f.Name) })
	for option := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' }) {
		key, value, _ := strings.Cut(option, "=")
		if !slices.Contains(keys, key) {
			return usage.Unknown(fault.Name()+" option", key, keys)
		}
		if err := options.Set(key, value); err != nil {
			return usage.Errorf("%s option %s=%q: %w", fault.Name(), key, value, err)
		}
	}
	return nil
}

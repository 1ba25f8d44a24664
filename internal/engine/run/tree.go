package run

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/engine/session"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

// The keys of labels such as "rule:SRQ-7".
const (
	pluginLabel    = "plugin"
	targetLabel    = "target"
	withoutLabel   = "without"
	tablesLabel    = "tables"
	faultLabel     = "fault"
	suiteLabel     = "suite"
	ruleLabel      = "rule"
	needsLabel     = "needs"
	decidedByLabel = "decided-by"
)

const description = "rdmacheck"

// A place is where in the tree a spec stands.
type place struct {
	subject *subject
	pass    pass
	suite   harness.Suite
	rule    harness.Rule
}

// declare builds the tree: each subject, pass, suite and rule, and its specs. One
// outer container keeps Ginkgo from shuffling the passes into each other.
func declare(subjects []*subject, passes []pass, suites []harness.Suite, slot *session.Slot, begin func(place)) {
	label := func(key, value string) ginkgo.Labels { return ginkgo.Label(key + ":" + value) }
	// Ginkgo orders containers by their place in the source, so each gets a made-up one.
	line := 0
	next := func() types.CodeLocation {
		line++
		return types.CodeLocation{FileName: description, LineNumber: line}
	}
	declareSuite := func(s *subject, pass pass, suite harness.Suite) {
		labels := slices.Concat(label(pluginLabel, s.stack.Plugin), label(targetLabel, s.target),
			label(faultLabel, pass.name()), label(suiteLabel, suite.Name), harness.Needs(suite.Needs...))
		text := s.stack.Name() + ", " + pass.name()
		if pass.round > 0 {
			text += fmt.Sprint(", round ", pass.round)
		}
		ginkgo.Describe("["+text+"]", next(), labels, func() {
			for _, rule := range suite.Rules {
				ginkgo.Describe(rule.ID, next(), label(ruleLabel, rule.ID), harness.Needs(rule.Needs...), func() {
					// Ginkgo waits for a node that takes a context, also after an interrupt.
					ginkgo.BeforeEach(func(context.Context) { begin(place{s, pass, suite, rule}) })
					rule.Specs((*harness.Lab)(slot))
				})
			}
		})
	}
	ginkgo.Describe("", func() {
		for _, s := range subjects {
			for _, pass := range passes {
				for _, suite := range suites {
					declareSuite(s, pass, suite)
				}
			}
		}
	})
}

// containersAboveSpecs is how deep declare nests.
const containersAboveSpecs = 3

// A Spec is one declared spec.
type Spec struct {
	Rule      string   `json:"-"`
	Name      string   `json:"name"`
	DecidedBy string   `json:"decided_by"`
	Needs     []string `json:"needs"`
}

// labelled returns the values of a node's labels that have this key.
func labelled(node types.SpecReport, key string) []string {
	values := []string{}
	for _, label := range node.Labels() {
		if value, ok := strings.CutPrefix(label, key+":"); ok {
			values = append(values, value)
		}
	}
	return values
}

// has reports whether a spec is one of the subject's.
func (s *subject) has(node types.SpecReport) bool {
	return slices.Contains(labelled(node, pluginLabel), s.stack.Plugin) &&
		slices.Contains(labelled(node, targetLabel), s.target)
}

func specOf(node types.SpecReport) Spec {
	return Spec{
		Rule: strings.Join(labelled(node, ruleLabel), ","),
		Name: strings.Join(append(slices.Clone(node.ContainerHierarchyTexts[containersAboveSpecs:]),
			node.LeafNodeText), " "),
		DecidedBy: strings.Join(labelled(node, decidedByLabel), ","),
		Needs:     labelled(node, needsLabel),
	}
}

// ListSpecs returns the specs of the suites. It uses up Ginkgo's one tree, so the
// process can run none afterwards.
func ListSpecs(suites []harness.Suite) (specs []Spec) {
	declare([]*subject{{stack: report.Stack{Plugin: "any"}, target: ModelTarget}}, []pass{{}}, suites,
		&session.Slot{}, func(place) {})
	for _, node := range ginkgo.PreviewSpecs(description).SpecReports.WithLeafNodeType(types.NodeTypeIt) {
		specs = append(specs, specOf(node))
	}
	return specs
}

// preview checks the tree and the plan against each other, and returns the specs
// that the filters select.
func (p *Plan) preview(config types.SuiteConfig) (selected types.SpecReports, err error) {
	var features []string
	for _, node := range ginkgo.PreviewSpecs(description, config).SpecReports.WithLeafNodeType(types.NodeTypeIt) {
		spec := specOf(node)
		if !slices.Contains([]string{report.ByDriver, report.ByDevice, report.ByReference}, spec.DecidedBy) {
			return nil,
				fmt.Errorf("%s: a spec must carry one of harness.ByDriver, harness.ByDevice and harness.ByReference",
					node.LeafNodeLocation)
		}
		features = append(features, spec.Needs...)
		if node.State == types.SpecStatePassed {
			selected = append(selected, node)
		}
	}
	slices.Sort(features)
	return selected, allAmong("feature", p.Require, slices.Compact(features))
}

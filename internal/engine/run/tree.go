package run

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/onsi/ginkgo/v2"
	"github.com/onsi/ginkgo/v2/types"

	"github.com/rdmacheck/rdmacheck/harness"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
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
	apiLabel       = "api"
	onlyLabel      = "only"
	suiteLabel     = "suite"
	ruleLabel      = "rule"
	needsLabel     = "needs"
	decidedByLabel = "decided-by"
)

const description = "rdmacheck"

// A place is where in the tree a spec stands.
type place struct {
	subject *subject
	// stack has only the subject's name.
	stack report.Stack
	round int
	pass  pass
	// api is empty for the classic one.
	api   string
	suite harness.Suite
	rule  harness.Rule
}

// placesOf has one for each rule, with nothing else set.
func placesOf(suites []harness.Suite) (places []place) {
	for _, suite := range suites {
		for _, rule := range suite.Rules {
			places = append(places, place{suite: suite, rule: rule})
		}
	}
	return places
}

// inBothAPIs reports whether the place's rule runs through the extended API too.
func (at place) inBothAPIs() bool { return at.suite.BothAPIs && !at.rule.NoTraffic }

// declareTree puts the specs of each place's rule there. One outer container keeps Ginkgo from shuffling the passes
// into each other.
func declareTree(places []place, slot *session.Slot, begin func(place)) {
	// Ginkgo orders containers by their place in the source, so each gets a made-up one.
	line := 0
	next := func() types.CodeLocation {
		line++
		return types.CodeLocation{FileName: description, LineNumber: line}
	}
	declareRule := func(at place) {
		label := ginkgo.Label(ruleLabel + ":" + at.rule.ID)
		ginkgo.Describe(at.rule.ID, next(), label, harness.Needs(at.rule.Needs...), func() {
			// Ginkgo waits for a node that takes a context, also after an interrupt.
			ginkgo.BeforeEach(func(context.Context) { begin(at) })
			at.rule.Specs((*harness.Lab)(slot))
		})
	}
	ginkgo.Describe("", func() {
		for _, at := range places {
			text := at.stack.Name() + ", " + at.pass.name()
			if at.api != "" {
				text += ", " + at.api
			}
			if at.round > 0 {
				text += fmt.Sprint(", round ", at.round)
			}
			labels := ginkgo.Label(pluginLabel+":"+at.stack.Plugin, targetLabel+":"+at.stack.Kind(),
				faultLabel+":"+at.pass.name(), suiteLabel+":"+at.suite.Name,
				apiLabel+":"+cmp.Or(at.api, report.ClassicAPI))
			ginkgo.Describe("["+text+"]", next(), labels, harness.Needs(at.suite.Needs...), func() { declareRule(at) })
		}
	})
}

// containersAboveSpecs is how deep declareTree nests.
const containersAboveSpecs = 3

// A Spec is one declared spec.
type Spec struct {
	Rule      string   `json:"-"`
	Name      string   `json:"name"`
	DecidedBy string   `json:"decided_by"`
	Needs     []string `json:"needs"`
	// OnlyAPI is set for a spec that does not run through both, although its rule does.
	OnlyAPI string `json:"only_api,omitempty"`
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
	return slices.Contains(labelled(node, pluginLabel), s.Report.Plugin) &&
		slices.Contains(labelled(node, targetLabel), s.Report.Kind())
}

func specOf(node types.SpecReport) Spec {
	words := slices.Concat(node.ContainerHierarchyTexts[containersAboveSpecs:], []string{node.LeafNodeText})
	return Spec{Rule: strings.Join(labelled(node, ruleLabel), ","), Name: strings.Join(words, " "),
		DecidedBy: strings.Join(labelled(node, decidedByLabel), ","), Needs: labelled(node, needsLabel),
		OnlyAPI: strings.Join(labelled(node, onlyLabel), ",")}
}

// ListSpecs returns the specs of the suites. It uses up Ginkgo's one tree, so the process can run none afterwards.
func ListSpecs(suites []harness.Suite) []Spec {
	places := placesOf(suites)
	for i := range places {
		places[i].stack = report.Stack{Plugin: "any", Target: "any"}
	}
	declareTree(places, &session.Slot{}, nil)
	return lists.Map(ginkgo.PreviewSpecs(description).SpecReports.WithLeafNodeType(types.NodeTypeIt), specOf)
}

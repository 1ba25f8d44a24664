package known

import (
	"fmt"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/harness/wire"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func listOf(t *testing.T, version int, keys string) List {
	t.Helper()
	list, err := Parse("list",
		fmt.Appendf(nil, "version: %d\nfindings:\n  - {%s, function: f, reason: r}\n", version, keys))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return list
}

func TestAnEntryExcusesOnlyWhatFitsAllItsKeys(t *testing.T) {
	warning, leak := report.NewFinding(report.KernelFinding, "WARNING", "put", ""),
		report.NewFinding(report.LeakFinding, "leak: pd", "", "")
	closing, ruled, reset := warning, leak, warning
	reset.Disruptions = []string{"packet-noise", "unbind"}
	closing.Frames, ruled.Rule = []string{"put", "close"}, "DCA-24"
	findings := map[string]report.Finding{
		"warning":            warning,
		"warning in close":   closing,
		"warning after exec": warning.During(report.NewCause("destroy-qp/rc", "cmd_exec", "")),
		"warning in a reset": reset,
		"leak":               leak,
		"leak in DCA-24":     ruled,
		"leak after malloc":  leak.During(report.NewCause("create-qp/rc", "malloc", "")),
		"leak after mmap":    leak.During(report.NewCause("create-qp/ud", "mmap", "")),
		"leak in control":    leak.During(report.NewCause("create-qp/rc", report.NoFailure, "")),
		"leak after misuse":  leak.During(report.NewCause("create-cq/small", report.BadArguments, "")),
	}
	for _, c := range []struct {
		version int
		keys    string
		excused []string
	}{
		{1, "title: WARNING in put", []string{"warning", "warning in close", "warning after exec",
			"warning in a reset"}},
		{1, "title: WARNING in put, after: cmd_exec during destroy-qp", []string{"warning after exec"}},
		{1, "title: WARNING in put, after: cmd_exec", nil},
		{1, "title: 'leak: pd'", []string{"leak", "leak in DCA-24"}},
		{1, "title: 'leak: pd, after a failure in malloc during create-qp'", []string{"leak after malloc"}},
		{1, "title: 'leak: pd, in create-qp with no failure'", []string{"leak in control"}},
		{1, "title: 'leak: pd, after bad arguments to create-cq'", []string{"leak after misuse"}},
		{2, "title: WARNING in put, caller: close", []string{"warning in close"}},
		{2, "title: WARNING in put, disruption: [unbind, unload]", []string{"warning in a reset"}},
		{2, "title: WARNING in put, disruption: unload", nil},
		{2, "title: 'leak: pd', rule: DCA-24", []string{"leak in DCA-24"}},
		{2, "title: 'leak: pd', verb: create-qp, failure: [malloc, mmap]",
			[]string{"leak after malloc", "leak after mmap"}},
		{2, "title: 'leak: pd', verb: create-qp/rc", []string{"leak after malloc", "leak in control"}},
		{2, "title: ['leak: pd', WARNING in put], failure: [cmd_exec, bad arguments]",
			[]string{"warning after exec", "leak after misuse"}},
		{2, "title: \"leak:\\n  pd\\n\", rule: \"DCA-24\\n\"", []string{"leak in DCA-24"}},
	} {
		list, excused := listOf(t, c.version, c.keys), []string{}
		for name, finding := range findings {
			if len(list.Excusing(finding)) > 0 {
				excused = append(excused, name)
			}
		}
		NewWithT(t).Expect(excused).To(ConsistOf(c.excused), c.keys)
	}
}

func TestADisruptionThatIsNoneIsRefused(t *testing.T) {
	NewWithT(t).Expect(Parse("list", []byte("version: 2\nfindings:\n"+
		"  - {title: T, disruption: reset, function: f, reason: r}\n"))).
		Error().To(MatchError(ContainSubstring(`no disruption "reset"`)))
}

func TestAnEntrySparesOnlyItsVerbInItsLayer(t *testing.T) {
	shortages := map[string]*wire.Shortage{
		"library": {Of: &wire.Shortage_Mallocs{}}, "kernel": {Of: &wire.Shortage_KernelOperations{}},
		"device": {Of: &wire.Shortage_Command{}}, "limit": {Of: &wire.Shortage_Objects{}},
	}
	for keys, layers := range map[string][]string{
		"title: 'T, after a failure in malloc during create-qp'": {"library"},
		"title: 'T, after bad arguments to create-qp'":           nil,
		"title: T": nil,
		"title: T, verb: create-cq, failure: malloc":                nil,
		"title: T, verb: create-qp, failure: [cmd_exec, CREATE_QP]": {"kernel", "device"},
		"title: T, verb: create-qp/rc-srq":                          {"library", "kernel", "device"},
		"title: T, verb: create-qp/xrc-recv, failure: __ib_open_qp": nil,
	} {
		spared := []string{}
		for _, shortage := range shortages {
			if sparing, is := listOf(t, 2, keys).
				Spares(wire.On(1, &wire.CreateQp{Type: wire.QpType_RC}), shortage); is {
				spared = append(spared, sparing.Layer)
			}
		}
		NewWithT(t).Expect(spared).To(ConsistOf(layers), keys)
	}
}

func TestAKeyThatWouldExcuseTooMuchOrIsOfAnotherVersionIsRefused(t *testing.T) {
	for text, cause := range map[string]string{
		"version: 1\nfindings: [{title: T, rule: SRQ-1, function: f, reason: " +
			"r}]": `needs the line "version: 2"`,
		"version: 2\nfindings: [{title: T, after: a during open, function: f, reason: " +
			"r}]": "version 2 has no after",
		"version: 2\nfindings: [{title: T, caller: [], function: f, reason: r}]":               "has no caller",
		"version: 2\nfindings: [{title: T, caller: , function: f, reason: r}]":                 "has no caller",
		"version: 2\nfindings: [{title: T, verb: [open, 'create-*'], function: f, reason: r}]": "verb has a wildcard",
		"version: 2\nfindings: [{rule: SRQ-1, function: f, reason: r}]":                        "has no title",
	} {
		NewWithT(t).Expect(Parse("f", []byte(text))).Error().To(MatchError(ContainSubstring(cause)), text)
	}
}

func TestAFoldedValueMatches(t *testing.T) {
	list, err := Parse("f", []byte("version: 1\ndeviations:\n  - rule: SRQ-3\n    check: >\n      events without\n   "+
		"   arming\n    observed: |\n      4\n    function: f\n    reason: r\n"))
	_, matches := list.Deviation("SRQ-3", "", "events without arming", "4")
	NewWithT(t).Expect(matches, err).To(BeTrue())
}

func TestAnEntryOutlivesTheRenamingOfAHelper(t *testing.T) {
	g := NewWithT(t)
	oops := func(helper string) report.Finding {
		finding := report.NewFinding(report.KernelFinding, "NULL dereference", helper, "")
		cause := report.NewCause("create-cq/small", "acme_create", "")
		finding.Frames, cause.Aliases = []string{helper, "acme_destroy"}, []string{"respond"}
		return finding.During(cause)
	}
	for keys, excuses := range map[string]bool{
		"title: NULL dereference, caller: acme_destroy":                             true,
		"title: NULL dereference, caller: acme_destroy, failure: acme_create":       true,
		"title: NULL dereference, caller: acme_destroy, failure: respond":           true,
		"title: NULL dereference, caller: acme_destroy, failure: acme_other":        false,
		"title: NULL dereference, caller: acme_other":                               false,
		"title: NULL dereference":                                                   false,
		"title: NULL dereference in old_put, caller: acme_destroy, verb: create-cq": false,
	} {
		g.Expect(listOf(t, 2, keys).Excusing(oops("new_put"))).To(HaveLen(map[bool]int{true: 1}[excuses]), keys)
	}
}

package workload

import (
	"os"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/agent/agentpb"
	"github.com/rdmacheck/rdmacheck/internal/base/fix"
	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/lab"
	"github.com/rdmacheck/rdmacheck/internal/report"
)

func load(t *testing.T, text string) (*Workload, error) {
	t.Helper()
	path := t.TempDir() + "/w.yaml"
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o644)).To(Succeed())
	return Load(path)
}

func TestEachShippedWorkloadLoadsUnderItsOwnName(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Shipped()).To(ConsistOf("admin", "perftest", "pyverbs", "rdmacm"))
	for _, name := range Shipped() {
		g.Expect(Load(name)).To(And(HaveField("String()", name), HaveField("Summary", Not(BeEmpty()))))
	}
	g.Expect(Load("pyverb")).Error().To(MatchError(ContainSubstring("choose from admin, perftest")))
}

func TestAStoredWorkloadOpensWholeAlsoAsWindowsSavesIt(t *testing.T) {
	g := NewWithT(t)
	stored, err := os.ReadFile("testdata/workload-1.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	for _, text := range []string{string(stored), "\ufeff" + strings.ReplaceAll(string(stored), "\n", "\r\n")} {
		w, err := load(t, text)
		g.Expect(w, err).To(And(HaveField("Needs", HaveKeyWithValue("acme_test", "acme-tools")),
			HaveField("Churn", true), HaveField("Timeout.Duration", 30*time.Second)))
		g.Expect([]string{w.Prelude.text, w.Server.text, w.List.text, w.Run.text, w.Reset.text}).To(Equal([]string{
			"tool=acme_test\nexport tool\n", "$tool --serve", "$tool --list", `$tool "$1"`, "$tool --tidy"}))
		g.Expect([]string{w.Skip.find("a\nSKIP: no port\nb"), w.Fail.find("3 errors")}).
			To(HaveExactElements("SKIP: no port", "3 errors"))
		g.Expect([]bool{w.Bears("kill"), w.Bears("qp-churn")}).To(HaveExactElements(true, false))
	}
}

func TestOnlyTheCasesThatAreNamedLoseACapability(t *testing.T) {
	g := NewWithT(t)
	w, err := load(t, "version: 1\nname: w\ncases: {a/one: x, a/two: x, ab: x}\nwithout: {a: xrc, a/two: dcqcn}")
	g.Expect(err).NotTo(HaveOccurred())
	all, err := Selection{Workloads: []*Workload{w}}.Cases(t.Context(), nil)
	g.Expect(all, err).To(HaveExactElements(HaveField("Settings().Without", HaveExactElements("xrc")),
		HaveField("Settings().Without", HaveExactElements("dcqcn", "xrc")), HaveField("Settings()", BeNil())))
	g.Expect(lists.Map(all, func(c Case) string { return c.LackIn(lab.Info{Capabilities: []string{"xrc"}}) })).
		To(HaveExactElements("", ContainSubstring("switch dcqcn off"), ""))
}

func TestAMalformedWorkloadIsRefusedWithItsLine(t *testing.T) {
	const head = "version: 1\nname: w\n"
	for text, complaint := range map[string]string{
		head + "cases: {a: x}\ntimeout: 30":          "line 4: give a time",
		head + "cases: {a: x}\nskip: '('":            "line 4: error parsing regexp",
		head + "cases: {a: x}\nfail: 'x*'":           "line 4: this pattern",
		head + "cases: {a: x}\nchurn: often":         "line 4: cannot unmarshal",
		head + "cases: {a: x}\ncase: y":              "line 4: field case not found",
		head + "cases: {a: x}\nwithout: {b: xrc}":    "line 4: there is no case b",
		head + "cases: [a]":                          "line 3: cases has a line",
		head + "cases:\n  a: x\n  b c: x":            `line 5: "b c" will not do`,
		head + "cases:\n  a: x\n  b:":                "line 5: a case has a name and a script",
		head + "cases:\n  a: x\n  b: [x]":            "line 5: cannot unmarshal",
		head + "cases:\n  a: x\n  a: y":              "line 5: ",
		head + "cases:\n  a: x\n  b: |\n    if x; y": "line 5: /bin/sh cannot read",
		head + "cases:\n\ta: x":                      "line 4 is indented with a tab",
		head + "cases: {a: x}\nrun: y":               "line 4: it has cases",
		head + "list: x":                             "line 3: it needs cases, or both",
		head:                                         "line 2: it needs cases",
		"version: 1\nname: a/b\ncases: {a: x}":       "line 2: a workload's name has no slash",
		"version: 1\ncases: {a: x}":                  "line 1: it has no name",
		"":                                           "line 1: it has no name",
		"name: w\ncases: {a: x}":                     `lacks the line "version: 1"`,
		"version: 2\nsteps: 3":                       "it takes a newer rdmacheck",
	} {
		NewWithT(t).Expect(load(t, text)).Error().
			To(MatchError(And(ContainSubstring("w.yaml"), ContainSubstring(complaint))), text)
	}
}

func TestAMissingProgramIsNamedWithItsPackage(t *testing.T) {
	g := NewWithT(t)
	w, err := load(t,
		"version: 1\nname: w\ncases: {a: x}\nneeds: {sh: dash, acme_test: acme-tools, /no/file: acme-doc}")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(w.CheckNeeds()).To(MatchError(HavePrefix("the workload w takes /no/file, acme_test (")))
	g.Expect(fix.Command(w.CheckNeeds())).To(HaveSuffix(" acme-doc acme-tools"))
	g.Expect(OfCommand([]string{"acme_test", "-v"}).CheckNeeds()).To(MatchError("there is no program acme_test"))
}

func TestCasesAreChosenByNameOrGroup(t *testing.T) {
	g := NewWithT(t)
	w, err := load(t, "version: 1\nname: w\ncases: {z: x, qp/rc: x, qp/ud: x, qps: x}")
	g.Expect(err).NotTo(HaveOccurred())
	chosen := func(names ...string) ([]string, error) {
		cases, err := Selection{Workloads: []*Workload{w}, Names: names}.Cases(t.Context(), nil)
		return lists.Map(cases, func(c Case) string { return c.Name }), err
	}
	g.Expect(chosen()).To(HaveExactElements("w/z", "w/qp/rc", "w/qp/ud", "w/qps"))
	g.Expect(chosen("qp")).To(HaveExactElements("w/qp/rc", "w/qp/ud"))
	g.Expect(chosen("w/qp/ud", "z")).To(HaveExactElements("w/z", "w/qp/ud"))
	_, err = chosen("q")
	g.Expect(err).To(MatchError(HavePrefix(`unknown case "q"; choose from w/z`)))
}

func TestAResultIsReadFromTheEndingAndThenTheOutput(t *testing.T) {
	w, err := load(t, "version: 1\nname: w\ncases: {a: x}\nskip: ^SKIP.*\nfail: mismatch\nnever: lost.*")
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for _, c := range []struct {
		exit    *agentpb.Exit
		output  string
		verdict report.Verdict
		ending  string
	}{
		{&agentpb.Exit{}, "no SKIP here", report.Pass, ""},
		{&agentpb.Exit{}, "a\nSKIP: no port\nb", report.Unsupported, "SKIP: no port"},
		{&agentpb.Exit{}, "SKIP: one\na mismatch", report.Fail, "it prints mismatch"},
		{&agentpb.Exit{Code: 1}, "SKIP", report.Fail, "it exits with 1"},
		{&agentpb.Exit{Code: 77}, "a\nno port\n", report.Unsupported, "no port"},
		{&agentpb.Exit{Code: 77}, "lost a QP\nno port", report.Fail, "it prints lost a QP"},
		{&agentpb.Exit{Reached: agentpb.Exit_TIME}, "lost a QP", report.Fail, "it prints lost a QP"},
		{&agentpb.Exit{Code: 127}, "", report.Error, "could not be started"},
		{&agentpb.Exit{Signal: 11}, "", report.Fail, "SIGSEGV"},
		{&agentpb.Exit{Signal: 9, Reached: agentpb.Exit_TIME}, "", report.Error, "had not ended after 3s"},
		{&agentpb.Exit{Reached: agentpb.Exit_THREADS}, "", report.Error, "more than 256 processes"},
	} {
		NewWithT(t).Expect(Case{Workload: w}.read(c.exit, c.output, 3*time.Second)).
			To(And(HaveField("Verdict", c.verdict), HaveField("Ending", ContainSubstring(c.ending))), "%v", c)
	}
	flood := Case{Workload: w}.read(&agentpb.Exit{}, strings.Repeat("\x1b[2Jy", 1<<18), 0)
	NewWithT(t).Expect(flood.Output).To(MatchRegexp(`^.{0,4}y{800,1000}$`))
}

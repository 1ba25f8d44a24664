package report

import (
	"encoding/xml"
	"fmt"
	"slices"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

type junitSuites struct {
	XMLName xml.Name     `xml:"testsuites"`
	Suites  []junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	Name       string          `xml:"name,attr"`
	Tests      int             `xml:"tests,attr"`
	Failures   int             `xml:"failures,attr"`
	Errors     int             `xml:"errors,attr"`
	Skipped    int             `xml:"skipped,attr"`
	Time       float64         `xml:"time,attr"`
	Properties []junitProperty `xml:"properties>property"`
	Cases      []junitCase     `xml:"testcase"`
}

type junitProperty struct {
	Name  string `xml:"name,attr"`
	Value string `xml:"value,attr"`
}

type junitCase struct {
	Class   string        `xml:"classname,attr"`
	Name    string        `xml:"name,attr"`
	Time    float64       `xml:"time,attr"`
	Failure *junitMessage `xml:"failure"`
	Error   *junitMessage `xml:"error"`
	Skipped *junitMessage `xml:"skipped"`
	Output  string        `xml:"system-out,omitempty"`
}

type junitMessage struct {
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

func (r *Report) junit() ([]byte, error) {
	var file junitSuites
	properties := []junitProperty{
		{"plugin", Printable(r.Plugin)}, {"target", r.Target}, {"evidence", r.Evidence},
		{"kernel", Printable(r.Kernel)}, {"rdma_core", Printable(r.RDMACore)}, {"seed", fmt.Sprint(r.Seed)},
	}
	for _, result := range slices.Concat(r.Results, r.ownResults()) {
		fresh := junitSuite{Name: result.Suite, Properties: properties}
		lists.FindOrAdd(&file.Suites, fresh, func(s junitSuite) bool { return s.Name == fresh.Name }).add(result)
	}
	encoded, err := xml.MarshalIndent(file, "", "  ")
	return append([]byte(xml.Header), encoded...), err
}

// ownResults are for what belongs to no spec, or a CI system that reads only JUnit would show such a run as green.
func (r *Report) ownResults() (results []Result) {
	add := func(verdict Verdict, name, reason string) {
		results = append(results,
			Result{Suite: "run", Rule: string(verdict), Name: name, Fault: "none", Verdict: verdict, Reason: reason})
	}
	for _, message := range r.Errors {
		add(Error, FirstLine(message), message)
	}
	if r.Interrupted {
		add(Error, "interrupted", "the run was interrupted")
	}
	if r.missesPatch() {
		add(Fail, patchMissed, r.Coverage.PatchHeading()+"\n"+r.Coverage.PatchTable().String())
	}
	for _, finding := range r.Findings {
		blames := func(result Result) bool { return slices.Contains(result.Findings, finding.Title) }
		if r.failsOn(finding) && !slices.ContainsFunc(r.Results, blames) {
			add(Fail, finding.Title, finding.Detail)
		}
	}
	return results
}

func (s *junitSuite) add(result Result) {
	test := junitCase{Class: Printable(result.Suite + "." + result.Rule), Name: Printable(result.Title()),
		Time: result.Seconds}
	explain := func() *junitMessage { return &junitMessage{Printable(FirstLine(result.Reason)), result.Explain(Brief)} }
	switch result.Verdict {
	case Fail:
		test.Failure = explain()
		s.Failures++
	case Error:
		test.Error = explain()
		s.Errors++
	case Skipped, Unsupported:
		test.Skipped = &junitMessage{Message: Printable(string(result.Verdict) + ": " + result.Reason)}
		s.Skipped++
	case Deviation:
		test.Output = result.Explain(Brief)
	}
	s.Tests++
	s.Time += result.Seconds
	s.Cases = append(s.Cases, test)
}

package report

import (
	"encoding/xml"
	"fmt"
	"slices"
)

type junitSuites struct {
	XMLName xml.Name      `xml:"testsuites"`
	Suites  []*junitSuite `xml:"testsuite"`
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
	for _, result := range slices.Concat(r.Results, r.runTroubles()) {
		i := slices.IndexFunc(file.Suites, func(s *junitSuite) bool { return s.Name == result.Suite })
		if i < 0 {
			i, file.Suites = len(file.Suites),
				append(file.Suites, &junitSuite{Name: result.Suite, Properties: []junitProperty{
					{"plugin", Printable(r.Plugin)}, {"target", r.Target}, {"evidence", r.Evidence},
					{"kernel", Printable(r.Kernel)}, {"rdma_core", Printable(r.RDMACore)}, {"seed", fmt.Sprint(r.Seed)},
				}})
		}
		file.Suites[i].add(result)
	}
	encoded, err := xml.MarshalIndent(file, "", "  ")
	return append([]byte(xml.Header), encoded...), err
}

// runTroubles gives what belongs to no spec as results, so that a CI system that
// reads only JUnit does not show such a run as green.
func (r *Report) runTroubles() (troubles []Result) {
	add := func(verdict Verdict, name, reason string) {
		troubles = append(troubles,
			Result{Suite: "run", Rule: string(verdict), Name: name, Fault: "none", Verdict: verdict, Reason: reason})
	}
	for _, trouble := range r.Errors {
		add(Error, firstLine(trouble), trouble)
	}
	if r.Interrupted {
		add(Error, "interrupted", "the run was interrupted")
	}
	for _, finding := range r.Findings {
		if !r.blames(finding) && r.failsOn(finding) {
			add(Fail, finding.Title, finding.Detail)
		}
	}
	return troubles
}

func (s *junitSuite) add(result Result) {
	test := junitCase{Class: Printable(result.Suite + "." + result.Rule), Name: Printable(result.Title()),
		Time: result.Seconds}
	var message *junitMessage
	if result.Verdict != Pass {
		message = &junitMessage{Message: Printable(firstLine(result.Reason)), Text: result.Explain(Brief)}
	}
	switch result.Verdict {
	case Fail:
		test.Failure = message
		s.Failures++
	case Error:
		test.Error = message
		s.Errors++
	case Skipped, Unsupported:
		test.Skipped = &junitMessage{Message: Printable(string(result.Verdict) + ": " + result.Reason)}
		s.Skipped++
	case Deviation:
		test.Output = message.Text
	}
	s.Tests++
	s.Time += result.Seconds
	s.Cases = append(s.Cases, test)
}

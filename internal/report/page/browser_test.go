package page_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/page/pagetest"
)

// linked gives the names of the files that links lead to, each of which must exist.
func (p *tab) linked(selector string) (names []string) {
	p.THelper()
	for _, href := range p.all(selector, "href") {
		address, err := url.Parse(href)
		p.Expect(err).NotTo(HaveOccurred())
		p.Expect(address.Path).To(BeARegularFile())
		names = append(names, filepath.Base(address.Path))
	}
	return names
}

func TestAPassingRunOpensOnItsAnswerAndFiltersItsMatrix(t *testing.T) {
	ids := []string{"SRQ-3", "SRQ-6", "DCA-1"}
	rxe := onModel("rxe", ids, "DCA-1", report.Unsupported, "the device does not advertise dca")
	hns := onModel("hns", ids, "", "", "")
	out := saved(t, rxe, hns)
	p := open(t, out)
	p.Expect(p.text("h1")).To(Equal("Conforms on the model"))
	p.Expect(p.text("#answer")).To(ContainSubstring("say nothing of any driver"))
	p.Expect(p.text("#new")).To(ContainSubstring("Nothing."))
	p.Expect(p.texts(".stack strong")).To(ConsistOf("rxe on model", "hns on model"))
	p.Expect(p.linked(".stack a")).To(HaveExactElements("report.json", "junit.xml", "report.json", "junit.xml"))

	const rules = "tbody .rule"
	p.Expect(p.texts(rules)).To(HaveExactElements("SRQ-3", "SRQ-6", "DCA-1"))
	p.Expect(p.texts("tbody .statement")).To(ContainElement(rxe.Rules[0].Statement))
	p.Expect(p.texts(".cell")).To(HaveLen(3 * 2 * 2))
	total := len(rxe.Results) + len(hns.Results)
	for _, filter := range []struct {
		name, value    string
		results, cells int
	}{
		{"verdict", "unsupported", rxe.Count(report.Unsupported), 2},
		{"suite", "dca", 2 * rxe.Count(report.Unsupported), 4},
		{"plugin", "hns", len(hns.Results), 6},
		{"fault", "none", total / 2, 6},
		{"text", "NOT ADVERTISE dca", rxe.Count(report.Unsupported), 2},
		{"verdict", "fail", 0, 0},
	} {
		p.filter(filter.name, filter.value)
		p.Expect(p.text("#shown")).To(Equal(fmt.Sprintf("%d of %d results", filter.results, total)), filter.name)
		p.Expect(p.texts(".cell")).To(HaveLen(filter.cells), filter.name)
		p.click("[type=reset]")
		p.Expect(p.text("#shown")).To(Equal(fmt.Sprint(total, " results")))
	}

	// From the filters to a cell, its specs and their reason, and back, with no mouse.
	p.filter("plugin", "rxe")
	p.do(chromedp.SendKeys(chromedp.CSS("[name=text]"), "dca-1"))
	p.Expect(p.texts(rules)).To(HaveExactElements("DCA-1"))
	p.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.ArrowRight + kb.Enter))
	p.Expect(p.text("dialog[open] h2")).To(Equal("DCA-1, rxe on model, fault memory-pressure"))
	p.Expect(p.texts("dialog .result")).
		To(And(HaveLen(rxe.Count(report.Unsupported)/2), HaveEach(ContainSubstring("does not advertise dca"))))
	p.do(chromedp.KeyEvent(kb.Escape))
	p.Expect(p.all(".cell:focus", "ariaLabel")).
		To(HaveExactElements(HavePrefix("DCA-1, rxe on model, fault memory-pressure")))

	p.Expect(open(t, out+"/hns").texts(".stack strong")).To(HaveExactElements("hns on model"))
}

func TestAFailingRunShowsWhatIsNewAndEachFailuresEvidence(t *testing.T) {
	r := failingRun()
	p := open(t, saved(t, r))
	p.Expect(p.text("h1")).To(Equal("Does not conform on the model"))
	p.Expect(p.text("#new")).To(And(ContainSubstring("New failures"), ContainSubstring("SRQ-8: the event is raised")))
	p.Expect(p.texts(".cell.fail")).To(HaveLen(2))
	p.Expect(p.texts("#failures .result")).To(HaveLen(r.Count(report.Fail)))

	last := r.Results[len(r.Results)-1].Failure
	const card = "#failures .result:last-child"
	p.click(card + " summary")
	p.Expect(p.text(card + " .ops")).To(Equal(strings.Join(last.Ops, "\n")))
	p.Expect(p.text(card + " .command")).To(Equal(last.Rerun))
	p.Expect(p.linked(card + " a")).To(HaveExactElements(last.File, last.Pcap))

	p.click("#new button")
	p.Expect(p.texts("dialog[open] .result .verdict")).To(And(Not(BeEmpty()), HaveEach("fail")))

	p.do(chromedp.EmulateViewport(360, 700))
	p.Expect(evaluate[int](p, "document.documentElement.scrollWidth")).To(BeNumerically("<=", 360))
}

func TestAnEmulatedDeviceComesBeforeTheModelWithItsResultsApart(t *testing.T) {
	r := failingRun()
	r.Target, r.Evidence = "vm", report.EmulatedEvidence
	r.Results = []report.Result{
		{Rule: "SRQ-6", DecidedBy: "device", Verdict: report.Pass},
		{Rule: "SRQ-8", DecidedBy: "driver", Verdict: report.Deviation, Reason: "it rounds"},
	}
	p := open(t, pageOf(t, r))
	p.Expect(p.text("h1")).To(Equal("Conforms on an emulated device"))
	p.Expect(p.texts(".share")).To(HaveExactElements(HavePrefix("0 pass, 1 deviation, 0 fail: the real driver"),
		HavePrefix("1 pass, 0 deviation, 0 fail: our emulated device")))
	p.Expect(p.text("#new")).To(ContainSubstring("Nothing."))
	p.Expect(p.text("#known")).To(ContainSubstring("SRQ-8: it rounds"))

	p = open(t, pageOf(t, load(t, "run"), r))
	p.Expect(p.texts(".stack .end")).
		To(HaveExactElements("Conforms on an emulated device", "Does not conform on the model"))
	p.filter("decidedBy", "driver")
	p.filter("evidence", "emulated")
	p.Expect(p.texts("tbody .rule")).To(HaveExactElements("SRQ-8"))
}

func TestMarkupFromAKernelOrPluginStaysText(t *testing.T) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer server.Close()
	markup := `</pre></script></svg><script>window.ran = 1</script><img src="` + server.URL +
		`" onerror="window.ran = 1"><!-- &amp; '`

	r := failingRun()
	saved(t, r)
	r.Plugin, r.Kernel, r.Defect, r.Errors, r.StaleKnown = markup, markup, markup, []string{markup}, []string{markup}
	r.Findings = []report.Finding{{Title: markup, Detail: markup, Replay: "javascript:window.ran = 1"}}
	r.Sweep = []report.Swept{{Verb: markup, Points: 1, Kinds: map[string]int{markup: 1}}}
	r.Stress = []report.Stressed{{Verbs: []report.Latency{{Verb: markup}},
		Timeline: []report.Interval{{Seconds: 1, Phases: map[string]float64{markup: 1}}}}}
	r.Measurements = []report.Measurement{{
		Title: markup, Against: markup, Unit: markup, Caveats: []string{markup}, Notes: []string{markup},
		Series: []report.Series{{Name: markup, Points: []report.Point{{X: 1, Y: 1}}}},
	}}
	for i := range r.Results {
		if result := &r.Results[i]; result.Failure != nil {
			result.Name, result.Reason, result.Findings = markup, markup, []string{markup}
			result.Failure = &report.Failure{KernelLog: "[1.5] \x1b[31m" + markup + "\x1b[0m\x00",
				Ops: []string{markup}, Rerun: markup, Pcap: server.URL, File: "../" + markup}
		}
	}
	p := open(t, pageOf(t, r))
	p.Expect(p.text("#failures .kernel-log")).To(Equal("[1.5] " + markup + "\ufffd"))
	p.click(".cell.fail")
	for _, selector := range []string{"dialog .kernel-log", "dialog .ops", "dialog .command", "#new", ".stack",
		".stack-name", "#sweep", ".measurement h3", ".label", ".legend"} {
		p.Expect(p.text(selector)).To(ContainSubstring(markup), selector)
	}
	p.Expect(p.all("#stress text", "textContent")).To(ContainElement(markup))
	p.Expect(p.all("img, script", "tagName")).To(HaveExactElements("SCRIPT", "SCRIPT"))
	p.Expect(p.linked("a.file")).To(HaveExactElements("report.json", "junit.xml"))
	p.Expect(p.takeTroubles()).To(BeEmpty())

	// Markup that did get in could neither run nor reach a server.
	evaluate[bool](p, fmt.Sprintf(`new Promise(done => {
		document.body.insertAdjacentHTML("beforeend", '<img src=%q onerror="window.ran = 1">');
		document.querySelector("img").addEventListener("error",
			() => fetch(%[1]q).catch(() => {}).then(() => done(true)));
	})`, server.URL))
	p.Expect(p.takeTroubles()).To(ContainElement(ContainSubstring("Content Security Policy")))
	p.Expect(evaluate[bool](p, `"ran" in window`)).To(BeFalse())
	p.Expect(requests.Load()).To(BeZero())
}

func TestOnePageHasASweepAStressAndMeasurements(t *testing.T) {
	swept, stressed, measured := load(t, "sweep"), load(t, "stress"), report.New(1, false)
	stressed.Findings[0].Recording, measured.Stack = []byte("{}"), swept.Stack
	saved(t, stressed)
	series := func(name string, ys ...float64) (s report.Series) {
		for i, y := range ys {
			s.Points = append(s.Points, report.Point{X: []float64{0, 1, 1000}[i], Y: y})
		}
		s.Name = name
		return s
	}
	measured.Measurements = []report.Measurement{
		{Evidence: "model", Caveats: []string{report.NotHardwareTiming}, Against: "QPs", Unit: "KiB",
			Series: []report.Series{series("whole", 1, 2, 9000), series("short", 1, 2)}},
		{Evidence: "model", Against: "QPs", Unit: "NAKs",
			Series: []report.Series{series("zero", 0, 0, 0), series("none")}},
		{Evidence: "model", Against: "QPs", Unit: "KiB", Series: []report.Series{series("lone", 5)}},
		{Evidence: "model", Notes: []string{"The device lacks it."}},
	}
	p := open(t, pageOf(t, swept, stressed, measured))
	p.Expect(p.texts(".stack .end")).
		To(HaveExactElements("Conforms on the model", "Does not conform on the model", "Measurements, with no verdict"))
	p.Expect(p.linked("#new a")).To(HaveExactElements("replay-1.json"))
	p.click("#new button")
	p.Expect(p.text("dialog[open] .command")).To(ContainSubstring(" replay "))

	p.Expect(p.texts("#sweep td:first-child")).To(HaveExactElements("alloc-pd", "destroy-cq"))
	p.Expect(p.text("#sweep td:nth-child(4)")).To(HavePrefix(fmt.Sprintln(swept.Sweep[0].Points)))
	p.Expect(p.all("#stress text", "textContent")).To(ContainElements("churn", "findings", "guest replaced"))
	found := lists.Keep(stressed.Stress[0].Timeline, func(i report.Interval) bool { return i.Findings > 0 })
	p.Expect(p.all("#stress .finding", "tagName")).To(And(Not(BeEmpty()), HaveLen(len(found))))

	p.Expect(p.text(".label")).To(HavePrefix(measured.Measurements[0].Label()))
	p.Expect(p.texts(".unit")).To(HaveExactElements("KiB (log scale)", "NAKs", "KiB"))
	p.Expect(p.texts(".against")).To(HaveExactElements("QPs (log scale)", "QPs (log scale)", "QPs"))
	p.Expect(p.all(".measurement [role=img]", "querySelectorAll('circle').length + ''")).
		To(HaveExactElements("5", "3", "1"))
	p.Expect(p.all(".measurement [role=img] circle", `cy.baseVal.value > 0 &&
		e.cy.baseVal.value < e.ownerSVGElement.viewBox.baseVal.height ? "inside" : "outside"`)).To(HaveEach("inside"))
	p.Expect(p.texts(".measurement:first-child tr:last-child td")).To(HaveExactElements("1000", "9000", "-"))
	p.Expect(p.text(".measurement:last-child")).To(ContainSubstring("The device lacks it."))

	alone := pageOf(t, measured)
	p.Expect(open(t, alone).text("body")).To(And(ContainSubstring("with no verdict"), Not(ContainSubstring("onform"))))
}

func TestFiftyThousandResultsKeepTheDocumentSmall(t *testing.T) {
	if testing.Short() {
		t.Skip("it needs a browser")
	}
	r := failingRun()
	pagetest.Inflate(r, 50_000)
	out := pageOf(t, r)
	p := open(t, out)
	small := func() {
		t.Helper()
		p.Expect(evaluate[int](p, "document.querySelectorAll('*').length")).To(BeNumerically("<", 5000))
	}
	small()
	p.Expect(p.text("#shown")).To(Equal("50,000 results"))
	p.Expect(p.text("#failure-list > p")).To(Equal("5,000 results."))
	shown := len(p.texts("#failures .result"))
	p.click("#failures .more")
	p.Expect(p.texts("#failures .result")).To(HaveLen(2 * shown))

	p.filter("verdict", "pass")
	p.Expect(p.text("#shown")).To(Equal("45,000 of 50,000 results"))
	small()
	p.filter("verdict", "")
	p.filter("text", "the log of result 49990.")
	p.Expect(p.texts("tbody .rule")).To(HaveExactElements("MANY-500"))
	p.Expect(p.texts("#failures .kernel-log")).To(HaveExactElements("the log of result 49990."))

	p.Expect(os.Stat(out + "/report.html")).To(HaveField("Size()", BeNumerically("<", 32<<20)))
	p.Expect(os.Stat(out + "/summary.md")).To(HaveField("Size()", BeNumerically("<", 64<<10)))
}

func TestAPartIsNoWholeAnswerAndItsMergeIs(t *testing.T) {
	p := open(t, pageOf(t, load(t, "part-1")))
	p.Expect(p.text("#answer")).To(And(HavePrefix("No whole answer"), ContainSubstring("part 1/2 alone")))
	parts, err := report.LoadParts([]string{stored + "part-1", stored + "part-2"}, nil)
	p.Expect(err).NotTo(HaveOccurred())
	whole, err := report.Merge(parts)
	p.Expect(err).NotTo(HaveOccurred())
	merged := saved(t, whole...)
	p.Expect(open(t, merged).text("h1")).To(Equal("Conforms on the model"))
	p.Expect(os.ReadFile(merged + "/summary.md")).To(ContainSubstring("Conforms on the model"))
}

package page_test

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
	"github.com/rdmacheck/rdmacheck/internal/report/page/pagetest"
)

const stored = "../testdata/schema-1/"

// browser is nil under -short.
var browser context.Context

func TestMain(m *testing.M) {
	flag.Parse()
	if !testing.Short() {
		started, stop, err := pagetest.StartChromium(context.Background())
		if err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
		defer stop()
		browser = started
	}
	m.Run()
}

func load(t *testing.T, name string) *report.Report {
	t.Helper()
	run, err := report.Load(stored + name)
	NewWithT(t).Expect(run, err).To(HaveLen(1))
	return run[0]
}

// newOut has a name that a link has to survive.
func newOut(t *testing.T) *outdir.Folder {
	return outdir.New(filepath.Join(t.TempDir(), "out #1?"), io.Discard)
}

// saved writes the files of one run, and returns their folder.
func saved(t *testing.T, run ...*report.Report) string {
	t.Helper()
	out := newOut(t)
	NewWithT(t).Expect(page.Save(out, run)).To(Succeed())
	return out.Path
}

// pageOf is the folder that `report html` makes of reports.
func pageOf(t *testing.T, reports ...*report.Report) string {
	t.Helper()
	out := newOut(t)
	NewWithT(t).Expect(page.Write(out, reports)).To(Succeed())
	return out.Path
}

// onModel has two specs of each rule under two faults. Each passes unless the rule is the odd one.
func onModel(plugin string, rules []string, odd string, verdict report.Verdict, reason string) *report.Report {
	r := report.New(1, false)
	r.Command, r.Plugin, r.Target, r.Evidence = "run", plugin, "model", report.ModelEvidence
	for _, id := range rules {
		r.Rules = append(r.Rules, report.Rule{ID: id, Statement: "The statement of " + id + "."})
	}
	for _, fault := range []string{"none", "memory-pressure"} {
		for i := range 2 * len(rules) {
			rule := rules[i/2]
			result := report.Result{Suite: strings.ToLower(rule[:3]), Rule: rule, Name: fmt.Sprint("spec ", i),
				Fault: fault, DecidedBy: report.ByDriver, Verdict: report.Pass}
			if rule == odd {
				result.Verdict, result.Reason = verdict, reason
			}
			if result.Verdict.Bad() {
				ops := []string{"#1 open:{} -> ok", fmt.Sprint("#2 get_event:{} -> ", strings.Repeat("long ", 40), i)}
				result.Failure = &report.Failure{Ops: ops, Rerun: "rdmacheck run --fault " + fault,
					Capture: []byte("packets")}
			}
			r.Results = append(r.Results, result)
		}
	}
	return r
}

func failingRun() *report.Report {
	return onModel("rxe", []string{"SRQ-6", "SRQ-8"}, "SRQ-8", report.Fail, "the event is raised: expected true")
}

// A tab shows one page. The test fails if that requests anything, throws, or breaks its own policy.
type tab struct {
	*WithT
	ctx context.Context

	mutex    sync.Mutex
	troubles []string
}

func open(t *testing.T, dir string) *tab {
	t.Helper()
	if testing.Short() {
		t.Skip("it needs a browser")
	}
	ctx, closeTab := chromedp.NewContext(browser)
	t.Cleanup(closeTab)
	p := &tab{WithT: NewWithT(t), ctx: ctx}
	address := pagetest.Address(filepath.Join(dir, page.File))
	loads := 0
	p.Expect(chromedp.Listen(ctx, func(event any) {
		p.mutex.Lock()
		defer p.mutex.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if e.Request.URL == address {
				loads++
			} else {
				p.troubles = append(p.troubles, "a request for "+e.Request.URL)
			}
		case *runtime.EventExceptionThrown:
			p.troubles = append(p.troubles, e.ExceptionDetails.Exception.Description)
		case *log.EventEntryAdded:
			p.troubles = append(p.troubles, e.Entry.Text)
		}
	})).To(Succeed())
	p.do(chromedp.Navigate(address))
	t.Cleanup(func() {
		p.Expect(p.takeTroubles()).To(BeEmpty())
		p.Expect(loads).To(Equal(1), "the listener sees requests")
	})
	return p
}

func (p *tab) takeTroubles() (troubles []string) {
	// The answer comes after all earlier events.
	evaluate[int](p, "0")
	p.mutex.Lock()
	defer p.mutex.Unlock()
	troubles, p.troubles = p.troubles, nil
	return troubles
}

func (p *tab) do(actions ...chromedp.Action[chromedp.Void]) {
	p.THelper()
	p.Expect(chromedp.Do(p.ctx, actions...)).To(Succeed())
}

func evaluate[T any](p *tab, expression string) T {
	p.THelper()
	value, err := chromedp.Run(p.ctx, chromedp.Evaluate[T](expression, chromedp.EvalAwaitPromise))
	p.Expect(err).NotTo(HaveOccurred(), expression)
	return value
}

// all gives a property of each element that matches.
func (p *tab) all(selector, property string) []string {
	p.THelper()
	return evaluate[[]string](p, fmt.Sprintf("[...document.querySelectorAll(%q)].map(e => e.%s)", selector, property))
}

// texts gives what a reader sees of each element that matches.
func (p *tab) texts(selector string) []string {
	p.THelper()
	return p.all(selector, "innerText")
}

func (p *tab) text(selector string) string {
	p.THelper()
	return strings.Join(p.texts(selector), "\n")
}

// click uses the mouse, on the first match. Left to itself, chromedp would wait for one for ever.
func (p *tab) click(selector string) {
	p.THelper()
	p.Expect(p.all(selector, "tagName")).NotTo(BeEmpty(), selector)
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p *tab) filter(name, value string) {
	p.THelper()
	p.Expect(evaluate[string](p, pagetest.SetFilter(name, value))).To(Equal(value))
}

package page_test

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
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
	"github.com/rdmacheck/rdmacheck/internal/report/page"
	"github.com/rdmacheck/rdmacheck/internal/report/page/pagetest"
)

const root = "../../.."

var (
	bin     string
	browser context.Context
)

func TestMain(m *testing.M) {
	if err := runTests(m); err != nil {
		fmt.Println(err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	if bin, err = os.MkdirTemp("", "rdmacheck-page-"); err != nil {
		return err
	}
	defer os.RemoveAll(bin)
	for binary, source := range map[string]string{"rdmacheck": "./cmd/rdmacheck",
		"rdmacheck-plugin-rxe": "./plugins/rxe", "rdmacheck-plugin-hns": "./plugins/hns"} {
		build := exec.Command("go", "build", "-ldflags=-s", "-o", filepath.Join(bin, binary), source)
		build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("build %s: %w\n%s", source, err, output)
		}
	}
	var stop func()
	if browser, stop, err = pagetest.StartChromium(context.Background()); err != nil {
		return err
	}
	defer stop()
	m.Run()
	return nil
}

// rdmacheck runs a command with a new --out, checks its exit status, and returns that folder and what it printed.
func rdmacheck(t *testing.T, status int, words string, paths ...string) (out, printed string) {
	t.Helper()
	// A link has to survive such a name.
	out = filepath.Join(t.TempDir(), "out #1?")
	command := exec.CommandContext(t.Context(), bin+"/rdmacheck",
		append(strings.Fields(words), append([]string{"--out", out}, paths...)...)...)
	output, _ := command.CombinedOutput()
	NewWithT(t).Expect(command.ProcessState.ExitCode()).To(Equal(status), "%s", output)
	return out, string(output)
}

func failingRun(t *testing.T) string {
	t.Helper()
	out, _ := rdmacheck(t, report.ExitFailed, "run --plugin rxe --rule SRQ-6,SRQ-8 --fault none --fault "+
		"memory-pressure --seed 1 --defect srq-limit-event-lost")
	return out
}

func load(t *testing.T, path string) *report.Report {
	t.Helper()
	run, err := report.Load(path)
	NewWithT(t).Expect(run, err).To(HaveLen(1))
	return run[0]
}

// pageOf has `report html` make the page of a report that a test has changed.
func pageOf(t *testing.T, r *report.Report) string {
	t.Helper()
	g := NewWithT(t)
	encoded, err := json.Marshal(r)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.WriteFile(filepath.Join(r.Folder, "report.json"), encoded, 0o644)).To(Succeed())
	out, _ := rdmacheck(t, 0, "report html", r.Folder)
	return out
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

// Package pagetest has what the page's tests and its benchmark share.
package pagetest

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"slices"
	"time"

	"github.com/chromedp/chromedp"
)

// StartChromium returns a context for chromedp, and the function that ends the browser.
func StartChromium(ctx context.Context) (context.Context, func(), error) {
	path, err := exec.LookPath("chromium")
	if err != nil {
		path, _ = exec.LookPath("chromium-browser")
		if path == "" {
			return nil, nil, errors.New("there is no chromium on PATH; on Debian, `make setup FOR=test` installs it")
		}
	}
	options := slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1366, 900),
		chromedp.StartTimeout(5 * time.Minute),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		// Left to itself, Chromium calls home.
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND"),
	})
	allocator, release := chromedp.NewExecAllocator(ctx, options...)
	browser, closeBrowser := chromedp.NewContext(allocator)
	stop := func() {
		closeBrowser()
		release()
	}
	if err := chromedp.Do(browser); err != nil {
		stop()
		return nil, nil, err
	}
	return browser, stop, nil
}

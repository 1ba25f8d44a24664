package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
	"github.com/rdmacheck/rdmacheck/internal/report/page/pagetest"
)

const fewResults, manyResults, pageRuns = 5_000, 50_000, 5

var pageSteps = []string{"write", "load", "filter by verdict", "filter by text"}

func measurePage(ctx context.Context, s subject, scratch string) error {
	log.Printf("The page of %d and of %d results, a tenth of them failures, %d times in turn", fewResults,
		manyResults, pageRuns)
	dir := filepath.Join(scratch, "page")
	// It fails, as it should; Load says if it left no report.
	_ = exec.CommandContext(ctx, s.rdmacheck, "run", "--plugin", s.plugin, "--suite", "srq", "--seed", "1", "--defect",
		"srq-limit-event-lost", "--out", dir).Run()
	browser, stop, err := pagetest.StartChromium(ctx)
	if err != nil {
		return err
	}
	defer stop()
	times, mib := map[int]map[string][]time.Duration{fewResults: {}, manyResults: {}}, map[int]float64{}
	for range pageRuns {
		for _, results := range []int{fewResults, manyResults} {
			run, err := report.Load(dir)
			if err != nil {
				return err
			}
			pagetest.Inflate(run[0], results)
			if err := timePage(browser, run, dir, times[results]); err != nil {
				return err
			}
			file, err := os.Stat(filepath.Join(dir, page.File))
			if err != nil {
				return err
			}
			mib[results] = float64(file.Size()) / (1 << 20)
		}
	}
	table := report.Table{{"results", fmt.Sprint(fewResults), fmt.Sprint(manyResults), "ratio"}}
	row := func(what string, few, many float64) {
		table = append(table,
			[]string{what, fmt.Sprintf("%.3f", few), fmt.Sprintf("%.3f", many), fmt.Sprintf("%.1f", many/few)})
	}
	for _, step := range pageSteps {
		row(step+", s", median(times[fewResults][step]).Seconds(), median(times[manyResults][step]).Seconds())
	}
	row("size, MiB", mib[fewResults], mib[manyResults])
	fmt.Printf("\n%s\n", table)
	return nil
}

// timePage adds a time for each of pageSteps. Those in the browser end when the page is laid out.
func timePage(browser context.Context, run report.Run, dir string, times map[string][]time.Duration) error {
	tab, closeTab := chromedp.NewContext(browser)
	defer closeTab()
	if err := chromedp.Do(tab); err != nil {
		return err
	}
	filter := func(name, value string) error {
		_, err := chromedp.Run(tab, chromedp.Evaluate[string](pagetest.SetFilter(name, value)))
		return err
	}
	out := outdir.New(dir, io.Discard)
	defer out.Release()
	if err := out.ClaimPage([]string{dir}); err != nil {
		return err
	}
	for i, step := range []func() error{
		func() error { return page.Write(out, run) },
		func() error {
			if err := chromedp.Do(tab, chromedp.Navigate(pagetest.Address(filepath.Join(dir, page.File)))); err != nil {
				return err
			}
			_, err := chromedp.Run(tab, chromedp.Evaluate[int](`document.querySelector(".cell").offsetHeight`))
			return err
		},
		func() error { return filter("verdict", "fail") },
		func() error { return filter("text", "the log of result 4") },
	} {
		began := time.Now()
		if err := step(); err != nil {
			return fmt.Errorf("%s: %w", pageSteps[i], err)
		}
		times[pageSteps[i]] = append(times[pageSteps[i]], time.Since(began))
	}
	return nil
}

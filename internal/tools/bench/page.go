package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/chromedp/chromedp"

	"github.com/rdmacheck/rdmacheck/internal/report"
	"github.com/rdmacheck/rdmacheck/internal/report/outdir"
	"github.com/rdmacheck/rdmacheck/internal/report/page"
	"github.com/rdmacheck/rdmacheck/internal/report/page/pagetest"
)

var pageFigures = [...]string{"write, s", "load, s", "filter by verdict, s", "filter by text, s", "size, MiB"}

func (b bench) page() {
	const few, many, runs = 5_000, 50_000, 5
	log.Printf("The page of %d and of %d results, a tenth of them failures, %d times in turn", few, many, runs)
	failing, dir := b.reporting("run --plugin rxe --suite srq --defect srq-limit-event-lost")
	_ = failing.Run() // Load says if it left no report.
	browser, stop, err := pagetest.StartChromium(b.ctx)
	check(err)
	defer stop()
	figures := map[int]*[len(pageFigures)][]float64{few: {}, many: {}}
	for _, results := range slices.Repeat([]int{few, many}, runs) {
		run := must(report.Load(dir))
		pagetest.Inflate(run[0], results)
		for i, figure := range measurePage(browser, run, dir) {
			figures[results][i] = append(figures[results][i], figure)
		}
	}
	fmt.Printf("\n%-20s %7d %7d %6s\n", "results", few, many, "ratio")
	for i, what := range pageFigures {
		small, large := median(figures[few][i]), median(figures[many][i])
		fmt.Printf("%-20s %7.3f %7.3f %6.1f\n", what, small, large, large/small)
	}
}

// measurePage gives each of pageFigures. The times in the browser end when the page is laid out.
func measurePage(browser context.Context, run report.Run, dir string) [len(pageFigures)]float64 {
	tab, closeTab := chromedp.NewContext(browser)
	defer closeTab()
	check(chromedp.Do(tab))
	out, file := outdir.New(dir, io.Discard), filepath.Join(dir, page.File)
	defer out.Release()
	check(out.ClaimPage([]string{dir}))
	filter := func(name, value string) {
		must(chromedp.Run(tab, chromedp.Evaluate[string](pagetest.SetFilter(name, value))))
	}
	return [...]float64{
		secondsOf(func() { check(page.Write(out, run)) }),
		secondsOf(func() {
			check(chromedp.Do(tab, chromedp.Navigate(pagetest.Address(file))))
			must(chromedp.Run(tab, chromedp.Evaluate[int](`document.querySelector(".cell").offsetHeight`)))
		}),
		secondsOf(func() { filter("verdict", "fail") }),
		secondsOf(func() { filter("text", "the log of result 4") }),
		float64(must(os.Stat(file)).Size()) / (1 << 20),
	}
}

package kernellog_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
)

func onlyReport(t *testing.T, log string) kernellog.Report {
	t.Helper()
	reports := kernellog.Parse(log)
	if len(reports) != 1 {
		t.Fatalf("titles = %q, want one", titles(log))
	}
	return reports[0]
}

func TestReportsAreData(t *testing.T) {
	for _, c := range []struct {
		sample, problem, function, firstFrames string
		fatal, stalls                          bool
	}{
		{"6.12/warn", "WARNING", "acme_warn", "acme_warn acme_write", false, false},
		{"6.12/warn_panic", "WARNING", "acme_warn", "acme_warn acme_write", true, false},
		{"6.12/null", "NULL dereference", "acme_null", "acme_null acme_write", true, false},
		{"6.12/assert", "kernel BUG", "acme_assert", "acme_assert acme_write", true, false},
		{"6.12/wait", "hung task", "acme_wait", "__schedule schedule", false, true},
		{"6.12/wait_panic", "hung task", "acme_wait", "__schedule schedule", true, true},
		{"6.12/poll", "soft lockup", "acme_poll", "", false, true},
		{"debug/use_freed", "KASAN: use-after-free", "acme_use_freed", "acme_use_freed acme_write", false, false},
		{"debug/sleep_locked", "scheduling while atomic", "acme_sleep_locked", "__schedule_bug", false, false},
	} {
		t.Run(c.sample, func(t *testing.T) {
			r := onlyReport(t, readSample(t, c.sample+".txt").text)
			if r.Problem != c.problem || r.Function != c.function || r.Fatal != c.fatal ||
				r.Stalls != c.stalls || r.Blinds ||
				!strings.HasPrefix(strings.Join(r.Frames, " "), c.firstFrames) {
				r.Text = ""
				t.Errorf("report = %+v, want %+v", r, c)
			}
		})
	}
}

func TestEveryTitleIsWrittenFromItsData(t *testing.T) {
	for _, s := range readLogs(t) {
		for _, r := range kernellog.Parse(s.text) {
			if r.Title != kernellog.Title(r.Problem, r.Function) ||
				r.Function != "" && !slices.Contains(r.Frames, r.Function) {
				t.Errorf("%s: %q has problem %q, function %q and frames %q", s.name, r.Title, r.Problem,
					r.Function, r.Frames)
			}
		}
	}
}

func TestFramesAreOfTheGuiltyStacksOnly(t *testing.T) {
	const trace = "\nCall Trace:\n <TASK>\n dump_stack_lvl+0x1/0x9\n ? stale+0x1/0x9\n acme_arm.cold+0x1/0x9 " +
		"[acme]\n acme_write+0x1/0x9 [acme]\n </TASK>\n"
	for log, want := range map[string]string{
		"BUG: KASAN: use-after-free in acme_arm+0x1/0x9 [acme]" + trace +
			"Freed by task 9:\n acme_free+0x1/0x9 [acme]": "acme_arm acme_write",
		"WARNING: possible circular locking dependency detected\n-> #1 (a){+.+.}-{3:3}:\n       " +
			"acme_reset+0x1/0x9" + trace: "acme_arm acme_write acme_reset",
	} {
		if got := onlyReport(t, log).Frames; !slices.Equal(got, strings.Fields(want)) {
			t.Errorf("Frames = %q, want %q", got, want)
		}
	}
}

func TestFramesOfABareStack(t *testing.T) {
	for name, stack := range map[string]string{
		"kmemleak of 6.1": "  comm \"a\", pid 9\n  backtrace:\n    [<00000000c0ffee00>] kmalloc_trace+0x1/0x9\n    " +
			"[<(____ptrval____)>] acme_create.isra.0+0x1/0x9 [acme]\n",
		"kmemleak of 6.12": "  backtrace (crc 0):\n    kmemleak_alloc+0x1/0x9\n    kmalloc_trace_noprof+0x1/0x9\n    " +
			"acme_create+0x1/0x9 [acme]\n",
		"a point": "kmalloc_trace+0x10\nacme_create.cold+0x10 [acme]",
	} {
		if got, want := kernellog.Frames(stack), []string{"kmalloc_trace", "acme_create"}; !slices.Equal(got, want) {
			t.Errorf("%s: Frames = %q, want %q", name, got, want)
		}
	}
}

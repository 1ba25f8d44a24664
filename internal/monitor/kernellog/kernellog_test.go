package kernellog_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rdmacheck/rdmacheck/internal/monitor/kernellog"
)

// A sample is a file from testdata: expected values, a blank line, and text.
type sample struct {
	name string
	want []string
	text string
}

func readSample(t testing.TB, name string) sample {
	t.Helper()
	data, err := os.ReadFile(filepath.Join("testdata", name))
	if err != nil {
		t.Fatal(err)
	}
	header, text, _ := strings.Cut(string(data), "\n\n")
	s := sample{name: name, text: text}
	if header == "no reports" {
		return s
	}
	for entry := range strings.SplitSeq(header, "\n") {
		_, value, ok := strings.Cut(entry, ": ")
		if !ok {
			t.Fatalf("%s: bad header line %q", name, entry)
		}
		s.want = append(s.want, value)
	}
	return s
}

func readSamples(t testing.TB, folders ...string) []sample {
	t.Helper()
	var samples []sample
	for _, folder := range folders {
		files, err := os.ReadDir(filepath.Join("testdata", folder))
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range files {
			samples = append(samples, readSample(t, filepath.Join(folder, file.Name())))
		}
	}
	return samples
}

func readLogs(t testing.TB) []sample { return readSamples(t, "6.1", "6.12", "debug", "arm64") }

func titles(log string) []string {
	var titles []string
	for _, r := range kernellog.Parse(log) {
		titles = append(titles, r.Title)
	}
	return titles
}

func expectTitles(t *testing.T, log string, want ...string) {
	t.Helper()
	if got := titles(log); !slices.Equal(got, want) {
		t.Errorf("titles = %q, want %q", got, want)
	}
}

var (
	timestamp = regexp.MustCompile(`(?m)^\[ *\d+\.\d+\] ?`)
	callerID  = regexp.MustCompile(`\[ *[TC]\d+\]`)
)

func TestLogs(t *testing.T) {
	renderings := map[string]func(string) string{
		"console": func(log string) string { return log },
		"kmsg": func(log string) string {
			return strings.NewReplacer("\r", "", "\t", `\x09`).Replace(callerID.ReplaceAllString(log, ""))
		},
		"untimed":      func(log string) string { return timestamp.ReplaceAllString(log, "") },
		"after prompt": func(log string) string { return strings.ReplaceAll(log, "\n[", "\n/ # [") },
	}
	for _, s := range readLogs(t) {
		for name, render := range renderings {
			t.Run(s.name+"/"+name, func(t *testing.T) { expectTitles(t, render(s.text), s.want...) })
		}
	}
}

func TestHarmlessLogIsNil(t *testing.T) {
	if got := kernellog.Parse(readSample(t, "6.12/boot.txt").text); got != nil {
		t.Errorf("Parse = %#v, want nil", got)
	}
}

// A log cut short may lose the report or its function, but must not invent another.
func TestTruncatedLogs(t *testing.T) {
	const step, reach = 97, 5000
	for _, s := range readLogs(t) {
		t.Run(s.name, func(t *testing.T) {
			for end := 0; end < min(len(s.text), reach); end += step {
				got := titles(s.text[:end])
				// Half a panic message cannot show that it follows from the report before.
				if lastLine := s.text[strings.LastIndex(s.text[:end], "\n")+
					1 : end]; strings.Contains(lastLine, "Kernel panic") {
					continue
				}
				if len(got) > len(s.want) {
					t.Fatalf("cut at %d: titles = %q, want at most %q", end, got, s.want)
				}
				if len(got) == 1 && strings.Contains(got[0], " in ") && got[0] != s.want[0] {
					t.Fatalf("cut at %d: title = %q, want %q or no function", end, got[0], s.want[0])
				}
			}
		})
	}
}

func TestCutReportDoesNotBorrowHarmlessTrace(t *testing.T) {
	head, _, _ := strings.Cut(readSample(t, "6.12/put.txt").text, "Modules linked in")
	for _, name := range []string{"6.12/oom.txt", "6.12/huge_vmalloc.txt", "6.12/huge_pages.txt", "debug/inject.txt"} {
		log := head + "\n" + callerID.ReplaceAllString(readSample(t, name).text, "")
		expectTitles(t, timestamp.ReplaceAllString(log, ""), "refcount: underflow")
	}
}

func TestLogThatBeginsInsideAnOops(t *testing.T) {
	_, rest, _ := strings.Cut(readSample(t, "6.12/null_panic.txt").text, "#PF")
	expectTitles(t, rest, "oops in acme_null")
}

func TestSuccessiveReports(t *testing.T) {
	var log string
	var want []string
	for _, name := range []string{
		"boot", "warn", "warn", "put", "oom", "post_recv", "free_twice", "destroy_cache", "flush",
		"sleep_locked", "wait", "poll", "null", "unlink", "segv", "poisoned", "sysrq",
	} {
		s := readSample(t, "6.12/"+name+".txt")
		log, want = log+s.text, append(want, s.want...)
	}
	// Without timestamps, no pause helps to tell the reports apart.
	expectTitles(t, timestamp.ReplaceAllString(log, ""), want...)
}

func TestInterleavedReports(t *testing.T) {
	a, b := readSample(t, "debug/lock_reversed.txt"), readSample(t, "debug/use_freed.txt")
	first, second := slices.Collect(strings.Lines(a.text)), slices.Collect(strings.Lines(b.text))
	var log strings.Builder
	for i := range max(len(first), len(second)) {
		for _, lines := range [][]string{first, second} {
			if i < len(lines) {
				log.WriteString(lines[i])
			}
		}
	}
	expectTitles(t, log.String(), b.want[0], a.want[0]) // lockdep begins with an empty line
}

func TestTextIsTheReportsOwnLines(t *testing.T) {
	noise := readSample(t, "6.12/complain.txt").text
	for _, name := range []string{
		"6.1/put.txt", "6.1/unlink.txt", "6.1/destroy_cache.txt", "6.1/read_forever-one_cpu.txt",
		"6.12/warn_text.txt", "6.12/null_irq.txt", "6.12/post_recv.txt", "6.12/wait.txt",
		"debug/post_recv.txt", "debug/lock_reversed.txt", "debug/keep_lock.txt", "debug/wait.txt",
	} {
		t.Run(name, func(t *testing.T) {
			own := readSample(t, name).text
			reports := kernellog.Parse(noise + own + noise)
			if len(reports) != 1 {
				t.Fatalf("got %d reports, want 1", len(reports))
			}
			// Lockdep prints an empty line before its first rule.
			want := regexp.MustCompile(`^.*\] \n`).ReplaceAllString(strings.ReplaceAll(own, "\r", ""), "")
			if reports[0].Text != want {
				t.Errorf("Text =\n%s\nwant\n%s", reports[0].Text, want)
			}
		})
	}
}

func TestSuspect(t *testing.T) {
	samples := append(readSamples(t, "stacks"),
		sample{"empty", []string{""}, ""},
		sample{"idle worker", []string{""}, "[<0>] worker_thread+0x19b/0x390\n[<0>] kthread+0xd2/0x100\n"},
		sample{"compiler suffix", []string{"acme_wait"},
			"[<0>] msleep+0x2b/0x40\n[<0>] acme_wait.isra.0.cold+0x1/0x9 [acme]"},
		sample{"driver function with a core name", []string{"wait_for_reset"}, "[<0>] wait_for_reset+0x1/0x9 [acme]\n"},
	)
	for _, s := range samples {
		if got := kernellog.Suspect(s.text); got != s.want[0] {
			t.Errorf("%s: Suspect = %q, want %q", s.name, got, s.want[0])
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range readSamples(f, "6.12", "debug", "arm64", "stacks") {
		// Long seeds leave the fuzzer few executions.
		f.Add(s.text[:min(len(s.text), 2500)])
	}
	for _, c := range bugForms {
		f.Add(c.log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		for _, r := range kernellog.Parse(log) {
			if r.Title == "" || strings.ContainsAny(r.Title, "\r\n") || r.Text == "" ||
				r.Title != kernellog.Title(r.Problem, r.Function) ||
				r.Blinds && (r.Fatal || r.Stalls || r.Function != "") {
				t.Errorf("malformed report %+v", r)
			}
		}
		for _, function := range append(kernellog.Frames(log), kernellog.Suspect(log)) {
			if !strings.Contains(log, function) {
				t.Errorf("the input lacks the function %q", function)
			}
		}
	})
}

package cover

import (
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/rdmacheck/rdmacheck/internal/lab/kbuild"
	"github.com/rdmacheck/rdmacheck/internal/monitor/gcov"
	"github.com/rdmacheck/rdmacheck/internal/report/coverage"
)

// toy is an rdma-core whose program makes a call for each argument, and then prints the library's counters.
var toy = map[string]string{
	"CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(toy C)\nadd_compile_options(-O2)\n" +
		"add_library(ibverbs SHARED libibverbs/verbs.c)\n" +
		"add_executable(try try.c)\ntarget_link_libraries(try ibverbs)\n",
	"libibverbs/CMakeLists.txt": "",
	"try.c": "int create(int), destroy(int); void dump(void);\nint main(int n, char **words) {\n" +
		"while (*++words) (**words == 'c' ? create : destroy)((*words)[1] - '0');\ndump(); }\n",
	"README": "",
	"other.c": `int other(void)
{
	return 1;
}
`,
	"libibverbs/verbs.c": `#include <errno.h>
#include <unistd.h>
int alive;
static int check(int size)
{
	if (size > 4)
		return -EINVAL;
	return 0;
}

int create(int size)
{
	int err = check(size);

	if (err)
		return err;
	alive++;
	return 0;
}

int destroy(int size)
{
	if (size) {
		alive--;
		alive *= 2;
	}
	return 0;
}

extern char counters_start[], counters_end[];
void dump(void) { _exit(write(1, counters_start, counters_end - counters_start) < 0); }
`,
}

type checkout struct {
	*WithT
	t   *testing.T
	dir string
}

func newCheckout(t *testing.T) checkout {
	t.Helper()
	c := checkout{NewWithT(t), t, t.TempDir() + "/my tree"}
	for name, text := range toy {
		c.write(name, text)
	}
	c.git("init")
	c.commit()
	return c
}

func (c checkout) write(name, text string) {
	path := filepath.Join(c.dir, name)
	c.Expect(errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644))).To(Succeed())
}

func (c checkout) git(arguments ...string) {
	c.t.Helper()
	output, err := exec.CommandContext(c.t.Context(), "git",
		append([]string{"-C", c.dir, "-c", "user.name=t", "-c", "user.email=t@example.org"},
			arguments...)...).CombinedOutput()
	c.Expect(err).NotTo(HaveOccurred(), "%s", output)
}

func (c checkout) commit() {
	c.git("add", "--all")
	c.git("commit", "--message=m")
}

func TestCountersBecomeLinesAndSayWhichTestsReachAPatch(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes cmake, ninja and gcov")
	}
	c := newCheckout(t)
	c.write("libibverbs/verbs.c", strings.NewReplacer("size > 4", "size > 5", "-EINVAL", "-ERANGE",
		"\t\talive *= 2;\n", "").
		Replace(toy["libibverbs/verbs.c"]))
	c.write("other.c", strings.Replace(toy["other.c"], "1", "2", 1))
	c.write("notes.c", toy["other.c"])
	diff, err := ReadDiff(t.Context(), c.dir, "HEAD")
	c.Expect(err).NotTo(HaveOccurred())

	with := kbuild.Instruments{Cover: true}
	job, err := kbuild.Dir(t.TempDir()).Enter(t.Context(), io.Discard)
	c.Expect(err).NotTo(HaveOccurred())
	defer job.Close()
	c.Expect(errors.Join(job.Mirror(t.Context(), c.dir), job.BuildRDMACore(t.Context(), with))).To(Succeed())
	built := job.RDMACore(with)
	library, err := gcov.OpenLibrary(built + "/libibverbs.so")
	c.Expect(err).NotTo(HaveOccurred())
	history := t.TempDir() + "/history"
	open := func() *Collector {
		collector, err := New(t.Context(), history, Build{Root: c.dir, Copies: []string{job.Source()}, Diff: diff,
			Modules: map[string]string{built + "/CMakeFiles/ibverbs.dir/libibverbs/verbs.c": "libibverbs"}})
		c.Expect(err).NotTo(HaveOccurred())
		return collector
	}
	collector, calls := open(), []string{}
	read := func() ([]gcov.Sample, error) {
		counters, err := exec.CommandContext(t.Context(), built+"/try", calls...).Output()
		c.Expect(err).NotTo(HaveOccurred())
		return library.Read(counters)
	}
	guest := collector.Attach(read)
	run := func(group, name string, more ...string) {
		calls = append(calls, more...)
		guest.Credit(Test{group, name})
	}
	run("create", "create", "c1")
	run("create", "create: too large", "c9")
	run("destroy", "destroy", "d0")
	// This guest crashes in its test, and the next one counts from 0.
	calls = append(calls, "c2")
	guest.Detach()
	run("crash", "crash")
	calls = nil
	guest = collector.Attach(read)
	run("destroy", "destroy", "d0")

	files, patch, err := collector.Finish()
	c.Expect(err).NotTo(HaveOccurred())
	c.Expect(files).To(HaveExactElements(And(HaveField("Path", "libibverbs/verbs.c"), HaveField("Module", "libibverbs"),
		HaveField("ErrorLines", []int{7, 16}),
		HaveField("Functions", ContainElement(coverage.Function{Name: "check", First: 4, Last: 9, Calls: 3})))))
	for line, count := range map[int]int64{6: 3, 7: 1, 8: 2, 16: 1, 17: 2, 23: 2, 24: 0} {
		c.Expect(files[0].Counts).To(HaveKeyWithValue(line, count))
	}
	const verbs = "libibverbs/verbs.c"
	c.Expect(patch.Changes).To(Equal([]coverage.Change{
		{Path: verbs, Line: 6, Text: "if (size > 5)", State: coverage.Reached, By: []string{"create", "crash"}},
		{Path: verbs, Line: 7, Text: "return -ERANGE;", State: coverage.Reached, By: []string{"create: too large"}},
		{Path: verbs, Line: 24, Text: "alive--;", BesideRemoval: true, State: coverage.Unreached},
		{Path: "other.c", Line: 3, Text: "return 2;", State: coverage.Uncounted},
	}))
	later := open()
	c.Expect([]int{later.Changed(), later.Relevance("create"), later.Relevance("destroy"), later.Relevance("new")}).
		To(Equal([]int{2, 1, 1, 0}))
}

func TestADiffHasWhatABranchHasChangedSinceItForked(t *testing.T) {
	c := newCheckout(t)
	c.git("branch", "--move", "upstream")
	c.git("checkout", "-b", "mine")
	c.write("with \"space\" é.c", "++ b\n@@ -1 +7,3 @@\n")
	c.git("mv", "other.c", "moved.c")
	c.write("README", "no C")
	c.commit()
	c.git("checkout", "upstream")
	c.write("try.c", "")
	c.commit()
	c.git("checkout", "mine")
	c.git("config", "diff.noprefix", "false")
	c.git("config", "color.ui", "always")
	c.write("new.c", "")
	c.Expect(ReadDiff(t.Context(), c.dir, "upstream")).To(Equal(&Diff{Since: "upstream", files: []changedFile{
		{path: "with \"space\" é.c", added: []int{1, 2}}, {path: "new.c", untracked: true}}}))

	for _, revision := range []string{"nowhere", "--output=x", "HEAD:try.c"} {
		c.Expect(ReadDiff(t.Context(), c.dir, revision)).Error().To(MatchError(ErrNoRevision))
	}
	c.Expect(LastChange(t.Context(), c.dir)).To(Equal("HEAD"))
	c.Expect(LastChange(t.Context(), c.dir+"/libibverbs")).To(BeEmpty())
	c.write("try.c", strings.Repeat("\n", mostChanges+1))
	c.Expect(ReadDiff(t.Context(), c.dir, "HEAD")).Error().To(MatchError(ContainSubstring("give a later revision")))
}

func FuzzADiffNamesOnlyLinesThatAreThere(f *testing.F) {
	f.Add("diff --git a a\n+++ a.c\n@@ -1 +1,2 @@\n@@ -7 +9,0 @@\n", "a\n\n\tb\n")
	f.Fuzz(func(t *testing.T, text, source string) {
		files, _ := parseDiff(text)
		for _, file := range files {
			for _, change := range file.changes(source) {
				if change.Line < 1 || change.Line > strings.Count(source, "\n")+1 {
					t.Errorf("line %d", change.Line)
				}
			}
		}
	})
}

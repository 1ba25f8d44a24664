package e2e_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

const (
	passingRun    = "run --plugin rxe --rule SRQ-3 --fault none"
	findingStress = "stress --plugin rxe --defect srq-limit-event-lost --duration 10m --seed 1"
)

// inFolder is a command that shares a working folder, and so the default --out.
func inFolder(t *testing.T, dir, words string) *invocation {
	t.Helper()
	i := rdmacheck(t, strings.Fields(words)...)
	i.Dir = dir
	return i
}

// filesIn gives the files below dir that are not hidden.
func filesIn(t *testing.T, dir string) map[string]string {
	t.Helper()
	files := map[string]string{}
	NewWithT(t).Expect(fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || strings.Contains("/"+name, "/.") {
			return err
		}
		data, err := os.ReadFile(filepath.Join(dir, name))
		files[name] = string(data)
		return err
	})).To(Succeed())
	return files
}

// movedAside gives the files in the folder that the command says the earlier ones went to.
func (i *invocation) movedAside(t *testing.T) map[string]string {
	t.Helper()
	said := regexp.MustCompile(`The earlier files of out are now in (.*)`).FindStringSubmatch(i.output)
	i.Expect(said).NotTo(BeNil(), "no line says where the earlier files are")
	return filesIn(t, filepath.Join(i.Dir, said[1]))
}

func (i *invocation) leavesNoConforms(t *testing.T) {
	t.Helper()
	for name, text := range filesIn(t, i.out()) {
		i.Expect(strings.Contains(text, "Conforms")).To(BeFalse(), name)
	}
}

func TestARunningStressKeepsItsFolderAndADeadOneDoesNot(t *testing.T) {
	parallel(t)
	dir := t.TempDir()
	running := inFolder(t, dir, findingStress)
	running.onLine = func(line string) {
		if strings.HasPrefix(line, "FAIL ") {
			running.onLine = func(string) {}
			running.Eventually(running.out() + "/replay-1.json").WithTimeout(time.Minute).Should(BeAnExistingFile())
			inFolder(t, dir, passingRun).exits(2).says("out is in use by another rdmacheck")
			inFolder(t, dir, passingRun+" --out out/beside").exits(0)
			inFolder(t, dir, "replay out/replay-1.json --repeat 1 --shrink --shrink-time 1ns").exits(1)
			running.Expect(running.Process.Kill()).To(Succeed())
		}
	}
	running.exits(-1)
	next := inFolder(t, dir, passingRun).exits(0)
	next.Expect(next.movedAside(t)).To(HaveKey("replay-1.json"))
	next.Expect(next.out() + "/beside/report.json").To(BeAnExistingFile())
}

func TestAClosedPipeOrAHangupLeavesTheResultsSoFar(t *testing.T) {
	parallel(t)
	const long = "run --plugin rxe"
	// The tests may run under nohup themselves.
	hungUp := command(t, "env",
		append([]string{"--default-signal=HUP", bin + "/rdmacheck"}, strings.Fields(long)...)...)
	hungUp.onLine = func(line string) {
		if strings.Contains(line, " 1/") {
			hungUp.Expect(hungUp.Process.Signal(syscall.SIGHUP)).To(Succeed())
		}
	}
	piped := command(t, "bash", "-c", `"$0" `+long+` 2>&1 | grep -m1 -F ' 1/'; exit "${PIPESTATUS[0]}"`,
		bin+"/rdmacheck")
	for _, cut := range []*invocation{hungUp, piped} {
		cut.Expect(cut.exits(3).report()).To(And(HaveField("Interrupted", true), HaveField("Results", Not(BeEmpty()))))
		cut.leavesNoConforms(t)
	}

	detached := command(t, "nohup", append([]string{bin + "/rdmacheck"}, strings.Fields(passingRun)...)...)
	detached.onLine = func(string) { _ = detached.Process.Signal(syscall.SIGHUP) }
	detached.exits(0)
}

// A limit on the size of a file stands in for a full disk, and binds root too.
func TestAnOutThatCannotBeWrittenGivesNoAnswer(t *testing.T) {
	parallel(t)
	refused := command(t, "sh", "-c", `ulimit -f 0; exec "$0" `+passingRun, bin+"/rdmacheck").exits(2).
		says("--out: out cannot be written")
	refused.Expect(refused.output).NotTo(ContainSubstring("Running"))

	// The summary would fit, and the page does not.
	full := command(t, "bash", "-c", `ulimit -f 16; exec "$0" `+passingRun, bin+"/rdmacheck").exits(3).
		says("write the report")
	full.leavesNoConforms(t)
	full.Expect(full.file("out/summary.md")).To(ContainSubstring("No answer"))
	full.Expect(full.report().Errors).To(HaveLen(1))
	full.Expect(full.output).NotTo(ContainSubstring("The page is"))
}

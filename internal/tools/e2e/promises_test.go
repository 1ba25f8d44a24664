package e2e_test

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

const promisesPath = root + "/api/commands.txt"

var promise = flag.Bool("promise", false, "add all that the command line now has to api/commands.txt")

func TestTheCommandLineKeepsItsPromises(t *testing.T) {
	parallel(t)
	g := NewWithT(t)
	// In a test of its own, or a broken promise would be lost among all that the commands printed.
	var offered []string
	if !t.Run("collect", func(t *testing.T) {
		offered = slices.Concat(commandsBelow(t), flagValues(t), listed(t), exitStatuses(t))
	}) {
		return
	}
	stored, err := os.ReadFile(promisesPath)
	if !*promise || !errors.Is(err, fs.ErrNotExist) {
		g.Expect(stored, err).NotTo(BeEmpty())
		promised := strings.Split(strings.TrimSpace(string(stored)), "\n")
		lost := slices.DeleteFunc(promised, func(line string) bool { return slices.Contains(offered, line) })
		g.Expect(lost).To(BeEmpty(), "the last release promised these; see docs/compatibility.md")
	}
	if *promise {
		slices.Sort(offered)
		writeFile(t, promisesPath, strings.Join(slices.Compact(offered), "\n")+"\n")
	}
}

func TestStoredReplayFilesStillShowTheirFindings(t *testing.T) {
	parallel(t)
	// The first has steps that no model can play, so it cannot show that its bug is gone.
	for name, fixed := range map[string]int{"stress-1.json": 3, "sweep-1.json": 0} {
		path, err := filepath.Abs(root + "/internal/report/replayfile/testdata/" + name)
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		rdmacheck(t, "replay", path, "--repeat", "1").exits(1).says("Hit rate: 1 of 1")
		rdmacheck(t, "replay", path, "--repeat", "1", "--defect", "none").exits(fixed)
	}
}

var (
	commandsInHelp = regexp.MustCompile(`(?m)^Available Commands:\n(  .*\n)+`)
	flagInHelp     = regexp.MustCompile(`(?m)^  (?:(-\w), |    )(--[\w-]+)( \S+)?  `)
)

// commandsBelow gives a line for each command, and for each of its flags.
func commandsBelow(t *testing.T, path ...string) []string {
	t.Helper()
	name := strings.Join(append([]string{"rdmacheck"}, path...), " ")
	help := rdmacheck(t, append(path, "--help")...).exits(0).output
	lines := []string{name}
	for _, match := range flagInHelp.FindAllStringSubmatch(help, -1) {
		short, long, value := match[1], match[2], match[3]
		if value != "" {
			value = " VALUE"
		}
		lines = append(lines, name+" "+long+value)
		if short != "" {
			lines = append(lines, name+" "+short+value)
		}
	}
	for line := range strings.Lines(commandsInHelp.FindString(help)) {
		if strings.HasPrefix(line, " ") {
			lines = append(lines, commandsBelow(t, append(slices.Clone(path), strings.Fields(line)[0])...)...)
		}
	}
	return lines
}

// flagValues gives the names that flags take, rule ids among them.
func flagValues(t *testing.T) (lines []string) {
	t.Helper()
	add := func(words string, values []string) {
		NewWithT(t).Expect(values).NotTo(BeEmpty(), words)
		for _, value := range values {
			lines = append(lines, "rdmacheck "+words+"="+value)
		}
	}
	for _, words := range []string{"run --target", "run --kernel", "run --suite", "run --rule", "run --fault",
		"run --defect", "stress --phase", "measure"} {
		completions, err := rdmacheck(t, slices.Concat([]string{"__complete"}, strings.Fields(words), []string{""})...).
			Output()
		NewWithT(t).Expect(err).NotTo(HaveOccurred())
		values, _, _ := strings.Cut(string(completions), "\n:")
		add(words, strings.Fields(values))
	}
	_, verbs, _ := strings.Cut(rdmacheck(t, "sweep", "--verb", "?").exits(2).output, "choose from ")
	add("sweep --verb", strings.Fields(strings.ReplaceAll(verbs, ",", "")))

	var faults []struct {
		Name    string
		Options []struct{ Name string }
	}
	decodeList(t, "faults", &faults)
	for _, fault := range faults {
		for _, option := range fault.Options {
			add("run --fault", []string{fault.Name + ":" + option.Name})
		}
	}
	return lines
}

func decodeList(t *testing.T, topic string, into any) {
	t.Helper()
	list := rdmacheck(t, "list", topic, "--json").exits(0)
	list.Expect(json.Unmarshal([]byte(list.output), into)).To(Succeed())
}

// listed gives the path and type of each field of `list --json`.
func listed(t *testing.T) (lines []string) {
	t.Helper()
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			for key, field := range value {
				walk(path+"."+key, field)
			}
		case []any:
			for _, element := range value {
				walk(path+"[]", element)
			}
		default:
			lines = append(lines, fmt.Sprintf("%s %T", path, value))
		}
	}
	for _, topic := range []string{"rules", "faults", "defects", "plugins"} {
		var list any
		decodeList(t, topic, &list)
		walk("rdmacheck list "+topic+" --json gives ", list)
	}
	return lines
}

// exitStatuses brings about each outcome of a run.
func exitStatuses(t *testing.T) (lines []string) {
	t.Helper()
	for outcome, flags := range map[string][]string{
		"conforms":     {"--rule", "SRQ-7"},
		"fails":        {"--rule", "SRQ-7", "--defect", "srq-limit-event-lost"},
		"is misused":   {"--rule", "SRQ-0"},
		"runs nothing": {"--spec", "no spec is called this"},
	} {
		for _, words := range []string{"run", "run --bisect"} {
			run := rdmacheck(t,
				slices.Concat(strings.Fields(words), []string{"--plugin", "rxe", "--fault", "none"}, flags)...)
			_ = run.Run() // The status says it.
			lines = append(lines,
				fmt.Sprintf("rdmacheck %s exits %d if it %s", words, run.ProcessState.ExitCode(), outcome))
		}
	}
	return lines
}

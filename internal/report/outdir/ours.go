package outdir

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/rdmacheck/rdmacheck/internal/base/lists"
)

// The files that hold a run's answer.
const (
	Report  = "report.json"
	JUnit   = "junit.xml"
	Page    = "report.html"
	Summary = "summary.md"
	// Coverage has all that a merge or a page needs of it, and LCOV is for other tools.
	Coverage = "coverage.json"
	LCOV     = "coverage.info"
)

// The endings of what replay makes of a file.
const (
	ShrunkEnding     = ".min.json"
	ReproducerEnding = "-repro"
)

func isPage(name string) bool { return name == Page || name == Summary }

// A kind of file is known by its content, since a name proves nothing and a list of our files could be lost or stale.
type kind struct{ name, content *regexp.Regexp }

func kindOf(name, content string) kind {
	return kind{regexp.MustCompile("(?s)^" + name + "$"), regexp.MustCompile("^" + content)}
}

// kinds are in the order of a move: the answer goes first, and a file before the one that vouches for it.
var kinds = []kind{
	kindOf(`summary\.md`, `## (\S+ )?rdmacheck: `),
	kindOf(`report\.html`, `<!doctype html>\n(<.*\n)+?<title>.* · rdmacheck</title>`),
	kindOf(`junit\.xml`, `<\?xml .*\n<testsuites>(</testsuites>\n$|\n.*\n +<properties>\n`+
		` +<property name="plugin" .*\n.*\n +<property name="evidence" )`),
	kindOf(`coverage\.info`, `TN:rdmacheck\n`),
	kindOf(`coverage\.json`, `\{"format":"rdmacheck-coverage"`),
	kindOf(`failure-\d+\.pcap`, failureStart),
	kindOf(`failure-\d+\.txt`, failureStart),
	kindOf(`.*\`+ShrunkEnding, replayStart),
	kindOf(`replay-\d+\.json`, replayStart),
	kindOf(`.*`+ReproducerEnding, `(//.*\n)+// Found by rdmacheck\.`),
	kindOf(`report\.json`, `\{\n  "schema": \d+,\n  "version": ".*",\n  "command": "`),
}

const (
	failureStart = `[A-Z]+ (?s:.*?) \[.*\]( round \d+)?\n  (rule {8}|reason {6})\S`
	replayStart  = `\s*\{(?s:.*?)"format":\s*"rdmacheck-replay"`
)

var (
	// ofARun matches what a run may write, and ofAReplay what replay makes of that.
	ofARun = regexp.MustCompile(`^(summary\.md|report\.(html|json)|junit\.xml|coverage\.(info|json)|` +
		`failure-\d{3,}\.(txt|pcap)|replay-\d+\.json)$`)
	ofAReplay = regexp.MustCompile(`^replay-\d+(\` + ShrunkEnding + `|` + ReproducerEnding + `)$`)
	stackName = regexp.MustCompile(`\n  "plugin": "(.*)",\n  "target": "(\w*)`)
)

func kindIndex(name string) int {
	return slices.IndexFunc(kinds, func(k kind) bool { return k.name.MatchString(name) })
}

// head gives the start of a regular file, and nothing for a link, a pipe or a file that cannot be read.
func head(path string) []byte {
	if info, err := os.Lstat(path); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer file.Close()
	start, _ := io.ReadAll(io.LimitReader(file, 1<<20))
	return start
}

func sameFile(a, b string) bool {
	// A file that is not there is the same as none.
	first, _ := os.Stat(a)
	second, _ := os.Stat(b)
	return os.SameFile(first, second)
}

// contents are the files in dir that have a name of ours, by their paths from it.
type contents struct {
	dir           string
	ours, foreign []string
	// parts are the folders of its run's plugins.
	parts []contents
}

// list looks into the folders of the run's plugins too, unless dir is one.
func list(dir string, ofPlugin bool) (contents, error) {
	found, names := contents{dir: dir}, make([][]string, len(kinds))
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name, path := entry.Name(), filepath.Join(dir, entry.Name())
		if ofARun.MatchString(name) || ofAReplay.MatchString(name) {
			names[kindIndex(name)] = append(names[kindIndex(name)], name)
		} else if !ofPlugin && entry.IsDir() && isPart(path) {
			part, unread := list(path, true)
			found.parts, err = append(found.parts, part), cmp.Or(err, unread)
		}
	}
	for _, name := range slices.Concat(names...) {
		found.add(name)
	}
	return found, err
}

func (c *contents) add(name string) {
	if !exists(filepath.Join(c.dir, name)) {
		return
	}
	// The witness is the file whose content shows that the others are ours.
	witness, files := name, []string{name}
	if stem, ok := strings.CutSuffix(name, ".pcap"); ok {
		witness = stem + ".txt"
	} else if strings.HasSuffix(name, ReproducerEnding) {
		witness, files = filepath.Join(name, "repro.c"), nil
		for _, file := range []string{"config", "trace.txt", "version.txt", "repro.c"} {
			if exists(filepath.Join(c.dir, name, file)) {
				files = append(files, filepath.Join(name, file))
			}
		}
	}
	if kinds[kindIndex(name)].content.Match(head(filepath.Join(c.dir, witness))) {
		c.ours = append(c.ours, files...)
	} else {
		c.foreign = append(c.foreign, files...)
	}
}

// isPart tells a plugin's folder from the --out of another command, and from a copy that a user keeps.
func isPart(dir string) bool {
	name := filepath.Base(dir)
	if label := labelOf(dir); label.name != "" {
		return label.part == name
	}
	report := head(filepath.Join(dir, Report))
	stack := stackName.FindSubmatch(report)
	return stack != nil && kinds[kindIndex(Report)].content.Match(report) &&
		(name == string(stack[1]) || name == fmt.Sprintf("%s-%s", stack[1], stack[2]))
}

func (c contents) refuseForeign(writes func(name string) bool) error {
	names := lists.Keep(c.foreign, writes)
	if len(names) == 0 {
		return nil
	}
	const most = 8
	if len(names) > most {
		names = append(names[:most], "more")
	}
	return fmt.Errorf("%s has %s, which rdmacheck did not write and could overwrite; choose another folder", c.dir,
		strings.Join(names, ", "))
}

// source gives an input that leads to a report of this folder's run, or nothing.
func (c contents) source(inputs []string) string {
	for _, folder := range append([]contents{c}, c.parts...) {
		if !slices.Contains(slices.Concat(folder.ours, folder.foreign), Report) {
			continue
		}
		own := filepath.Join(folder.dir, Report)
		for _, input := range inputs {
			if sameFile(input, c.dir) || sameFile(input, folder.dir) || sameFile(input, own) {
				return input
			}
		}
	}
	return ""
}
